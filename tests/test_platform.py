"""What each operating system does in its own way."""

import os
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_all_start_methods, get_context

import pytest
import torch

import pointops
from pointops import _native, _platform


def test_a_lock_is_held_alone_only_once_all_readers_have_gone(tmp_path):
    with open(tmp_path / "lock", "ab") as writer:
        with open(tmp_path / "lock", "rb") as first, open(tmp_path / "lock", "rb") as second:
            _platform.lock(first.fileno(), alone=False)
            _platform.lock(second.fileno(), alone=False)
            first.close()
            with pytest.raises(OSError):
                _platform.lock(writer.fileno(), alone=True)
        _platform.lock(writer.fileno(), alone=True)


def test_a_file_is_replaced_though_a_reader_has_it_open_for_a_moment(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    old.write_text("old")
    new.write_text("new")
    with open(old) as reader:
        threading.Timer(0.2, reader.close).start()
        _platform.rename(new, old)
    assert old.read_text() == "new" and not new.exists()


def test_the_hosts_memory_is_in_bytes():
    assert 2**28 < _platform.host_memory() < 2**46


def test_redirected_output_spells_any_name():
    script = "from pointops._platform import *; print_any_character(); print('\\u70b9\\u4e91')"
    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"LC_ALL": "C.UTF-8"})
    assert printed.decode().strip() == "点云"


def notices_of_two_calls(threads):
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            pointops.fps(torch.eye(3), 2)
    torch.set_num_threads(before)
    return [str(warning.message) for warning in caught]


def test_torchs_threads_are_borrowed_without_a_word():
    assert pointops.build_info()["openmp"] and notices_of_two_calls(2) == []


def test_kernels_without_openmp_say_so_once_if_more_threads_were_wanted(monkeypatch):
    monkeypatch.setattr(_native, "openmp_function", lambda name: 0)
    monkeypatch.setattr(_native._C, "use_openmp", lambda *entries: None)
    monkeypatch.setattr(_native, "_threads", _native._Threads())
    assert not pointops.build_info()["openmp"] and notices_of_two_calls(1) == []
    (notice,) = notices_of_two_calls(2)
    assert "one thread of 2" in notice and "no OpenMP" in notice


@pytest.mark.skipif("fork" not in get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.. may lead to deadlocks")
def test_kernels_in_a_forked_process_say_so_once():
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        (notice,) = pool.submit(notices_of_two_calls, 2).result(60)
    assert "one thread of 2" in notice and "forked" in notice
