"""The parts of `softmax-nerf`, each against a plain reference."""

import numpy as np
import pytest
from scipy.cluster.vq import kmeans2
from scipy.spatial import cKDTree

from neuralpcc_nerf import fourier, symbols
from neuralpcc_nerf.neighbours import nearest_nodes, nearest_points
from neuralpcc_nerf.reference import Reference
from neuralpcc_nerf.space import EXTENT_BITS, Space
from neuralpcc_nerf.table import fit_table, table_error
from neuralpcc_nerf.tree import COUNT, build_tree
from neuralpcc_nerf.weights import Matrix, pack_matrices, unpack_matrices
from o3d_neuralpcc.coding.threads import Workers
from o3d_neuralpcc.simulate import simulate_surface


@pytest.fixture(scope="module")
def surface():
    return simulate_surface(size=64)


@pytest.fixture(scope="module")
def cells(surface):
    return Space.around(surface.positions).cells(surface.positions)


def test_no_entry_of_a_table_from_libm_is_near_a_tie():
    for table in (*symbols.UNROUNDED_TABLES, fourier.UNROUNDED_SINES):
        assert np.abs(table % 1 - 0.5).min() > 1e-6


def test_each_node_holds_its_points_centroid_and_mean(cells):
    tree = build_tree(cells, Workers())
    ordered = cells[tree.rows]
    assert sorted(tree.rows) == list(range(len(cells)))
    for node in range(0, len(tree.records), 97):
        points = ordered[slice(*tree.spans[node])]
        assert tree.records[node, COUNT] == len(points)
        assert tree.records[node, :3] == pytest.approx(points.mean(axis=0, dtype=np.float64), abs=0.1)
    assert tree.means(ordered) == pytest.approx(tree.records[:, :3], abs=0.5)


def test_nearly_every_leaf_finds_its_nearest_point(cells):
    tree = build_tree(cells, Workers())
    found = tree.points[nearest_points(tree, nearest_nodes(tree, Workers()), Workers())[:, 0], :3]
    true_distances = cKDTree(cells).query(cells[tree.rows], 2)[0][:, 1]
    assert np.mean(np.linalg.norm(found - cells[tree.rows], axis=1) <= 1.001 * true_distances) > 0.98


def test_a_reference_gives_its_own_points_their_colours(surface, cells):
    colours = surface.attributes["colors"].astype(np.float32)
    tree = build_tree(cells, Workers())
    reference = Reference.of(tree, nearest_nodes(tree, Workers()), colours[tree.rows], Workers())
    found = reference.colours_at(cells, Workers())
    assert np.abs(found - colours).mean() < 0.5


def test_fourier_features_are_sines_of_gaussian_frequencies(cells):
    matrix = fourier.frequency_matrix(200, 10, seed=3)
    assert (matrix / 2 ** (32 - EXTENT_BITS)).std() == pytest.approx(10, rel=0.1)
    angles = 2 * np.pi * (cells[:50].astype(np.float64) @ matrix.T) / 2**32
    expected = np.stack([np.cos(angles), np.sin(angles)], axis=2).reshape(50, -1)
    assert fourier.fourier_features(cells[:50], matrix) / 256 == pytest.approx(expected, abs=0.01)


def test_the_table_is_as_good_as_scipys(surface):
    colours = surface.attributes["colors"].astype(np.float32)
    theirs = np.rint(kmeans2(colours, 32, 50, minit="++", seed=0)[0]).astype(np.uint8)
    assert table_error(colours, fit_table(colours, 32)) < 1.03 * table_error(colours, theirs)
    few = colours[:3].repeat(9, axis=0)
    assert table_error(few, fit_table(few, 16)) == 0


def test_pruned_weights_cost_few_bytes(random):
    dense = random.integers(-7, 8, (40, 32))
    matrices = [Matrix(dense * (np.arange(40) % 4 == 0)[:, None], 9), Matrix(np.zeros((33, 16), np.int64), 4)]
    data = pack_matrices(matrices)
    assert len(data) < len(pack_matrices([Matrix(dense)])) / 2.5
    for found, expected in zip(unpack_matrices(data, [(40, 32), (33, 16)]), matrices, strict=True):
        assert np.array_equal(found.values, expected.values)
