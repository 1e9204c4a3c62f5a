"""Reads a result back, and sets it beside its source: whole, chunk by chunk, or frame by frame."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, BinaryIO

from o3d_neuralpcc import formats
from o3d_neuralpcc.cloud import Cloud, joined
from o3d_neuralpcc.container.schema import Header
from o3d_neuralpcc.contracts import FileFormat
from o3d_neuralpcc.conversion.sides import Sides
from o3d_neuralpcc.errors import FormatError, naming, naming_frame
from o3d_neuralpcc.options import prepare
from o3d_neuralpcc.reading import Reader
from o3d_neuralpcc.sequences.fields import for_fields
from o3d_neuralpcc.sequences.reader import open_sequence
from o3d_neuralpcc.summary import summarise_container
from o3d_neuralpcc.verification.allowance import Allowance, VerificationError
from o3d_neuralpcc.verification.fields import compare_metadata
from o3d_neuralpcc.verification.rows import compare_rows


@dataclass(frozen=True)
class Result:
    """An open, seekable file that holds what was written for `name`, in the format `to` or that of its suffix."""

    file: BinaryIO
    name: str
    to: str | None
    sides: Sides
    layout: dict[str, Any] = field(default_factory=dict)
    """Options of `read` that the source needed, and that a result with no header may need too."""

    @property
    def format(self) -> FileFormat | None:
        return formats.format_to_write(self.name, self.to, is_path=True)

    def allowance(self) -> Allowance:
        with _reading_back():
            streams = [] if self.format else summarise_container(self.rewound(), formats.NATIVE).streams
        return Allowance.of(self.sides.writing, self.format, streams)

    def read(self) -> Cloud:
        with _reading_back():
            return self._reader().read()

    def chunks(self) -> Iterator[Cloud]:
        with _reading_back():
            yield from self._reader()

    def rewound(self) -> BinaryIO:
        self.file.flush()
        self.file.seek(0)
        return self.file

    def _reader(self) -> Reader:
        return Reader(self.rewound(), self.name, format=self.to, **self.layout | self.sides.reading_back(self.format))


def verify_cloud(source: Cloud, result: Result) -> None:
    with naming(result.name):
        try:
            compare_clouds(source, result.read(), result.allowance())
        except VerificationError:
            if not (layout := _source_layout(source, result)):
                raise
            compare_clouds(source, replace(result, layout=layout).read(), result.allowance())


def verify_chunks(source: Iterable[Cloud], result: Result) -> None:
    """For chunks that were given to a writer in turn. Only a few are in memory, unless the writer held them all too."""
    with naming(result.name):
        allowance, expected, found = result.allowance(), _Queue(source), _Queue(result.chunks())
        passed = 0
        for ours, theirs in _parts(expected, found, allowance, result):
            compare_rows(ours, theirs, allowance, passed)
            passed += len(theirs)
        if found.has_more():
            raise VerificationError.of(f"expected {passed:,} points, found more")
        compare_metadata(expected.last, found.last, allowance)


def verify_sequence(frames: Sequence[Cloud], result: Result) -> None:
    with naming(result.name):
        allowance, fields = result.allowance(), result.sides.writing.get("fields")
        with open_sequence(result.rewound(), **result.sides.reading_back(None)) as sequence:
            if len(sequence) != len(frames):
                raise VerificationError.of(f"expected {len(frames):,} frames, found {len(sequence):,}")
            for source, frame in zip(frames, sequence.frames(), strict=True):
                with naming_frame(frame.number, frame.name):
                    with _reading_back():
                        decoded = frame.cloud
                    stored, _ = prepare(source, **for_fields({"fields": fields}, source.attributes))
                    compare_clouds(stored, decoded, allowance)


def compare_clouds(source: Cloud, result: Cloud, allowance: Allowance) -> None:
    compare_rows(source, result, allowance)
    compare_metadata(source, result, allowance)


class _Queue:
    """The points of some clouds, of which there is at least one, in runs of any length."""

    def __init__(self, clouds: Iterable[Cloud]) -> None:
        self._clouds = iter(clouds)
        self.last = next(self._clouds)
        self._held = [self.last]

    def has_more(self, than: float = 0) -> bool:
        while sum(map(len, self._held)) <= than:
            if (cloud := next(self._clouds, None)) is None:
                return False
            self.last = cloud
            self._held = [*filter(len, self._held), cloud]
        return True

    def take_chunk(self) -> Cloud:
        """The next cloud as it came, or what is left of it."""
        self.has_more()
        return self.take(len(self._held[0]))

    def take(self, rows: float) -> Cloud:
        self.has_more(rows - 1)
        sizes = list(itertools.accumulate(map(len, self._held)))
        needed = min(sum(size < rows for size in sizes) + 1, len(sizes))
        cloud = joined(self._held[:needed])
        count = int(min(rows, len(cloud)))
        self._held = [*filter(len, [cloud[count:], *self._held[needed:]])] or [cloud[:0]]
        return cloud[:count]


def _parts(source: _Queue, found: _Queue, allowance: Allowance, result: Result) -> Iterator[tuple[Cloud, Cloud]]:
    """Runs of rows that hold the same points. A writer that streams moves and merges rows only within its chunks."""
    header, format = Header.of(source.last), result.format
    is_held_whole = format is not None and format.needs_lattice and source.last.lattice is None
    if not allowance.keeps_rows and (is_held_whole or not source.has_more(header.most_chunk_rows)):
        yield source.take(float("inf")), found.take(float("inf"))
    while source.has_more():
        if allowance.keeps_rows:
            part = source.take(header.chunk_rows)
            yield part, found.take(len(part))
        elif format is None:
            yield source.take(header.chunk_rows), found.take_chunk()
        else:  # the file does not say where a merged chunk ends
            part = source.take_chunk()
            merged = formats.fitted_to(format, result.name, *prepare(part, **result.sides.writing))
            yield part, found.take(len(merged))


def _source_layout(source: Cloud, result: Result) -> dict[str, Any]:
    if result.format is None:
        return {}
    bookkeeping = source.metadata.get(result.format.name)
    known = {**(bookkeeping if isinstance(bookkeeping, dict) else {}), **result.sides.reading}
    return {name: value for name, value in known.items() if name in result.format.read_options}


@contextlib.contextmanager
def _reading_back() -> Iterator[None]:
    try:
        yield
    except FormatError as error:
        raise VerificationError.of(f"the result cannot be read back: {Exception.__str__(error)}") from error
