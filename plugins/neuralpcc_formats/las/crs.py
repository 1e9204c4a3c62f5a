"""The coordinate reference system, between projection VLRs and a cloud's `crs` and `crs_unit`."""

import re
import struct
import warnings
from typing import Any

import numpy as np

from neuralpcc_formats.las.envelope import MOST_VLR_BYTES, Envelope, Vlr, until_nul
from neuralpcc_formats.las.header import FIRST_EXTENDED_FORMAT, WKT_BIT
from o3d_neuralpcc.cloud import Cloud

PROJECTION = b"LASF_Projection"
WKT, LIBLAS_WKT = (PROJECTION, 2112), (b"liblas", 2112)
GEO_KEYS, GEO_TEXT = (PROJECTION, 34735), (PROJECTION, 34737)

MODEL_KEY, GEOGRAPHIC_KEY, PROJECTED_KEY, VERTICAL_KEY = 1024, 2048, 3072, 4096
PROJECTED_MODEL, GEOGRAPHIC_MODEL = 1, 2
EPSG_CODES = range(1024, 32767)
GEOGRAPHIC_CODES = (4167, 4171, 4258, 4267, 4269, 4283, 4326, 4490, 4612, 4617, 4674, 4979, 6318, 6668, 7844)
"""The usual ones, which are in degrees whatever a file or a caller says of the unit."""

EPSG_NAME = re.compile(r"EPSG:(\d{4,5})(?:\+(\d{4,5}))?", re.IGNORECASE)
WKT_START = re.compile(r"\s*[A-Za-z_]+\s*[\[(]")


def read_crs(envelope: Envelope) -> dict[str, str]:
    """Where both kinds of record are present, the header says which counts."""
    of_wkt, of_keys = _from_wkt(envelope), _from_geo_keys(envelope)
    prefers_wkt = envelope.header.global_encoding & WKT_BIT or not EPSG_NAME.fullmatch(of_keys.get("crs", ""))
    return (of_wkt or of_keys) if prefers_wkt else of_keys


def can_hold(crs: Any) -> bool:
    return isinstance(crs, str) and bool(_codes(crs) or (WKT_START.match(crs) and len(_stored(crs)) <= MOST_VLR_BYTES))


def write_crs(envelope: Envelope, cloud: Cloud) -> None:
    """Replace the projection records, unless they already say the same."""
    crs, header = cloud.metadata.get("crs"), envelope.header
    if crs == read_crs(envelope).get("crs"):
        return
    envelope.remove(lambda vlr: vlr.user == PROJECTION or vlr.key == LIBLAS_WKT)
    if crs is None:
        return
    if codes := _codes(crs):
        if header.point_format >= FIRST_EXTENDED_FORMAT:
            warnings.warn(
                f"LAS point format {header.point_format} expects its CRS as WKT, so PDAL and others will ignore the "
                f"GeoTIFF keys of {crs}; set metadata['crs'] to pyproj.CRS({crs!r}).to_wkt('WKT1_GDAL')",
                stacklevel=2,
            )
        in_degrees = codes[0] in GEOGRAPHIC_CODES or _is_in_degrees(cloud)
        model, key = (GEOGRAPHIC_MODEL, GEOGRAPHIC_KEY) if in_degrees else (PROJECTED_MODEL, PROJECTED_KEY)
        keys = {MODEL_KEY: model, **dict(zip((key, VERTICAL_KEY), codes, strict=False))}
        rows = [(1, 1, 0, len(keys)), *((key, 0, 1, value) for key, value in keys.items())]
        envelope.vlrs.append(Vlr.of(GEO_KEYS, b"".join(struct.pack("<4H", *row) for row in rows), b"GeoTIFF keys"))
        header.global_encoding &= ~WKT_BIT
    else:
        header.upgrade(4)
        envelope.vlrs.append(Vlr.of(WKT, _stored(crs), b"OGC WKT"))
        header.global_encoding |= WKT_BIT


def _stored(wkt: str) -> bytes:
    return wkt.encode(errors="surrogatepass") + b"\0"


def _is_in_degrees(cloud: Cloud) -> bool:
    """`crs_unit` may be left over from before the points were projected."""
    return str(cloud.metadata.get("crs_unit")) == "degree" and bool((np.abs(cloud.positions[:, :2]) <= 360).all())


def _codes(crs: str) -> list[int]:
    match = EPSG_NAME.fullmatch(crs)
    codes = [int(code) for code in match.groups() if code] if match else []
    return codes if all(code in EPSG_CODES for code in codes) else []


def _described(crs: str, in_degrees: bool) -> dict[str, str]:
    return {"crs": crs, "crs_unit": "degree"} if in_degrees else {"crs": crs}


def _from_wkt(envelope: Envelope) -> dict[str, str]:
    for data in envelope.find(WKT) + envelope.find(LIBLAS_WKT):
        if WKT_START.match(text := until_nul(data).decode(errors="replace")):
            # A projected system names its geographic one inside, so the first of these words decides.
            kind = re.search(r"\b(PROJ|LOCAL|GEOG|GEOC|GEOD)\w*\s*[\[(]", text.upper())
            is_ellipsoidal = kind is not None and kind[1] == "GEOD" and "CS[ELLIPSOIDAL" in text.upper()
            return _described(text, is_ellipsoidal or (kind is not None and kind[1] == "GEOG"))
    return {}


def _from_geo_keys(envelope: Envelope) -> dict[str, str]:
    data = b"".join(envelope.find(GEO_KEYS)[:1])
    rows = struct.iter_unpack("<4H", data[8 : len(data) // 8 * 8])
    keys = {key: value for key, place, _, value in rows if place == 0 and value}
    is_projected = PROJECTED_KEY in keys or keys.get(MODEL_KEY) == PROJECTED_MODEL
    if not is_projected and GEOGRAPHIC_KEY not in keys and keys.get(MODEL_KEY) != GEOGRAPHIC_MODEL:
        return {}
    in_degrees = not is_projected and keys.get(MODEL_KEY, GEOGRAPHIC_MODEL) == GEOGRAPHIC_MODEL
    if (code := keys.get(PROJECTED_KEY if is_projected else GEOGRAPHIC_KEY, 0)) in EPSG_CODES:
        vertical = f"+{keys[VERTICAL_KEY]}" if keys.get(VERTICAL_KEY, 0) in EPSG_CODES else ""
        return _described(f"EPSG:{code}{vertical}", in_degrees or code in GEOGRAPHIC_CODES)
    citation = until_nul(b"".join(envelope.find(GEO_TEXT))).decode(errors="replace").partition("|")[0].strip()
    return _described(f"GeoTIFF keys: {citation or 'user-defined'}", in_degrees)
