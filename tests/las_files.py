"""Small LAS files made by laspy, and helpers that pass clouds through bytes."""

import io
import struct

import laspy
import numpy as np
from laspy.vlrs.vlrlist import VLRList

import o3d_neuralpcc as npcc

WKT = 'PROJCS["RGF93 / Lambert-93",GEOGCS["RGF93",UNIT["degree",0.0174532925199433]],UNIT["metre",1]]'
WKT_RECORD = laspy.VLR("LASF_Projection", 2112, "", WKT.encode() + b"\0")


def survey(point_format=3, count=300, version=None, extras=(), vlrs=(), evlrs=()):
    """A laspy object in which every bit of the attributes is random, and x rises."""
    random = np.random.default_rng(point_format)
    header = laspy.LasHeader(point_format=point_format, version=version or ("1.4" if evlrs else None))
    header.scales, header.offsets = [0.01, 0.01, 0.001], [512_000, 5_800_000, 0]
    header.add_extra_dims(list(extras))
    header.vlrs.extend(vlrs)
    dtype = header.point_format.dtype()
    records = np.frombuffer(bytearray(random.bytes(count * dtype.itemsize)), dtype)
    las = laspy.LasData(header, laspy.PackedPointRecord(records, header.point_format))
    las.X, las.Y, las.Z = np.arange(count) * 10, *random.integers(-5000, 5000, (2, count))
    if evlrs:
        las.evlrs = VLRList(evlrs)
    return las


def bytes_of(las):
    las.write(file := io.BytesIO(), do_compress=False)
    return file.getvalue()


def written(cloud, format="las", **options):
    npcc.write(file := io.BytesIO(), cloud, format=format, **options)
    return file.getvalue()


def by_laszip(data):
    """As a second reader sees the file."""
    return laspy.read(io.BytesIO(data), laz_backend=laspy.LazBackend.Laszip)


def quick_options(cloud):
    return {"geometry": "plain", "codecs": dict.fromkeys(cloud.attributes, "plain")}


def through_reno(cloud, **options):
    return npcc.decode(npcc.encode(cloud, **quick_options(cloud), **options))


def assert_header_is_true(data):
    las = by_laszip(data)
    assert np.array_equal([las.header.mins, las.header.maxs], [las.xyz.min(axis=0), las.xyz.max(axis=0)])
    returns = np.bincount(las.return_number, minlength=16)[1 : 16 if las.header.version.minor >= 4 else 6]
    assert np.array_equal(las.header.number_of_points_by_return[: len(returns)], returns)
    return las


def patched(data, start, code, *values):
    return data[:start] + struct.pack(f"<{code}", *values) + data[start + struct.calcsize(f"<{code}") :]
