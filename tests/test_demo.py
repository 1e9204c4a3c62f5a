import subprocess
import sys
from pathlib import Path

import o3d_neuralpcc as npcc
from o3d_neuralpcc.simulate import simulate_scan

DEMO = Path(__file__).parents[1] / "examples" / "demo.py"


def run_demo(*arguments):
    return subprocess.run([sys.executable, DEMO, *arguments], capture_output=True, text=True)


def test_the_demo_reports_on_a_file(tmp_path):
    npcc.write(tmp_path / "scan.bin", simulate_scan(lasers=8, firings=200))
    result = run_demo(tmp_path / "scan.bin")
    assert result.returncode == 0, result.stderr
    errors = [float(line.split()[-1]) for line in result.stdout.splitlines() if " ms " in line]
    assert errors[0] == 0
    assert 0 < errors[1] == errors[2] <= 0.008 * 3**0.5 + 1e-5  # printed to four digits


def test_the_demo_names_a_missing_file(tmp_path):
    result = run_demo(tmp_path / "missing.bin")
    assert result.returncode == 1
    assert "missing.bin" in result.stderr
    assert "Traceback" not in result.stderr
