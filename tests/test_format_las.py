"""LAS returns byte for byte, LAZ record for record, and an edited cloud gets a header that is true."""

import json
import multiprocessing
import shutil
import struct
import subprocess

import laspy
import numpy as np
import pytest

import o3d_neuralpcc as npcc
from conftest import assert_identical
from las_files import (
    WKT,
    WKT_RECORD,
    assert_header_is_true,
    by_laszip,
    bytes_of,
    patched,
    survey,
    through_reno,
    written,
)
from o3d_neuralpcc.cli import main

pytestmark = pytest.mark.filterwarnings("error")

HEIGHT = laspy.ExtraBytesParams("height", "i2", scales=[0.01], offsets=[5])


@pytest.mark.parametrize("point_format", range(11))
def test_every_point_format_has_laspys_values_and_returns_whole(point_format):
    las = survey(point_format, extras=[HEIGHT], evlrs=[WKT_RECORD] if point_format > 5 else [])
    data = bytes_of(las)
    cloud = npcc.read(data)
    assert np.array_equal(cloud.positions, las.xyz)
    assert cloud.lattice == npcc.Lattice((0.01, 0.01, 0.001), (512_000, 5_800_000, 0))
    for name, values in cloud.attributes.items():
        columns = ("red", "green", "blue") if name == "colors" else (name,)
        expected = [las.points.array[each] if each == "height" else np.array(las[each]) for each in columns]
        assert_identical(values, np.squeeze(np.column_stack(expected)))
    assert written(through_reno(cloud)) == data
    compressed = written(cloud, "laz")
    assert by_laszip(compressed).points.array.tobytes() == las.points.array.tobytes()
    assert written(npcc.read(compressed)) == data


def test_laz_never_changes_wave_packets_unnoticed(monkeypatch):
    monkeypatch.setattr("neuralpcc_formats.las.laz._unzipper", lambda file: lambda records: None)
    with pytest.raises(npcc.LossError, match="wave packets"):
        written(npcc.read(bytes_of(survey(9))), "laz")


def test_an_untrue_header_and_trailing_bytes_stay_until_the_points_change():
    data = patched(bytes_of(survey()), 179, "2d", 1e9, -1e9) + b"trailing"
    cloud = through_reno(npcc.read(data))
    assert written(cloud) == data
    assert written(npcc.read(written(cloud, "laz"))) == data.removesuffix(b"trailing")
    cloud.attributes["return_number"][0] ^= 1
    assert_header_is_true(written(cloud))


@pytest.mark.parametrize("format", ["las", "laz"])
@pytest.mark.parametrize("point_format", [1, 7])
def test_a_filtered_cloud_has_a_true_header_and_its_records(point_format, format):
    source = survey(point_format, extras=[HEIGHT], evlrs=[WKT_RECORD])
    cloud = npcc.read(bytes_of(source))
    data = written(cloud[50:120], format)
    las = assert_header_is_true(data)
    assert las.points.array.tobytes() == source.points.array[50:120].tobytes()
    assert las.evlrs[0].string == npcc.read(data).metadata["crs"] == WKT
    assert las.point_format.dimension_by_name("height").scales == [0.01]
    assert len(by_laszip(written(cloud[:0], format))) == 0


@pytest.mark.parametrize("shift", [10.0, 0.0004, 1e8])
def test_moved_points_keep_the_scale(shift):
    cloud = npcc.read(bytes_of(survey()))
    cloud.positions += shift
    las = assert_header_is_true(written(cloud))
    assert list(las.header.scales) == [0.01, 0.01, 0.001]
    assert np.abs(las.xyz - cloud.positions).max() < 1e-7


def test_precision_keeps_the_lattice_and_the_bound():
    cloud = npcc.read(bytes_of(survey()))
    for data in (written(cloud, precision=0.055), written(through_reno(cloud, precision=0.055))):
        las = assert_header_is_true(data)
        assert list(las.header.scales) == [0.01, 0.01, 0.001]
        assert not (las.Y % 5).any()
        assert np.linalg.norm(las.xyz - cloud.positions, axis=1).max() <= 0.055 * 3**0.5 / 2


