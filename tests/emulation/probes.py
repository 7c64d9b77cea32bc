"""What the emulated runtime, shim/cuda_runtime.cpp, tells the tests."""

import ctypes
from collections import Counter

from pointops import _C


def _call(name, result_type, *arguments):
    function = getattr(ctypes.CDLL(_C.__file__), f"emulation_{name}")
    function.restype = result_type
    return function(*arguments)


TALLIES = ("launches", "busy", "chain", "barriers")


def tally(field):
    """One field of shim/cuda_runtime.h's Tally, for each kernel that was compiled."""
    lines = _call("tallies", ctypes.c_char_p).decode().splitlines()
    rows = (line.split(" ", len(TALLIES)) for line in lines)
    return Counter({row[-1]: int(row[TALLIES.index(field)]) for row in rows})


def launches():
    """How often each kernel that was compiled has been launched."""
    return tally("launches")


def distances():
    """How many distances in three dimensions, to a point or a box, threads have computed so far."""
    return _call("squares", ctypes.c_int64) // 3


def work(run):
    """How many warp primitives and barriers `run()` goes through."""
    before = _call("meetings", ctypes.c_int64)
    run()
    return _call("meetings", ctypes.c_int64) - before


def current_device():
    return _call("current_device", ctypes.c_int)


def fail_next_launch(status):
    _call("fail_next_launch", None, status)
