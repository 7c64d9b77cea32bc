"""What the emulated runtime, shim/cuda_runtime.cpp, tells the tests."""

import ctypes
from collections import Counter

from pointops import _C


def _call(name, result_type, *arguments):
    function = getattr(ctypes.CDLL(_C.__file__), f"emulation_{name}")
    function.restype = result_type
    return function(*arguments)


def launches():
    """How often each kernel that was compiled has been launched."""
    lines = (line.split(" ", 1) for line in _call("launches", ctypes.c_char_p).decode().splitlines())
    return Counter({name: int(count) for count, name in lines})


def work(run):
    """How many warp primitives and barriers `run()` goes through."""
    before = _call("meetings", ctypes.c_int64)
    run()
    return _call("meetings", ctypes.c_int64) - before


def current_device():
    return _call("current_device", ctypes.c_int)


def fail_next_launch(status):
    _call("fail_next_launch", None, status)