def test_fields_may_come_and_go(random):
    cloud = npcc.read(bytes_of(survey(1, version="1.1", extras=[laspy.ExtraBytesParams("old", "f8"), HEIGHT])))
    del cloud.attributes["old"], cloud.attributes["user_data"]
    cloud.attributes |= {"colors": random.integers(0, 2**16, (300, 3), np.uint16), "score": random.random(300)}
    las = assert_header_is_true(written(cloud))
    assert (las.point_format.id, las.header.version, las.user_data.any()) == (3, "1.2", False)
    assert list(las.point_format.extra_dimension_names) == ["height", "score"]
    found = npcc.read(written(cloud)).attributes
    for name, values in cloud.attributes.items():
        assert_identical(found[name], values)


def test_several_extra_bytes_vlrs_and_undescribed_bytes():
    las = survey(extras=[laspy.ExtraBytesParams(name, "u2") for name in ("a", "b", "c", "d")])
    data = bytes_of(las)
    prefix, descriptors = patched(data[227:281], 20, "H", 192), data[281 : 281 + 3 * 192]
    vlrs = b"".join(prefix + descriptors[start : start + 192] for start in (0, 192, 384))
    data = patched(data[:227], 96, "2I", 227 + len(vlrs), 3) + vlrs + data[281 + 4 * 192 :]
    cloud = npcc.read(data)
    assert list(cloud.attributes)[-4:] == ["a", "b", "c", "extra_bytes"]
    assert np.array_equal(cloud.attributes["c"], las["c"])
    assert written(through_reno(cloud)) == data


def test_waveform_data_follows_the_points():
    packets = struct.pack("<H16sHQ32s", 0, b"LASF_Spec", 65535, 500, b"") + b"waves" * 100
    data = bytes_of(survey(4))
    data = patched(data, 227, "Q", len(data)) + packets
    cloud = npcc.read(data)
    assert written(npcc.read(written(cloud, "laz"))) == data
    part = written(cloud[:7])
    assert part[struct.unpack_from("<Q", part, 227)[0] :] == packets
    with pytest.raises(npcc.DamagedFileError, match="cut short"):
        npcc.read(data[:-100])


@pytest.mark.parametrize(
    ("crs", "unit"), [(WKT, None), ("EPSG:4647+5783", None), ("EPSG:4326", "degree"), ('GEOGCS["WGS 84"]', "degree")]
)
def test_a_crs_can_be_set_and_removed(crs, unit):
    cloud = npcc.read(bytes_of(survey(vlrs=[laspy.VLR("LASF_Projection", 2112, "", b'LOCAL_CS["old"]')])))
    cloud.metadata["crs"] = crs
    found = npcc.read(written(cloud))
    assert (found.metadata["crs"], found.metadata.get("crs_unit")) == (crs, unit)
    if unit:
        with pytest.raises(npcc.OptionError, match="degrees"):
            written(found, precision=0.01)
    del found.metadata["crs"]
    assert by_laszip(written(found)).header.vlrs == []


def test_other_formats_get_all_but_the_empty_fields():
    cloud = npcc.read(written(npcc.Cloud(np.arange(30).reshape(10, 3), {"intensity": np.arange(10)})))
    assert npcc.read(written(cloud, "bin"), format="bin").attributes["intensity"][9] == 9
    cloud.attributes["classification"][3] = 2
    cloud.metadata["crs"] = WKT
    with pytest.raises(npcc.LossError, match=r"drop=\['crs', 'classification'\]"):
        written(cloud, "bin")


def test_las_returns_through_ply():
    cloud = npcc.read(bytes_of(survey(7)))
    found = npcc.read(written(npcc.read(written(cloud, "ply"))))
    assert np.abs(found.positions - cloud.positions).max() < 1e-8
    for name, values in cloud.attributes.items():
        assert_identical(found.attributes[name], values)


