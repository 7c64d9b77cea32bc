"""Loads the native module and lends it torch's threads, streams and memory."""

import importlib
import os
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ._platform import after_fork, openmp_function

_C: Any = importlib.import_module("pointops._C")
VERSION: str = _C.version
MAX_CLOUD_SIZE: int = _C.max_cloud_size


class _Threads:
    """Torch's OpenMP pool, which the CPU kernels borrow."""

    def __init__(self) -> None:
        entries = openmp_function("GOMP_parallel"), openmp_function("__kmpc_fork_call")
        _C.use_openmp(*entries)
        self.borrowed = any(entries)
        self.notice = "" if self.borrowed else "this torch has no OpenMP runtime for them to borrow"

    def give_up(self) -> None:
        """A forked child inherits the pool without its threads, and would wait for them for ever."""
        _C.use_openmp(0, 0)
        self.borrowed, self.notice = False, "this process was forked, and a spawned one would have them all"

    def warn_once(self, threads: int) -> None:
        reason, self.notice = self.notice, ""
        warnings.warn(
            f"pointops' kernels use one thread of {threads}: {reason}", RuntimeWarning, stacklevel=2
        )


_threads = _Threads()
after_fork(_threads.give_up)
if os.environ.get("POINTOPS_ISA"):
    _C.set_isa(os.environ["POINTOPS_ISA"])

Launch = Callable[..., None]


def build_info() -> dict[str, Any]:
    """Whether CUDA was built, the CPU instruction set in use, whether kernels are threaded, the version."""
    return {"cuda": _C.cuda, "isa": _C.isa(), "openmp": _threads.borrowed, "version": VERSION}


def launch(kernel: str, like: Tensor, /, **fields: Any) -> None:
    """Runs a kernel where ``like`` lives and in its type. ``fields`` are named in csrc/common/backend.h."""
    device = like.get_device()
    # Private, as in torch's own compiled code: current_stream() builds a Stream on every call. Not timed.
    stream = 0 if device < 0 else torch._C._cuda_getCurrentRawStream(device)
    wide = like.dtype is torch.float64
    deterministic = torch.are_deterministic_algorithms_enabled()
    threads = torch.get_num_threads()
    if _threads.notice and threads > 1 and device < 0:
        _threads.warn_once(threads)
    getattr(_C, kernel)(fields, wide, device, threads, stream, deterministic)


class Workspace:
    """Scratch memory and sorting for one kernel call. The native module makes one when it needs it."""

    def __init__(self, device: int) -> None:
        self.device = torch.device("cpu") if device < 0 else torch.device("cuda", device)
        self.blocks: dict[int, Tensor] = {}

    def allocate(self, size: int) -> Tensor:
        return self._keep(torch.empty(max(size, 8), dtype=torch.uint8, device=self.device))

    def sort(self, address: int, size: int) -> dict[str, Tensor]:
        keys, order = self.blocks[address][: size * 8].view(torch.int64).sort(stable=True)
        return {"keys": self._keep(keys), "order": self._keep(order)}

    def _keep(self, block: Tensor) -> Tensor:
        self.blocks[block.data_ptr()] = block
        return block
