"""`compare`: its figures against their definitions, and how it pairs the points of what users compare."""

import io
import json
import math
from dataclasses import astuple

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import o3d_neuralpcc as npcc
from conftest import round_trip
from o3d_neuralpcc.metrics import color_psnr, d1_psnr
from o3d_neuralpcc.simulate import simulate_scan

UTM = np.array([512_000, 5_800_000, 0])


@pytest.fixture
def cloud(random):
    """Untidy: most positions occur several times, with different attributes, and some rows are not finite."""
    positions = random.uniform(0, 1, (300, 3))[random.integers(0, 300, 900)] + UTM
    positions[::100], positions[7, 1] = np.nan, np.inf
    attributes = {
        "colors": random.integers(0, 250, (900, 3), np.uint8),
        "time": 1_700_000_000_000_000_000 + random.integers(0, 10**6, 900),
        "range": np.where(random.random(900) < 0.1, np.nan, random.random(900)).astype(np.float32),
        "label": random.choice(["car", "tree"], 900),
    }
    return npcc.Cloud(positions, attributes)


def changed(result):
    return {name for name, scores in result.fields.items() if scores.changed}


def with_fields(cloud, **fields):
    return npcc.Cloud(cloud.positions, cloud.attributes | fields)


def by_definition(a, normals, b):
    """D1's and D2's mean squares, from all distances."""
    distances = cdist(a, b)
    forth, back = (each == each.min(axis=1, keepdims=True) for each in (distances, distances.T))
    givers = np.where(forth.any(axis=0)[:, None], forth.T, back)
    normals_of_b = givers @ normals / givers.sum(axis=1, keepdims=True)
    heights = [
        np.mean(np.square(((one[:, None] - other) * planes).sum(axis=2)).mean(axis=1, where=ties))
        for one, other, planes, ties in ((a, b, normals_of_b, forth), (b, a, normals, back))
    ]
    return max(np.square(distances.min(axis=axis)).mean() for axis in (0, 1)), max(heights)


@pytest.mark.parametrize("sizes", [(400, 60), (60, 400), (2, 1)])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (0.01, UTM)])
def test_geometry_follows_its_definitions_where_neighbours_tie(random, sizes, scale, offset):
    a, b = (np.unique(random.integers(0, 12, (size, 3)), axis=0) for size in sizes)
    normals = random.normal(size=a.shape)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    twice = [*range(len(a)), 0, 0]
    clouds = npcc.Cloud(a * scale + offset, {"normals": 3 * normals})[twice], b * scale + offset
    scores, distances = npcc.compare(*clouds, peak=11 * scale).geometry, cdist(a, b) * scale
    expected = 10 * np.log10(3 * 11**2 / np.array(by_definition(a, normals, b)))
    assert [scores.d1_psnr, scores.d2_psnr] == pytest.approx(expected, abs=1e-4)
    assert scores.chamfer == pytest.approx((distances.min(axis=0).mean() + distances.min(axis=1).mean()) / 2)
    assert scores.hausdorff == pytest.approx(max(distances.min(axis=0).max(), distances.min(axis=1).max()))
    assert scores.normals == "given"
    assert d1_psnr(clouds[0].positions, clouds[1], 11 * scale) == scores.d1_psnr


@pytest.mark.parametrize(("normals", "origin"), [(None, "estimated"), ([0, 0, np.nan], "partly estimated")])
def test_d2_counts_only_the_move_out_of_the_surface(normals, origin):
    plane = np.mgrid[:20, :20, :1].reshape(3, -1).T * 2.0 + UTM
    fields = {"normals": np.resize([normals, [0, 0, 1]], plane.shape)} if normals else {}
    scores = npcc.compare(npcc.Cloud(plane, fields), plane + np.array([0.4, 0, 0.3])).geometry
    assert [scores.d1_mse, scores.d2_mse, scores.peak] == pytest.approx([0.25, 0.09, 2])
    assert scores.normals == origin


@pytest.mark.parametrize("matching", ["row", "alike", "nearest"])
def test_the_same_points_have_no_error(cloud, random, matching):
    other = cloud if matching == "row" else cloud[random.permutation(len(cloud))]
    result = npcc.compare(cloud, other, match="nearest" if matching == "nearest" else "auto")
    assert (result.matching, changed(result)) == (matching, set())
    assert result.fields.keys() == {"positions", *cloud.attributes}
    assert (result.geometry.d1_psnr, result.geometry.hausdorff, result.color.y) == (math.inf, 0, math.inf)
    assert (result.a.not_finite, result.a.duplicates > 500) == (10, True)


