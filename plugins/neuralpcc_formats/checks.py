"""Whether a file is what its header says."""

from collections.abc import Iterable

from o3d_neuralpcc.errors import DamagedFileError, FormatError

# Comments come in any encoding, and this carries their bytes through unchanged.
HEADER_TEXT = ("utf-8", "surrogateescape")


def require_size(expected: int, found: int, unit: str) -> None:
    if found != expected:
        fault = "cut short" if found < expected else "longer than its header says"
        raise DamagedFileError(f"it is {fault}: expected {expected:,} {unit}, found {found:,}")


def require_end(data: bytes, end: int) -> None:
    """The data reach `end`, and only filling follows: PCL pads its files with zeros."""
    if len(data) < end or data[end:].strip(b" \t\r\n\0"):
        require_size(end, len(data), "bytes")


def require_unique(kind: str, names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise FormatError(f"the header declares the {kind} {name!r} twice")
        seen.add(name)
