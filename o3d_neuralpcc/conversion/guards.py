"""What may be written to."""

from pathlib import Path

from o3d_neuralpcc.errors import OptionError, naming

IS_INPUT = "the output is an input, which is never overwritten"
OVERWRITE = "pass --overwrite (overwrite=True) to replace it"


def require_free(target: Path, source: Path | None, overwrite: bool) -> None:
    with naming(str(target)):
        if source and target.exists() and target.samefile(source):
            raise OptionError(IS_INPUT)
        if target.is_file() and not overwrite:
            raise OptionError(f"the output exists; {OVERWRITE}")


def require_plain(target: Path) -> None:
    """A name that the caller did not type must not lead through a link or into a device."""
    with naming(str(target)):
        if target.is_symlink() or (target.exists() and not target.is_file()):
            raise OptionError("something other than a plain file has the output's name")
