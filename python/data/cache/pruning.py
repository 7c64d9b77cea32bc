"""Removing the chunks that no dataset needs any more, while nothing uses the cache.

Each split of a dataset leaves a claim: a file that names the chunks of its latest opening.
Whoever reads or builds chunks holds a shared lock, and pruning needs that lock alone.
"""

import os
import time
import weakref
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..._platform import lock
from .chunks import mapped

PRUNE_SECONDS = 24 * 3600  # how often to look for datasets that are gone


class Claim(NamedTuple):
    name: str  # the same for every opening of this split with these options
    dataset: str
    chunks: list[str]


class Lease:
    """Records the claims, prunes if it is due, and then keeps all chunks for as long as it lives."""

    def __init__(self, folder: Path, claims: Iterable[Claim]) -> None:
        (folder / "claims").mkdir(parents=True, exist_ok=True)
        lock_file, pruned = folder / "claims/.lock", folder / "claims/.pruned"
        with suppress(OSError):  # the cache is in use, or read-only
            for claim in claims:
                if _record(folder / "claims" / claim.name, claim):
                    pruned.unlink(missing_ok=True)
            if not pruned.exists() or time.time() - pruned.stat().st_mtime > PRUNE_SECONDS:
                with open(lock_file, "ab") as stream:
                    lock(stream.fileno(), alone=True)
                    pruned.touch()
                    _prune(folder)
        descriptor = os.open(lock_file, os.O_RDONLY | os.O_CREAT, 0o666)
        weakref.finalize(self, os.close, descriptor)
        with suppress(OSError):  # on a file system without locks, nobody prunes
            lock(descriptor, alone=False)


def _record(file: Path, claim: Claim) -> bool:
    """Whether it replaces another claim. One that is lost or torn costs no more than parsing again."""
    content = os.fsencode(f"{' '.join(claim.chunks)}\n{claim.dataset}")
    earlier = file.read_bytes() if file.exists() else None
    if content != earlier:
        file.write_bytes(content)
    return earlier not in (None, content)


def _prune(folder: Path) -> None:
    claimed: set[str] = set()
    for file in folder.glob("claims/[!.]*"):
        chunks, _, dataset = os.fsdecode(file.read_bytes()).partition("\n")
        if os.path.exists(dataset):
            claimed.update(chunks.split())
        else:
            file.unlink()
    mapped.cache_clear()  # a mapped file keeps its space, and on Windows cannot be removed
    for file in list(folder.glob("*.*")):
        if file.stem not in claimed:
            with suppress(PermissionError):  # another process still maps it
                file.unlink()
