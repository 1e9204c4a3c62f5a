"""The thread pool, and calls from several threads and forks."""

import gc
import multiprocessing
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import o3d_neuralpcc as npcc
from o3d_neuralpcc.coding.threads import Workers
from o3d_neuralpcc.simulate import simulate_scan

SCAN = simulate_scan(lasers=16, firings=400)


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_nested_calls_keep_their_order_and_the_limit(threads):
    workers, running, counts = Workers(threads), set(), []

    def work(item):
        running.add(threading.get_ident())
        time.sleep(0.002)
        counts.append(len(running))
        running.remove(threading.get_ident())
        return item

    assert workers.map(lambda size: workers.map(work, range(size)), range(9)) == [list(range(n)) for n in range(9)]
    assert max(counts) <= threads


def test_items_run_side_by_side():
    meeting = threading.Barrier(4, timeout=60)
    assert sorted(Workers(4).map(lambda _: meeting.wait(), range(4))) == [0, 1, 2, 3]


def test_a_failure_on_any_thread_reaches_the_caller():
    for failing in range(6):
        with pytest.raises(ZeroDivisionError):
            Workers(3).map(lambda item: time.sleep(0.002) or 1 / item, range(-failing, 6 - failing))


def test_a_call_leaves_no_cycle_that_would_keep_its_arrays_alive():
    data = np.arange(10)
    alive = weakref.ref(data)
    gc.disable()
    try:
        assert Workers(1).map(data.take, range(3)) == [0, 1, 2]
        del data
        assert alive() is None
    finally:
        gc.enable()


def test_calls_from_several_threads_give_the_same_bytes():
    with ThreadPoolExecutor(4) as callers:
        assert set(callers.map(npcc.encode, [SCAN] * 8)) == {npcc.encode(SCAN)}


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_encode():
    expected = npcc.encode(SCAN, threads=2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(npcc.encode, [SCAN], {"threads": 2}).get(timeout=300) == expected


def test_a_thread_that_outlives_the_main_one_can_save(tmp_path):
    script = """
import sys, threading, o3d_neuralpcc as npcc
def save():
    threading.main_thread().join()
    npcc.write(sys.argv[2], npcc.read(sys.argv[1]), threads=2)
npcc.encode(npcc.read(sys.argv[1]), threads=2)
threading.Thread(target=save).start()
"""
    npcc.write(tmp_path / "scan.bin", SCAN)
    subprocess.run([sys.executable, "-c", script, tmp_path / "scan.bin", tmp_path / "scan.reno"], check=True)
    assert npcc.read(tmp_path / "scan.reno").positions.tobytes() == SCAN.positions.tobytes()


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_an_open_cloud_is_read_without_the_position_that_forks_share(tmp_path):
    npcc.write(tmp_path / "scan.reno", SCAN)
    with (tmp_path / "scan.reno").open("rb", buffering=16) as file, npcc.open_sequence(file) as sequence:
        position = file.raw.tell()
        assert len(sequence[0]) == len(SCAN)
        assert file.raw.tell() == position
