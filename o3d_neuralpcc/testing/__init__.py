"""The tests that every plugin must pass, for pytest. Subclass one, and give the `name` that your plugin registers.

class TestDraco(GeometryCodecContract):
    name = "draco"
"""

import pytest

pytest.register_assert_rewrite(
    *(f"{__name__}.{module}" for module in ("assertions", "attributes", "common", "entropy", "formats", "geometry"))
)

from o3d_neuralpcc.testing.assertions import assert_identical, assert_within  # noqa: E402
from o3d_neuralpcc.testing.attributes import AttributeCodecContract  # noqa: E402
from o3d_neuralpcc.testing.entropy import EntropyCoderContract  # noqa: E402
from o3d_neuralpcc.testing.formats import FormatContract  # noqa: E402
from o3d_neuralpcc.testing.geometry import GeometryCodecContract  # noqa: E402

__all__ = [
    "AttributeCodecContract",
    "EntropyCoderContract",
    "FormatContract",
    "GeometryCodecContract",
    "assert_identical",
    "assert_within",
]
