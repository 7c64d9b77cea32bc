"""Loads the native module and lends it torch's threads, streams and memory."""

import ctypes
import importlib
import os
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_C: Any = importlib.import_module("pointops._C")
VERSION: str = _C.version
MAX_CLOUD_SIZE: int = _C.max_cloud_size

# Looking the symbol up through torch's own library finds the OpenMP runtime that torch uses, if any.
# No public name gives that library's path.
_gomp_parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
_C.use_openmp(ctypes.cast(_gomp_parallel, ctypes.c_void_p).value if _gomp_parallel else 0)
if os.environ.get("POINTOPS_ISA"):
    _C.set_isa(os.environ["POINTOPS_ISA"])

Launch = Callable[..., None]


def build_info() -> dict[str, Any]:
    """Whether CUDA was built, the CPU instruction set in use, whether kernels are threaded, the version."""
    return {"cuda": _C.cuda, "isa": _C.isa(), "openmp": _gomp_parallel is not None, "version": VERSION}


def launch(kernel: str, like: Tensor, /, **fields: Any) -> None:
    """Runs a kernel where ``like`` lives and in its type. ``fields`` are named in csrc/common/backend.h."""
    device = like.get_device()
    # Private, as in torch's own compiled code: current_stream() builds a Stream on every call. Not timed.
    stream = 0 if device < 0 else torch._C._cuda_getCurrentRawStream(device)
    wide = like.dtype is torch.float64
    deterministic = torch.are_deterministic_algorithms_enabled()
    getattr(_C, kernel)(fields, wide, device, torch.get_num_threads(), stream, deterministic)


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