@pytest.mark.parametrize(
    "make",
    [
        lambda cells: cells,
        lambda cells: cells / 64,
        lambda cells: cells * 0.016,
        lambda cells: (cells / 1000).astype(np.float32),
        lambda cells: np.round(cells / 1000 + [512_000, 5_800_000, 0], 3),
        lambda cells: (cells / 777 + 5000).astype(np.float32),
    ],
)
def test_positions_on_a_lattice_are_exported_exactly(make, random):
    positions = make(random.integers(-90_000, 90_000, (500, 3)))
    data = written(positions)
    assert np.array_equal(npcc.read(data).positions, positions)
    assert np.allclose(assert_header_is_true(data).xyz, positions, rtol=1e-7, atol=0)
    assert written(through_reno(npcc.read(data))) == data


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_other_positions_ask_for_a_precision(dtype, random):
    positions = random.normal(size=(500, 3)).astype(dtype)
    with pytest.raises(npcc.LossError, match="precision"):
        written(positions)
    las = by_laszip(written(positions, precision=0.016))
    assert list(las.header.scales) == [0.016] * 3
    assert np.abs(las.xyz - positions).max() <= 0.008
    positions[3] = np.nan
    with pytest.raises(npcc.LossError, match="NaN"):
        written(positions, precision=0.016)


def test_fields_with_no_standard_place_go_into_extra_bytes(random):
    attributes = {
        "intensity": random.random(20, np.float32),
        "colors": random.random((20, 3)),
        "classification": np.arange(20),
        "covariances": random.random((20, 3, 3)),
        "高さ": random.random(20) < 0.5,
        "x": random.random(20).astype(np.float16),
    }
    data = written(npcc.Cloud(np.arange(60).reshape(20, 3), attributes))
    found, las = npcc.read(data), by_laszip(data)
    assert all(np.array_equal(found.attributes[name], values) for name, values in attributes.items())
    assert np.array_equal(las.classification, np.arange(20))
    assert np.array_equal(las.red, np.rint(attributes["colors"][:, 0] * 65535))
    assert written(found) == data
    with pytest.raises(npcc.LossError, match="'name'"):
        written(npcc.Cloud(np.zeros((1, 3)), {"name": ["text"]}))


@pytest.mark.parametrize("point_format", [1, 4, 6, 10])
@pytest.mark.parametrize("count", [0, 1, 50_000, 50_001])
def test_laz_may_end_anywhere_in_a_chunk(point_format, count):
    source = npcc.read(bytes_of(survey(point_format, evlrs=[WKT_RECORD])))
    assert len(npcc.read(written(source[np.zeros(count, int)], "laz"))) == count


def test_stray_bytes_do_not_come_to_pass_for_points():
    cloud = npcc.read(bytes_of(survey(0, extras=[HEIGHT])) + b"x" * 40)
    assert len(npcc.read(written(cloud[:0]))) == 0
    assert len(npcc.read(written(cloud, fields=["intensity"]))) == 300


def test_a_precision_is_the_scale_even_with_points_in_the_cells_corners():
    positions = (np.arange(3000).reshape(-1, 3) + 0.5) / 1000 + [770_000, 6_277_000, 20]
    for lattice in (None, npcc.Lattice(0.01)):
        las = assert_header_is_true(written(npcc.Cloud(positions, lattice=lattice), precision=0.001))
        assert list(las.header.scales) == [0.001] * 3
        assert not (las.header.offsets % 1).any()
        assert np.abs(las.xyz - positions).max() < 0.0005 + 1e-8


@pytest.mark.parametrize(("time", "flags"), [(3.1e8, 17), (-5e7, 17), (400_000.0, 16)])
def test_a_new_header_has_the_flags_of_its_times_and_point_format(time, flags):
    cloud = npcc.Cloud(np.eye(3), {"gps_time": np.full(3, time), "scanner_channel": np.ones(3, np.uint8)})
    header = by_laszip(written(cloud)).header
    assert (header.point_format.id, header.global_encoding.value) == (6, flags)


def test_an_epsg_code_in_a_format_that_wants_wkt_warns():
    cloud = npcc.read(bytes_of(survey(6)))
    cloud.metadata["crs"] = "EPSG:2154"
    with pytest.warns(UserWarning, match="WKT"):
        assert npcc.read(written(cloud)).metadata["crs"] == "EPSG:2154"


