"""Two real processes on the loopback interface."""

import json
import os
import socket
import subprocess
import sys

import pytest
import torch
from pointops.training import embed, evaluate
from torch.testing import assert_close

from tests.training.recipes import KINDS
from tests.training.support import changed, weights


def loopback():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    return os.environ | {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "OMP_NUM_THREADS": "1",
    }


@pytest.fixture(scope="module")
def folder(shapes, encoder, tmp_path_factory, pytestconfig):
    folder, env = tmp_path_factory.mktemp("ddp"), loopback()
    torchrun = ["torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = [*torchrun, f"--master-port={env['MASTER_PORT']}", "-m", "tests.training.two_processes"]
    command = [sys.executable, "-m", *command, shapes, encoder, folder]
    subprocess.run(command, cwd=pytestconfig.rootpath, env=env, check=True, timeout=600)
    return folder


@pytest.fixture(scope="module")
def ranks(folder):
    return [torch.load(folder / f"rank{rank}.pt") for rank in (0, 1)]


@pytest.mark.parametrize("kind", KINDS)
def test_ranks_end_with_equal_weights_and_queues(folder, ranks, kind):
    assert not changed(ranks[0][kind], ranks[1][kind])
    assert not changed(ranks[1][kind], weights(folder / kind))
    assert ("queue" in ranks[1][kind]) == (kind in ("moco", "hybrid"))


@pytest.mark.parametrize("kind", KINDS)
def test_a_signal_to_one_rank_stops_both_and_resuming_is_exact(folder, kind):
    assert not changed(weights(folder / kind), weights(folder / f"{kind}-resumed"))


def test_ranks_share_a_batch_and_train_the_unfrozen_backbone(encoder, ranks):
    assert len(torch.cat([rank["batch"] for rank in ranks]).unique(dim=0)) == 16
    assert "encoder.backbone.embedding.out.weight" in changed(weights(encoder), ranks[1]["unfreezing"])


def test_inference_counts_each_sample_once(shapes, encoder, folder, ranks):
    for rank in ranks:
        assert rank["scores"] == evaluate(folder / "unfreezing", shapes, votes=2)
        assert rank["video scores"] == evaluate(folder / "video", shapes.with_name("motions"))
        assert rank["scene scores"] == evaluate(folder / "scenes", shapes.with_name("scenes"))
        assert_close(rank["features"], torch.from_numpy(embed(encoder, shapes)["features"]))


def test_two_slurm_nodes_give_one_answer(shapes, classifier):
    job = {
        "NTASKS": 2,
        "STEP_NUM_TASKS": 2,
        "NTASKS_PER_NODE": 1,
        "NNODES": 2,
        "LOCALID": 0,
        "JOB_NAME": "job",
    }
    command = [
        sys.executable,
        "-m",
        "pointops.cli",
        "evaluate",
        classifier,
        shapes,
        "--json",
        "--accelerator=cpu",
    ]
    env, nodes = loopback(), []
    for node in (0, 1):
        slurm = {
            f"SLURM_{name}": str(value) for name, value in (job | {"PROCID": node, "NODEID": node}).items()
        }
        nodes.append(subprocess.Popen(command, env=env | slurm, stdout=subprocess.PIPE))
    try:
        first, second = (node.communicate(timeout=300)[0] for node in nodes)
    finally:
        for node in nodes:
            node.kill()
    assert json.loads(first) == evaluate(classifier, shapes) and second == b""
