"""How much memory a call needs beyond its inputs and outputs."""

import ctypes
import platform
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_leaves


def _status(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[0])


def extra_bytes(run: Callable[[], Any], device: torch.device) -> int | None:
    """On the CPU this is the growth of the process's peak resident size, and needs Linux with glibc."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before, result = torch.cuda.memory_allocated(), run()
        peak = torch.cuda.max_memory_allocated()
    elif platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)  # Or the call could hide its scratch in freed memory.
        try:
            Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        except OSError:
            return None
        before, result = _status("VmRSS"), run()
        peak = _status("VmHWM")
    else:
        return None
    return max(peak - before - sum(tensor.nbytes for tensor in tree_leaves(result)), 0)
