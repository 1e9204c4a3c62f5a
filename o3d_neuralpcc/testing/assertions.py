"""The two promises: the same bits, or positions within a bound."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from o3d_neuralpcc.cloud import Cloud


def assert_identical(found: Any, expected: Cloud | np.ndarray) -> None:
    """Arrays, or all fields of clouds, have the same dtype, shape and bits."""
    if isinstance(expected, Cloud):
        assert list(found.attributes) == list(expected.attributes)
        assert_identical(found.positions, expected.positions)
        for name, values in expected.attributes.items():
            assert_identical(found.attributes[name], values)
    else:
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        assert found.tobytes() == expected.tobytes()


def assert_within(restored: np.ndarray, source: np.ndarray, precision: ArrayLike) -> None:
    """No position has moved by more than half a cell's diagonal, and those that are not finite are as they were."""
    assert restored.dtype == source.dtype
    with np.errstate(invalid="ignore"):
        finite = np.isfinite(source).all(axis=1)
    assert_identical(restored[~finite], source[~finite])
    moves = restored[finite].astype(np.longdouble) - source[finite].astype(np.longdouble)
    assert (np.sqrt((moves**2).sum(axis=1)) <= np.linalg.norm(np.broadcast_to(precision, 3)) / 2 * (1 + 1e-15)).all()
