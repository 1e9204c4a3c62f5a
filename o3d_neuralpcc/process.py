"""Tells whether this process is a fork, in which a library's thread pool may have lost its threads."""

import os
import sys

_IMPORTING_PROCESS = os.getpid()


def is_forked() -> bool:
    """Any child of `multiprocessing` counts, since it may have imported this package only after its fork."""
    multiprocessing = sys.modules.get("multiprocessing")
    return os.getpid() != _IMPORTING_PROCESS or bool(multiprocessing and multiprocessing.parent_process())