@pytest.mark.parametrize(("options", "matching"), [({}, "row"), ({"keep_order": False}, "alike")])
def test_quantising_changes_only_the_positions(cloud, options, matching):
    result = npcc.compare(cloud, npcc.encode(cloud, precision=0.2, geometry="plain", **options))
    in_order = round_trip(cloud, precision=0.2, geometry="plain")
    moves = np.linalg.norm(np.nan_to_num(in_order.positions) - np.nan_to_num(cloud.positions), axis=1)
    assert (result.matching, changed(result)) == (matching, {"positions"})
    assert result.fields["positions"].worst == pytest.approx(moves.max())
    assert result.fields["positions"].rms == pytest.approx(np.sqrt(np.square(moves).mean()))


def test_a_scan_that_moves_along_its_beams_is_matched_by_row():
    scan = simulate_scan(seed=0)[:20_000]
    result = npcc.compare(scan, npcc.encode(scan, precision=0.128, geometry="sweep"))
    assert (result.matching, changed(result)) == ("row", {"positions"})


def test_rows_that_changed_places_within_a_cell_are_found():
    a = npcc.Cloud([[0.1, 0, 0], [-0.1, 0, 0], [5, 0, 0]], {"id": [1, 2, 3]})
    result = npcc.compare(a, npcc.Cloud(np.rint(a.positions), {"id": [2, 1, 3]}))
    assert (result.matching, changed(result)) == ("alike", {"positions"})


def test_values_at_the_wrong_points_are_errors_even_beside_a_stray_point(random):
    a = npcc.Cloud(random.random((2000, 3)), {"id": np.arange(2000)})
    b = npcc.Cloud(a.positions.copy(), {"id": random.permutation(2000)})
    assert changed(npcc.compare(a, b)) == {"id"}
    b.positions[0] += 5
    assert npcc.compare(a, b[::-1]).fields["id"].changed > 1900


@pytest.mark.parametrize("kept", [["colors"], ["colors", "label"], ["colors", "time", "range"]])
def test_a_lossy_field_is_followed_through_a_new_order(cloud, random, kept):
    lossy = with_fields(cloud, colors=cloud.attributes["colors"] + np.uint8([0, 2, 0]))
    result = npcc.compare(cloud, lossy[random.permutation(len(cloud))], fields=kept)
    assert changed(result) == {"colors"}
    assert astuple(result.fields["colors"]) == pytest.approx((2, 2 / 3**0.5, 900, 900))
    errors = np.array([0.7152 * 2, 0.3854 * 2, 0.4542 * 2, 2 / 3**0.5])
    assert astuple(result.color) == pytest.approx(20 * np.log10(255 / errors), abs=0.002)
    assert result.color == color_psnr(cloud.attributes["colors"], lossy.attributes["colors"])


def test_merging_shows_the_values_that_were_lost():
    a = npcc.Cloud([[0.0, 0, 0], [0, 0, 0], [5, 0, 0], [9, 0, 0]], {"id": [1, 7, 3, 4]})
    result = npcc.compare(a, npcc.encode(a, merge=True, geometry="plain"))
    assert (result.matching, result.geometry.hausdorff) == ("nearest", 0)
    assert astuple(result.fields["id"]) == (6, 3, 1, 4)


def test_small_differences_of_any_dtype_are_seen(cloud):
    time, distance, label = (cloud.attributes[name].copy() for name in ("time", "range", "label"))
    time[5] -= 1
    distance[np.isfinite(distance).argmax()], label[9] = np.nan, "bus"
    fields = npcc.compare(cloud, with_fields(cloud, time=time.astype(np.uint64), range=distance, label=label)).fields
    assert astuple(fields["time"]) == pytest.approx((1, 1 / 30, 1, 900))
    assert astuple(fields["range"]) == (math.inf, math.inf, 1, 900)
    assert astuple(fields["label"]) == (None, None, 1, 900)


@pytest.mark.parametrize(("dtype", "white"), [("f4", 1), ("f8", 1), ("f8", 255), ("u2", 255), ("u2", 65535)])
def test_colours_of_different_depths_are_the_same_colours(cloud, dtype, white):
    colors = (cloud.attributes["colors"].astype(np.float64) * white / 255).astype(dtype)
    assert not changed(npcc.compare(cloud, with_fields(cloud, colors=colors)[::-1]))


