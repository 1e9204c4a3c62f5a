"""What a reader left in a cloud's metadata for its writer. It may have come through a forged `.reno` file since."""

from collections.abc import Mapping
from typing import Any

from o3d_neuralpcc.cloud import Cloud
from o3d_neuralpcc.errors import OptionError


def are_names(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(each, str) for each in value)


def is_spelling(value: Any) -> bool:
    return are_names(value) and all(value) and 0 < len(value) == len(set(value))


def source_of(cloud: Cloud, format: str, **forms: Any) -> Mapping[str, Any]:
    """The format's entries, any of which may be absent.

    A form is a type, a range of integers, a function that tests a value, or `{str: form}` for a dict.
    """
    source = cloud.metadata.get(format, {})
    if not (isinstance(source, Mapping) and all(_fits(source[key], forms[key]) for key in forms if key in source)):
        raise foreign_bookkeeping(format)
    return source


def foreign_bookkeeping(format: str) -> OptionError:
    return OptionError(f"metadata[{format!r}] is not what the reader of {format} files left there; delete it")


def _fits(value: Any, form: Any) -> bool:
    if isinstance(form, dict):
        return isinstance(value, Mapping) and all(
            isinstance(key, str) and _fits(value[key], form[str]) for key in value
        )
    if isinstance(form, range):
        return isinstance(value, int) and value in form
    return isinstance(value, form) if isinstance(form, type) else form(value)