def test_projected_points_are_not_in_degrees_whatever_unit_is_left_over():
    cloud = npcc.read(bytes_of(survey()))
    cloud.metadata |= {"crs": "EPSG:32632", "crs_unit": "degree"}
    assert "crs_unit" not in npcc.read(written(cloud)).metadata


@pytest.mark.parametrize("name", ["bit_fields", "raw_classification", "classification_flags", "header", "points"])
def test_laspy_reads_an_attribute_with_one_of_its_own_names(name):
    data = written(npcc.Cloud(np.eye(3), {name: np.arange(3.0)}))
    assert list(by_laszip(data)[f"{name}_1"]) == list(npcc.read(data).attributes[name]) == [0, 1, 2]


def test_info_shows_the_crs_and_each_fields_size(tmp_path, capsys):
    cloud = npcc.read(bytes_of(survey(6, evlrs=[WKT_RECORD])))
    npcc.write(tmp_path / "a.laz", cloud)
    npcc.write(tmp_path / "a.reno", cloud, geometry="plain", codecs=dict.fromkeys(cloud.attributes, "plain"))
    for name in ("a.laz", "a.reno"):
        assert main(["info", str(tmp_path / name)]) == 0
        lines = capsys.readouterr().out.splitlines()
        assert all(any(text in line for line in lines) for text in (WKT, "(512000.0, ", "gps_time (float64)"))
    assert any(line.startswith("gps_time") and "bits per point" in line for line in lines)


def _recompress(data):
    assert written(npcc.read(data), "laz") == data


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="there is no fork")
def test_laz_works_after_a_fork():
    _recompress(data := written(npcc.read(bytes_of(survey(0, count=110_000))), "laz"))
    child = multiprocessing.get_context("fork").Process(target=_recompress, args=(data,))
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_open3d_learns_las_and_shows_8_bit_colours(tmp_path):
    o3d = pytest.importorskip("open3d")
    las = survey(2)
    las.red, las.green, las.blue = np.full((3, 300), 255)
    path = tmp_path / "a.laz"
    npcc.write(path, npcc.read(bytes_of(las)))
    with pytest.warns(npcc.LossWarning, match="intensity"):
        legacy = npcc.io.read_point_cloud(path)
    assert np.asarray(legacy.colors).min() == 1
    with pytest.raises(npcc.LossError, match="intensity"):
        npcc.io.write_point_cloud(path, legacy)
    with pytest.MonkeyPatch.context() as restoring:
        for module in (o3d.io, o3d.t.io):
            for name in [name for name in dir(module) if "point_cloud" in name]:
                restoring.setattr(module, name, getattr(module, name))
        npcc.patch_open3d()
        tensors = o3d.t.io.read_point_cloud(str(path))
        assert o3d.t.io.write_point_cloud(str(tmp_path / "b.las"), tensors)
    assert np.array_equal(tensors.point.positions.numpy(), las.xyz)
    assert np.array_equal(laspy.read(tmp_path / "b.las").intensity, las.intensity)


def vlrs_of(las):
    records = [*las.header.vlrs, *(las.evlrs or [])]
    return [(vlr.user_id, vlr.record_id) for vlr in records if vlr.user_id not in ("copc", "laszip encoded")]


@pytest.mark.filterwarnings("ignore")
def test_the_files_of_other_projects_return(corpus):
    paths = sorted(corpus.glob("formats/las/*"))
    assert paths
    for path in paths:
        data = path.read_bytes()
        cloud, source = through_reno(npcc.read(data)), by_laszip(data)
        assert np.array_equal(cloud.positions, source.xyz), path
        plain, compressed = written(cloud), written(cloud, "laz")
        assert path.suffix == ".laz" or plain == data, path
        assert written(npcc.read(compressed)) == plain, path
        for found in (by_laszip(plain), by_laszip(compressed)):
            assert found.points.array.tobytes() == source.points.array.tobytes(), path
            assert vlrs_of(found) == vlrs_of(source), path
        for start, end in ((0, 96), (105, 227)):  # all but the places, the VLR count and the compression bit
            assert compressed[start:end] == data[start:end], path


