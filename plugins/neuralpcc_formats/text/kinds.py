"""What each suffix says about the columns of a file with no header."""

from dataclasses import dataclass

from neuralpcc_formats.columns import numbered_columns

XYZ, RGB, NORMAL = ("x", "y", "z"), ("red", "green", "blue"), ("nx", "ny", "nz")


@dataclass(frozen=True)
class Kind:
    name: str
    description: str
    layouts: tuple[tuple[str, ...], ...] = ()
    """The columns that may follow x, y and z, widest first."""
    needs: str | None = None
    """The attribute without which other programs cannot read it."""
    separator: str = " "
    has_header: bool = False
    has_counts: bool = False
    """Whether each run of rows follows a line with their number."""
    fillers: tuple[str, ...] = ()
    other_suffixes: tuple[str, ...] = ()

    def column_names(self, width: int) -> list[str]:
        usual = ("intensity",) if width == 4 else ()
        named = [*XYZ, *next((each for each in self.layouts if len(XYZ + each) <= width), usual)][:width]
        return named + numbered_columns(range(len(named), width))


KINDS = (
    Kind("xyz", "Text: x y z."),
    Kind("xyzn", "Text: x y z and a normal.", (NORMAL,), needs="normals"),
    Kind("xyzrgb", "Text: x y z and a colour from 0 to 1.", (RGB,), needs="colors"),
    Kind("xyzi", "Text: x y z and intensity.", (("intensity",),), needs="intensity"),
    Kind("xyzd", "Text: x y z and a Doppler velocity.", (("dopplers",),), needs="dopplers"),
    Kind(
        "pts",
        "Leica's text: a count, then x y z, intensity and 8-bit colour.",
        (("intensity", *RGB), RGB, ("intensity",)),
        has_counts=True,
        fillers=("intensity",),
    ),
    Kind("csv", "A table with commas and a header.", separator=",", has_header=True),
    Kind("txt", "A table with spaces and a header.", has_header=True, other_suffixes=(".asc",)),
)
