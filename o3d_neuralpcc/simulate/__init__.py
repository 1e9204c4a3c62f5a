"""Made-up clouds for demos and tests: spinning LiDARs in a street, an airborne survey, and a coloured surface."""

from o3d_neuralpcc.simulate.scan import simulate_scan
from o3d_neuralpcc.simulate.sensor import Sensor, random_sensor
from o3d_neuralpcc.simulate.surface import simulate_surface
from o3d_neuralpcc.simulate.survey import simulate_survey
from o3d_neuralpcc.simulate.sweep import Truth, simulate_sweep, sweep_with_truth

__all__ = [
    "Sensor",
    "Truth",
    "random_sensor",
    "simulate_scan",
    "simulate_surface",
    "simulate_survey",
    "simulate_sweep",
    "sweep_with_truth",
]
