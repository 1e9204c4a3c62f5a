"""A VLR of our own, in files made from other formats, for what LAS has no way to say."""

import json
from dataclasses import asdict, dataclass, field

from neuralpcc_formats.las.envelope import Envelope, Vlr

KEY = (b"neuralpcc", 1)


@dataclass
class Notes:
    float32: bool = False
    """The positions were float32, and return when the lattice's values are rounded to that."""
    fields: dict[str, tuple[str, tuple[int, ...]]] = field(default_factory=dict)
    """The name and row shape of an attribute, by the name of its first extra dimension, where they differ."""

    @staticmethod
    def read(envelope: Envelope) -> "Notes":
        try:
            found = json.loads(envelope.find(KEY)[0])
            fields = {key: (str(name), tuple(map(int, shape))) for key, (name, shape) in found["fields"].items()}
            return Notes(found["float32"] is True, fields)
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
            return Notes()  # the file is whole without them

    def write(self, envelope: Envelope) -> None:
        if self != Notes.read(envelope):
            envelope.remove(lambda vlr: vlr.key == KEY)
            if self != Notes():
                envelope.vlrs.append(Vlr.of(KEY, json.dumps(asdict(self)).encode(), b"Field names and shapes"))
