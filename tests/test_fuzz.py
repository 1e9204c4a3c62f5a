"""A short run of the fuzzer. `python tests/fuzz.py` runs it for longer."""

import sys

import pytest

import o3d_neuralpcc as npcc
from fuzz import CLOUD, ERROR, fuzz
from fuzz_files import write_files
from o3d_neuralpcc.registry import installed

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the fuzzer caps and measures memory as Linux does")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write_files(folder := tmp_path_factory.mktemp("fuzz") / "files")
    return folder


@pytest.mark.parametrize(("is_container", "cases"), [(True, 25), (False, 100)], ids=["reno", "other formats"])
def test_a_forged_file_gives_a_cloud_or_an_error(folder, is_container, cases):
    paths = [path for path in sorted(folder.iterdir()) if (path.suffix == ".reno") == is_container]
    outcomes, faults = fuzz(paths, range(cases))
    assert not faults, "\n\n".join(faults)
    assert set(outcomes) == {(path.name, outcome) for path in paths for outcome in (CLOUD, ERROR)}


def test_every_codec_of_ours_is_fuzzed(folder):
    pytest.importorskip("torch")
    streams = [stream for path in folder.glob("*.reno") for stream in npcc.info(path).streams if stream.codec]
    fuzzed = {(stream.fields == ("positions",), stream.codec.name) for stream in streams}
    tables = {True: installed().geometry_codecs, False: installed().attribute_codecs}
    assert fuzzed == {(is_geometry, codec.name) for is_geometry, table in tables.items() for codec in table.all()}


def test_the_fuzzer_reports_a_fault_and_goes_on(folder):
    outcomes, faults = fuzz([folder / "absent.ply", folder / "a.npy"], range(1))
    assert outcomes.total() == 1
    assert len(faults) == 1 and "absent.ply, case 0" in faults[0]
