"""Numbers, text and byte strings in a row, as the container and the codecs' payloads lay them out."""

import struct

import numpy as np

from o3d_neuralpcc.errors import DamagedFileError

Triple = tuple[float, float, float]

LONGEST_VARINT_BYTES = 10


def triple(values: object) -> Triple:
    """Three floats, from one number or three."""
    x, y, z = np.broadcast_to(np.asarray(values, np.float64), 3).tolist()
    return x, y, z


class Writer:
    """Collects items. Each method has a twin in `Reader`."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def finish(self) -> bytes:
        return b"".join(self._parts)

    def raw(self, data: bytes) -> None:
        self._parts.append(data)

    def unsigned(self, value: int) -> None:
        """Seven bits a byte, the lowest first; the top bit says that more follow."""
        digits = bytearray()
        while value >= 0x80:
            digits.append(value & 0x7F | 0x80)
            value >>= 7
        digits.append(value)
        self.raw(bytes(digits))

    def signed(self, value: int) -> None:
        self.unsigned(2 * value if value >= 0 else -2 * value - 1)

    def real(self, value: float) -> None:
        self.raw(struct.pack("<d", value))

    def triple(self, values: Triple, usual: float) -> None:
        """A count of 0 (all are `usual`), 1 (all are equal) or 3, and that many reals."""
        spellings = {float(value).hex() for value in values}  # which keep the sign of a zero
        count = 3 if len(spellings) > 1 else int(usual.hex() not in spellings)
        self.unsigned(count)
        for value in values[:count]:
            self.real(value)

    def block(self, data: bytes) -> None:
        self.unsigned(len(data))
        self.raw(data)

    def text(self, value: str) -> None:
        self.block(value.encode("utf-8", "surrogatepass"))


class Reader:
    """Reads what a `Writer` wrote. Any other data gives values within the stated limits, or `DamagedFileError`."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self.position = 0

    @property
    def remaining(self) -> int:
        return len(self._data) - self.position

    def finish(self) -> None:
        if self.remaining:
            raise DamagedFileError(f"expected {self.position:,} bytes in a section, found {len(self._data):,}")

    def raw(self, size: int) -> bytes:
        if size > self.remaining:
            raise DamagedFileError(f"expected {self.position + size:,} bytes in a section, found {len(self._data):,}")
        self.position += size
        return self._data[self.position - size : self.position]

    def unsigned(self, most: int = 2**64 - 1) -> int:
        value = 0
        for place in range(LONGEST_VARINT_BYTES):
            digit = self.raw(1)[0]
            value |= (digit & 0x7F) << 7 * place
            if value > most:
                break
            if digit < 0x80:
                return value
        raise DamagedFileError(f"a stored number is beyond its limit of {most:,}")

    def signed(self) -> int:
        folded = self.unsigned()
        return ~(folded >> 1) if folded & 1 else folded >> 1

    def real(self) -> float:
        return struct.unpack("<d", self.raw(8))[0]

    def triple(self, usual: float) -> Triple:
        count = self.unsigned(3)
        first = self.real() if count else usual
        return (first, self.real(), self.real()) if count > 1 else (first, first, first)

    def block(self) -> bytes:
        return self.raw(self.unsigned())

    def text(self) -> str:
        try:
            return self.block().decode("utf-8", "surrogatepass")
        except UnicodeDecodeError:
            raise DamagedFileError("stored text is not UTF-8") from None