def test_a_colour_that_overshoots_white_is_of_no_other_depth():
    a, b = (npcc.Cloud(np.eye(3), {"colors": np.eye(3, dtype=np.uint16) * level}) for level in (255, 256))
    assert npcc.compare(a, b).fields["colors"].worst == 1


def test_fields_that_cannot_be_compared_are_named(cloud):
    other = with_fields(cloud, label=np.zeros(900), range=np.zeros((900, 2)), new=np.zeros(900))
    other.attributes["time"] = other.attributes["time"][:, None]
    del other.attributes["colors"]
    result = npcc.compare(cloud, other)
    assert (result.a.own_fields, result.b.own_fields, result.incomparable) == (["colors"], ["new"], ["range", "label"])
    assert (list(result.fields), result.color) == (["positions", "time"], None)


def test_rows_that_only_one_side_has_as_nan_are_counted_and_left_out(cloud):
    result = npcc.compare(cloud, cloud[np.isfinite(cloud.positions).all(axis=1)])
    assert (result.a.not_finite, result.b.not_finite, changed(result)) == (10, 0, set())


@pytest.mark.parametrize("match", ["auto", "nearest"])
def test_clouds_with_no_point_or_one(cloud, match):
    empty, nowhere, one, another = cloud[:0], cloud[:1], cloud[1:2], cloud[2:3]
    for a, b in [(empty, empty), (nowhere, nowhere), (empty, nowhere), (one, one)]:
        assert npcc.compare(a, b, match=match).geometry.d1_psnr == math.inf
    for a, b in [(empty, cloud), (cloud, empty), (one, nowhere)]:
        result = npcc.compare(a, b, match=match)
        assert (result.geometry, result.fields) == (None, {})
    scores = npcc.compare(one, another, match=match).geometry
    assert (scores.d1_psnr, scores.hausdorff) == (None, pytest.approx(math.dist(*cloud.positions[1:3])))


def test_matching_by_row_can_be_asked_for(random):
    a = random.random((500, 3))
    assert npcc.compare(a, a[::-1], match="row").fields["positions"].worst == np.linalg.norm(a - a[::-1], axis=1).max()


@pytest.mark.parametrize("format", ["ply", "pcd", "las", "npz"])
def test_any_two_formats(random, format):
    cloud = npcc.Cloud(random.integers(0, 999, (50, 3), np.int16), {"colors": random.integers(0, 256, (50, 3), "u1")})
    npcc.write(file := io.BytesIO(), cloud, format=format)
    result = npcc.compare(npcc.encode(cloud, geometry="plain"), file.getvalue())
    assert (list(result.fields), changed(result)) == (["positions", "colors"], set())


def test_sequences_pool_their_frames():
    frames = [npcc.Cloud(np.eye(3)[:count] * 9, {"id": np.zeros(count)}) for count in (1, 3, 0)]
    others = [frames[0], npcc.Cloud(frames[1].positions + 1, {"id": [2, 0, 0]}), frames[2]]
    result = npcc.compare_sequences(frames, others, peak=10)
    assert astuple(result.fields["id"]) == pytest.approx((2, 1, 1, 4))
    assert result.d1_psnr == pytest.approx(20)
    assert json.loads(json.dumps(result.as_json(), allow_nan=False))["frames"][0]["geometry"]["d1_psnr"] == "Infinity"
    with pytest.raises(npcc.OptionError, match="3 in A, 2 in B"):
        npcc.compare_sequences(frames, others[:2])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"peak": 0}, "positive"),
        ({"peak": math.nan}, "positive"),
        ({"match": "best"}, "one of"),
        ({"match": "row"}, "3 and 2"),
        ({"fields": ["colours"]}, "no field"),
        ({"columns": 5}, "neither"),
        ({"plot": "errors.ply"}, "must end in"),
        ({"bounds": [(0, 0), (1, 1)]}, "whole clouds"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(npcc.OptionError, match=cause):
        npcc.compare(np.eye(3), np.eye(3)[:2], **options)
    with pytest.raises(npcc.OptionError, match=cause):
        npcc.compare_sequences([np.eye(3)], [np.eye(3)[:2]], **options)
