from o3d_neuralpcc.testing import GeometryCodecContract


class TestDraco(GeometryCodecContract):
    name = "draco"
    may_decline = True  # clouds that are too wide for float32
