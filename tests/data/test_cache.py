import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pointops.data import DataConfig, open_clouds
from pointops.data.cache import chunks, pruning
from pointops.data.cache import store as cache

from tests.data.support import save

COUNT = 40


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("POINTOPS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "CHUNK_SOURCES", 2)
    monkeypatch.setattr(cache, "PARALLEL_SECONDS", np.inf)
    for i in range(COUNT):
        save(tmp_path / f"data/{i:02}.npy", np.eye(3) * i)
    return tmp_path / "data"


@pytest.fixture
def parsed(monkeypatch):
    """The names of the files that are parsed."""
    names, read = [], chunks.read_samples
    monkeypatch.setattr(
        chunks, "read_samples", lambda path, *others: names.append(path.name) or read(path, *others)
    )
    return names


def values(folder, **options):
    clouds = open_clouds([folder], "train", DataConfig(**options))
    return clouds.batch(np.arange(len(clouds))).points[:, 0, 0].tolist()


def test_only_what_changed_is_parsed_again(folder, parsed):
    assert values(folder) == values(folder, max_points=9) == list(range(COUNT))
    assert len(parsed) == len(os.listdir(folder)) == COUNT
    before = (folder / "07.npy").stat()
    save(folder / "07.npy", np.eye(3) * 70)
    if os.name != "nt":  # there, ctime is the time of creation, so nothing else shows the change
        os.utime(folder / "07.npy", ns=(before.st_atime_ns, before.st_mtime_ns))
    (folder / "00.npy").unlink()
    assert values(folder) == [70 if i == 7 else i for i in range(1, COUNT)]
    assert len(parsed) < 2 * COUNT - 5
    assert values(folder, xyz_columns=[2, 1, 3]) == [0] * (COUNT - 1)


def test_an_interrupted_build_goes_on_where_it_stopped(folder, parsed, monkeypatch):
    read = chunks.read_samples

    def interrupt(path, *others):
        if path.name == "35.npy":
            raise KeyboardInterrupt
        return read(path, *others)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(chunks, "read_samples", interrupt)
        values(folder)
    assert values(folder) == list(range(COUNT))
    assert parsed.count("00.npy") == 1


def test_a_fault_of_ours_is_neither_blamed_on_a_file_nor_cached(folder, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr("pointops.data.formats.reading.make_sample", None)
        values(folder, skip_bad=True)
    assert values(folder) == list(range(COUNT))


def test_concurrent_runs_share_the_work(folder, parsed):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(values, [folder] * 4)) == [list(range(COUNT))] * 4
    assert len(parsed) == COUNT


def test_workers_build_the_same_cache(folder, parsed, monkeypatch):
    monkeypatch.setattr(cache, "PARALLEL_SECONDS", 0)
    monkeypatch.setattr(cache, "MAX_WORKERS", 2)
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    assert values(folder) == list(range(COUNT)) and 0 < len(parsed) < COUNT


def test_a_damaged_cache_is_rebuilt(folder):
    for pattern in ("*.rows", "*.npz"):
        values(folder)
        os.truncate(next(cache.chunk_folder().glob(pattern)), 10)
        assert values(folder) == list(range(COUNT))


def stored():
    """Bytes of points in the cache."""
    return sum(file.stat().st_size for file in cache.chunk_folder().glob("*.rows"))


def test_chunks_of_changed_files_are_removed_but_never_under_a_reader(folder):
    values(folder)
    size, reader = stored(), open_clouds([folder], "train")
    chunks.mapped.cache_clear()  # a mapping would outlive its file
    save(folder / "07.npy", np.eye(3) * 70)
    assert values(folder)[7] == 70 and stored() > size
    assert reader.batch(np.arange(COUNT)).points[:, 0, 0].tolist() == list(range(COUNT))
    del reader
    assert values(folder)[7] == 70 and stored() == size


def test_pruning_spares_other_splits_options_and_datasets(folder, parsed):
    for split in ("train", "test"):
        save(folder.parent / f"other/{split}/a.npy", np.eye(3))
        open_clouds([folder.parent / "other"], split)
    values(folder, xyz_columns=[2, 1, 3])
    for value in (1, 2):
        values(save(folder.parent / "changing.npy", np.eye(3) * value))
    parsed.clear()
    values(folder, xyz_columns=[2, 1, 3])
    open_clouds([folder.parent / "other"], "all")
    assert not parsed


def test_chunks_of_a_deleted_dataset_are_removed(folder, monkeypatch):
    values(other := save(folder.parent / "other.npy", np.eye(3)))
    size = stored()
    values(folder)
    shutil.rmtree(folder)
    monkeypatch.setattr(pruning, "PRUNE_SECONDS", -1)
    assert values(other) == [1] and stored() == size


def test_an_unusable_cache_folder_names_the_variable(folder, monkeypatch):
    monkeypatch.setenv("POINTOPS_CACHE", str(folder / "00.npy" / "cache"))
    with pytest.raises(OSError, match="POINTOPS_CACHE"):
        values(folder)