@pytest.mark.skipif(not shutil.which("pdal"), reason="PDAL is absent")
@pytest.mark.parametrize("name", ["a.las", "a.laz"])
def test_pdal_reads_an_exported_cloud(name, tmp_path, random):
    cloud = npcc.Cloud(
        random.integers(9999, size=(99, 3)) / 100, {"score": np.arange(99.0)}, None, {"crs": "EPSG:2154"}
    )
    npcc.write(tmp_path / name, cloud)
    report = json.loads(subprocess.check_output(["pdal", "info", "--stats", tmp_path / name]))
    maxima = {each["name"]: each["maximum"] for each in report["stats"]["statistic"]}
    assert (maxima["X"], maxima["score"]) == (cloud.positions[:, 0].max(), 98)


def test_the_scale_of_an_extra_dimension_is_never_lost_unasked(tmp_path):
    cloud = through_reno(npcc.read(bytes_of(survey(extras=[HEIGHT]))))
    assert cloud.metadata["scales"] == {"height": {"scale": [0.01], "offset": [5]}}
    with pytest.raises(npcc.LossError, match="scales"):
        npcc.write(tmp_path / "a.ply", cloud)
    npcc.write(tmp_path / "a.ply", cloud, drop=["scales"])
    npcc.write(tmp_path / "b.ply", cloud, fields=["intensity"])
    cloud.attributes["height"] = cloud.attributes["height"] + 0.5
    with pytest.raises(npcc.LossError, match="scales"):
        written(cloud)


def test_tiles_with_different_scales_are_not_joined(tmp_path):
    finer = laspy.ExtraBytesParams("height", "i2", scales=[0.001], offsets=[5])
    with pytest.raises(npcc.OptionError, match="scales"), npcc.open_writer(tmp_path / "a.las") as writer:
        for extra in (HEIGHT, finer):
            writer.write(npcc.read(bytes_of(survey(extras=[extra]))))
    assert not list(tmp_path.iterdir())


def test_a_class_too_high_for_the_point_format_is_refused_or_gets_a_wider_one():
    cloud = npcc.read(bytes_of(survey(1)))
    cloud.attributes["classification"][0] = 64
    with pytest.raises(npcc.LossError, match="point format 1 has too few bits"):
        written(cloud)
    del cloud.metadata["las"]
    assert np.array_equal(laspy.read(written(cloud)).classification, cloud.attributes["classification"])


@pytest.mark.parametrize("name", ["a.las", "a.reno"])
def test_tiles_with_different_kinds_of_time_are_not_joined(name, tmp_path):
    week = bytes_of(survey(1))
    tiles = [npcc.read(data) for data in (week, week, patched(week, 6, "H", 1))]
    refusal = pytest.raises(npcc.OptionError, match="'gps_time' is adjusted standard time here and week time before")
    with refusal, npcc.open_writer(tmp_path / name) as writer:
        for tile in tiles:
            writer.write(tile)
    assert writer.count == 600
    with npcc.open_writer(tmp_path / "b.las", fields=["intensity"]) as writer:
        for tile in tiles:
            writer.write(tile)


@pytest.mark.parametrize("format", ["las", "laz"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
def test_8_bit_colours_fill_16_bits_and_return(format, dtype, random):
    colors = random.integers(0, 256, (20, 3), dtype)
    data = written(npcc.Cloud(np.arange(60).reshape(20, 3), {"colors": colors}), format)
    assert np.array_equal(by_laszip(data).green, colors[:, 1].astype(int) * 257)
    found = npcc.read(data)
    assert_identical(found.attributes["colors"], colors.astype(np.uint8))
    assert written(through_reno(found), format) == data
    found.attributes["colors"] = wide = np.full((20, 3), 257, np.uint16)
    assert_identical(npcc.read(written(found, format)).attributes["colors"], wide)


def test_widened_colours_that_another_program_has_edited_are_read_as_stored():
    las = by_laszip(written(npcc.Cloud(np.eye(3), {"colors": np.ones((3, 3), np.uint8)})))
    las.blue[2] = 1000
    found = npcc.read(data := bytes_of(las))
    assert found.attributes["colors"][2].tolist() == [257, 257, 1000]
    assert written(found) == data
