"""An airborne survey of wooded hills."""

import numpy as np

from o3d_neuralpcc.cloud import Cloud, Lattice

# Metres and seconds.
FLYING_HEIGHT, SPEED, WIDEST_LEAN = 600.0, 50.0, 0.3
PULSE_SECONDS, PULSES_A_LINE = 14.3e-6, 700
CORNER = (512_000.0, 5_412_000.0, 300.0)
GROUND, TREE = 2, 5


def simulate_survey(seed: int = 0, pulses: int = 24_000) -> Cloud:
    """A zigzag scanner's returns in their order, in centimetres, with the fields that a LAS file has for them."""
    random = np.random.default_rng(seed)
    seconds = np.arange(pulses) * PULSE_SECONDS
    lean = WIDEST_LEAN * (2 * np.abs(np.arange(pulses) / PULSES_A_LINE % 2 - 1) - 1)
    wood = _waves(FLYING_HEIGHT * lean, SPEED * seconds, 0.2, random)
    counts = 1 + (wood > 0.5) * random.integers(0, 3, pulses)
    pulse = np.arange(pulses).repeat(counts)
    number = np.arange(len(pulse)) - (counts.cumsum() - counts)[pulse] + 1
    above = (counts[pulse] - number) * (6 + random.normal(0, 1.5, len(pulse)))
    height = 4 * _waves(FLYING_HEIGHT * lean, SPEED * seconds, 0.03, random)[pulse] + above
    height += random.normal(0, 0.02, len(pulse))
    across = (FLYING_HEIGHT - height) * lean[pulse]
    positions = np.column_stack(
        [0.8 * across + 0.6 * SPEED * seconds[pulse], 0.8 * SPEED * seconds[pulse] - 0.6 * across, height]
    )

    brightness = 120 - 25 * wood[pulse] + random.normal(0, 3, len(pulse))
    colors = brightness[:, None] * [0.9, 1.0, 0.7] + random.normal(0, 1, (len(pulse), 3))
    fields = {
        "intensity": (brightness / counts[pulse] + random.normal(0, 4, len(pulse))).clip(0).astype(np.uint16),
        "return_number": number.astype(np.uint8),
        "number_of_returns": counts[pulse].astype(np.uint8),
        "classification": np.where(number == counts[pulse], GROUND, TREE).astype(np.uint8),
        "gps_time": np.rint((300_000 + seconds[pulse]) * 1e6) / 1e6,
        "colors": colors.clip(0, 255).astype(np.uint16) * 256,
    }
    return Cloud(np.rint(positions * 100) * 0.01 + CORNER, fields, Lattice((0.01, 0.01, 0.01), CORNER))


def _waves(x: np.ndarray, y: np.ndarray, frequency: float, random: np.random.Generator) -> np.ndarray:
    along_x, along_y, phase = random.normal(0, np.c_[[frequency, frequency, 3]], (3, 4))[:, :, None]
    return np.sin(along_x * x + along_y * y + phase).sum(axis=0) / 2
