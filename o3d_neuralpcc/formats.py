"""Chooses a file's format, and fits a cloud to one that a plugin provides."""

from collections.abc import Collection, Mapping
from typing import BinaryIO

from o3d_neuralpcc.cloud import Cloud, Lattice
from o3d_neuralpcc.container.records import MAGIC
from o3d_neuralpcc.contracts import FileFormat
from o3d_neuralpcc.errors import FormatError, OptionError
from o3d_neuralpcc.options import Options, require_taken
from o3d_neuralpcc.registry import installed

NOTE_SUFFIXES = (".txt", ".csv")
"""Beside clouds of other formats, such files are mostly notes, labels and calibrations."""
NATIVE = "reno"
HEAD_BYTES = 512


def format_to_read(file: BinaryIO, name: str, format: str | None) -> FileFormat | None:
    """The format named, or else told by the content, or else by the suffix. None stands for `.reno`."""
    head = file.read(HEAD_BYTES)
    file.seek(0)
    if format is None:
        if head.startswith(MAGIC):
            return None
        for candidate in installed().formats.all():
            if candidate.recognises(head):
                return candidate
    return _named_format(name, format)


def format_to_write(name: str, format: str | None, is_path: bool) -> FileFormat | None:
    """The format named, or else told by the suffix. None stands for `.reno`, which an open file gets by default."""
    return _named_format(name, format) if is_path or format is not None else format_by_suffix(name)


def name_for(foreign: FileFormat, name: str, format: str | None) -> str:
    """The file's name for the plugin. A suffix given as the format is added, since it may tell a variant."""
    suffix = f".{format}".lower().replace("..", ".")
    return name + suffix if suffix in foreign.suffixes and not name.lower().endswith(suffix) else name


def fitted_to(format: FileFormat, name: str, cloud: Cloud, options: Options) -> Cloud:
    """The cloud that the options leave for a plugin's format. What they do not allow to be lost is refused."""
    if options.geometry is not None or options.codecs:
        raise OptionError(f"codecs apply to .{NATIVE} files, not to {format.name} files")
    require_taken(options.extra, format.write_options, f"the writer of {format.name} files")
    if options.precision is not None or options.merge:
        cloud = _reduced(cloud, options, format)
    losses = format.losses(cloud, name, **options.extra)
    kept_fields = kept_keys = set[str]()
    if twins := losses.keys() & cloud.attributes.keys() & cloud.metadata.keys():  # a name does not say which is lost
        kept_fields = twins - format.losses(_without(cloud, (), twins), name, **options.extra).keys()
        kept_keys = twins - format.losses(_without(cloud, twins, ()), name, **options.extra).keys()
    options.allow_loss({key: why for key, why in losses.items() if key in twins or not is_filler(cloud, key)})
    return _without(cloud, losses.keys() - kept_fields, losses.keys() - kept_keys)


def _without(cloud: Cloud, fields: Collection[str], keys: Collection[str]) -> Cloud:
    attributes = {field: values for field, values in cloud.attributes.items() if field not in fields}
    metadata = {key: value for key, value in cloud.metadata.items() if key not in keys}
    return Cloud(cloud.positions, attributes, cloud.lattice, metadata)


def _reduced(cloud: Cloud, options: Options, format: FileFormat) -> Cloud:
    from o3d_neuralpcc.pipeline.encoder import reduced

    result = reduced(cloud, options, format)
    if format.needs_lattice and options.precision is not None:
        asked = Lattice(options.precision)
        # A point in a cell's corner has shrunk the step, as to 0.000999999. On a lattice that rounding is allowed.
        if result.lattice not in (cloud.lattice, asked):
            return reduced(Cloud(cloud.positions, cloud.attributes, asked, cloud.metadata), options, format)
    return result


def is_filler(cloud: Cloud, field: str) -> bool:
    """Whether it is only the zeros that the source format had to have, or the scales of fields that are gone."""
    if field == "scales" and field not in cloud.attributes and isinstance(scales := cloud.metadata.get(field), Mapping):
        return not scales.keys() & cloud.attributes.keys()
    is_fixed = field in cloud.attributes and any(field in format.fixed_fields() for format in _sources(cloud))
    return is_fixed and not cloud.attributes[field].any()


def meanings(cloud: Cloud) -> dict[str, str]:
    """What the cloud's source format says that its attributes' values mean."""
    return {field: text for format in _sources(cloud) for field, text in format.meanings(cloud).items()}


def _sources(cloud: Cloud) -> list[FileFormat]:
    return [format for format in installed().formats.all() if format.name in cloud.metadata]


def known_suffix(name: str) -> str:
    """The longest suffix of a format that the name ends in, in lower case, or ""."""
    return max((suffix for suffix in _by_suffix() if name.lower().endswith(suffix)), key=len, default="")


def format_by_suffix(name: str) -> FileFormat | None:
    """None for `.reno`, and for an unknown suffix."""
    return _by_suffix().get(known_suffix(name))


def suffix_for(format: str) -> str:
    """For files of a format that is given by its name or by one of its suffixes."""
    foreign = _named_format("", format)
    return known_suffix(f".{format}") or (foreign.suffixes[0] if foreign else f".{NATIVE}")


def listed_suffixes() -> str:
    return ", ".join(sorted(_by_suffix()))


def _by_suffix() -> dict[str, FileFormat | None]:
    return {**{suffix: each for each in installed().formats.all() for suffix in each.suffixes}, f".{NATIVE}": None}


def _named_format(name: str, format: str | None) -> FileFormat | None:
    for candidate in installed().formats.all():
        if candidate.name == format:
            return candidate
    if suffix := known_suffix(name if format is None else f".{format}"):
        return _by_suffix()[suffix]
    what = "the format is unknown" if format is None else f"the format {format!r} is unknown"
    failed = "".join(f"; the plugin {plugin!r} failed to load" for plugin in installed().broken)
    raise FormatError(f"{what} (known: {listed_suffixes()}){failed}")
