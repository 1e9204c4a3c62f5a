"""A VLR of our own, in files made from other formats, for what LAS has no way to say."""

import json
from dataclasses import dataclass, field

from neuralpcc_formats.las.envelope import Envelope, Vlr
from neuralpcc_formats.las.scaling import Rounding

KEY = (b"neuralpcc", 1)


@dataclass
class Notes:
    rounding: Rounding = Rounding.NONE
    fields: dict[str, tuple[str, tuple[int, ...]]] = field(default_factory=dict)
    """The name and row shape of an attribute, by the name of its first extra dimension, where they differ."""
    byte_colors: bool = False
    """Whether the colours are 8-bit levels, widened."""

    @staticmethod
    def read(envelope: Envelope) -> "Notes":
        try:
            found = json.loads(envelope.find(KEY)[0])
            fields = {key: (str(name), tuple(map(int, shape))) for key, (name, shape) in found["fields"].items()}
            return Notes(Rounding(found["rounding"]), fields, found.get("byte_colors") is True)
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
            return Notes()  # the file is whole without them

    def write(self, envelope: Envelope) -> None:
        if self != Notes.read(envelope):
            envelope.remove(lambda vlr: vlr.key == KEY)
            if self != Notes():
                text = json.dumps(
                    {"rounding": self.rounding.value, "fields": self.fields, "byte_colors": self.byte_colors}
                )
                envelope.vlrs.append(Vlr.of(KEY, text.encode(), b"Rounding, names, shapes, colours"))
