import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import yaml
from pointops.cli import COMMANDS, main
from pointops.training import evaluate

import pointops
from tests.training.support import MICRO, changed, contents, weights


@pytest.fixture
def call(shapes, encoder, classifier, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "micro.yaml").write_text(yaml.safe_dump(MICRO))
    (tmp_path / "typo.yaml").write_text("model: {widht: 3}")
    (tmp_path / "broken.yaml").write_text("a: [")
    np.save(tmp_path / "cloud.npy", np.random.default_rng(0).normal(size=(100, 3)))
    for name in ("config.yaml", "model.safetensors", "state.pt", "samples.npz"):
        (shutil.copytree(classifier, tmp_path / f"bad-{name}") / name).write_text("damaged")
    (shutil.copytree(classifier, tmp_path / "future") / "config.yaml").write_text("format: 99")
    paths = {"DATA": shapes, "ENCODER": encoder, "CLASSIFIER": classifier}

    def call(line):
        capsys.readouterr()
        status = main([str(paths.get(word, word)) for word in line.split()])
        return status, *capsys.readouterr()

    return call


def test_the_commands_do_what_their_functions_do(call, shapes, classifier, tmp_path):
    assert call("pretrain DATA --method mae --out 007 --config micro.yaml --time_limit 0")[0] == 0
    assert call("resume 007 --time_limit 100")[0] == 0
    status, out, err = call(
        "finetune DATA --encoder 007 --out 1e3 --epochs 2 --batch_size 16 --precision fp32"
    )
    assert (status, out) == (0, "") and "clouds/s" in err and "left" in err
    assert not changed(weights(tmp_path / "1e3"), weights(classifier))

    assert json.loads(call("evaluate 1e3 DATA --votes 2 --json")[1]) == evaluate(classifier, shapes, votes=2)
    assert "on 40 samples" in call("evaluate 1e3 DATA")[1]
    assert "trained on 48" in call("evaluate 1e3 DATA --split all")[2]
    (prediction,) = json.loads(call("predict 1e3 cloud.npy --json")[1])
    assert call("predict 1e3 cloud.npy")[1].split()[:2] == ["cloud.npy", prediction["label"]]
    assert call("embed 007 DATA --out features.npz")[0] == 0
    assert np.load("features.npz")["features"].shape == (88, 32)


FAILURES = {
    "pretrain nowhere --out new": "nowhere: no such file",
    "pretrain DATA --out new --config nowhere.yaml": "nowhere.yaml",
    "finetune DATA --out new --encoder nowhere": "nowhere is not a run",
    "predict CLASSIFIER cloud.npy nowhere.npy --json": "nowhere.npy: no such file",
    "import nowhere.pth --preset shapenet --out new": "nowhere.pth",
    "import micro.yaml --preset shapenet --out new": "micro.yaml is damaged",
    "pretrian DATA": "no command 'pretrian'",
    "pretrain DATA": "required",
    "pretrain DATA --out new --epoch 3": "did you mean --epochs?",
    "pretrain DATA --out new --ratio 0.5": "did you mean --mask.ratio?",
    "embed ENCODER DATA --out f.csv": "must end in .npz",
    "pretrain DATA --out new --epochs many": "many",
    "pretrain DATA --out new --epochs 0": "epochs must be at least 1",
    "pretrain DATA --out new --lr .nan": "lr must be",
    "pretrain DATA --out new --augment.scale .inf": "scale",
    "pretrain DATA --out new --method mea": "mea",
    "pretrain DATA --out new --preset tinny": "no preset 'tinny'",
    "pretrain DATA --out new --config typo.yaml": "widht",
    "pretrain DATA --out new --config broken.yaml": "not valid YAML",
    "pretrain DATA --out new --model.width 6000": "2,000,000,000 parameters",
    "pretrain DATA --out new --model.heads 5": "multiple of model.heads",
    "pretrain DATA --out new --config micro.yaml --model.num_patches 65": "must not exceed",
    "pretrain DATA --out new --config micro.yaml --mask.ratio 1": "mask.ratio",
    "pretrain DATA --out new --config micro.yaml --precision fp16": "needs a GPU",
    "pretrain cloud.npy --out new": "at least 2 clouds",
    "finetune cloud.npy --out new": "no labels",
    "finetune DATA --out new --control true": "needs --encoder",
    "finetune DATA --out new --epochs 5 --unfreeze_epoch 6": "unfreeze_epoch",
    "finetune DATA --out new --encoder ENCODER --preset modelnet40": "model.width 16, not 384",
    "finetune DATA --out new --encoder ENCODER --model.depth 3": "model.depth 2, not 3",
    "pretrain DATA --out new --encoder ENCODER --decoder.depth 1": "does not fit",
    "pretrain DATA --out future": "already exists",
    "finetune DATA --out .": "already exists",
    "demo --out future": "already exists",
    "embed ENCODER DATA --out cloud.npy": "already exists",
    "evaluate ENCODER DATA": "no classifier",
    "evaluate CLASSIFIER DATA --votes 0": "votes",
    "evaluate future DATA": "newer pointops",
    "evaluate bad-config.yaml DATA": "damaged",
    "evaluate bad-model.safetensors DATA": "damaged",
    "evaluate bad-samples.npz DATA": "damaged",
    "resume bad-state.pt": "damaged",
}


@pytest.mark.parametrize("line", FAILURES)
def test_a_failure_is_one_line_and_touches_nothing(call, tmp_path, line):
    before = contents(tmp_path)
    status, out, err = call(line)
    assert status != 0 and out == ""
    assert err.count("\n") == 1 and FAILURES[line] in err and len(err) < 400
    assert contents(tmp_path) == before and not (tmp_path / "new").exists()


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(command, capsys):
    assert main([command, "--help"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith(f"usage: pointops {command}") and f"  pointops {command}" in "\n".join(lines)
    assert len(lines) <= 60 and max(map(len, lines)) <= 80
    assert main([command, "--help-all"]) == 0
    whole = capsys.readouterr().out
    assert len(whole.splitlines()) >= len(lines) - 2 and not re.search(r"None|Literal|list\[| -\n", whole)


def test_the_version(capsys):
    assert main(["--version"]) == 0 and capsys.readouterr().out == f"pointops {pointops.__version__}\n"


def test_options_may_have_dashes_and_switches_stand_alone(call, tmp_path):
    assert (
        call("finetune --linear DATA --encoder ENCODER --batch-size 8 --decay-all false --out probe")[0] == 0
    )
    stored = yaml.safe_load((tmp_path / "probe/config.yaml").read_text())
    assert (stored["task"], stored["options"]["batch_size"], stored["options"]["decay_all"]) == (
        "linear",
        8,
        False,
    )


def test_without_the_extra_help_works_and_a_command_says_how_to_install_it():
    script = (
        "import sys; sys.modules.update(jsonargparse=None, h5py=None);"
        "from pointops.cli import main; main(['--help']); sys.exit(main(['demo']))"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 1 and "finetune" in result.stdout
    assert result.stderr.count("\n") == 1 and "pip install '.[models]'" in result.stderr


def test_commands_that_train_nothing_load_no_slow_library(shapes, classifier, tmp_path):
    lines = [
        ["inspect", shapes],
        ["evaluate", classifier, shapes, "--votes", 2],
        ["predict", classifier, shapes / "shapes_test.h5"],
        ["embed", classifier, shapes, "--out", tmp_path / "features.npz"],
    ]
    script = f"""
import gc, sys, _pointops_launcher
for sys.argv[1:] in {[list(map(str, line)) for line in lines]}:
    assert _pointops_launcher.main() == 0 and gc.isenabled()
print({{"torch._dynamo", "tensorboard", "matplotlib", "sklearn"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("\nset()\n")


@pytest.mark.parametrize(
    ("line", "buffering"), [("--help", 1), ("--help", -1), ("embed --help", 2**16), ("inspect .", 1)]
)
def test_a_reader_that_has_left_ends_a_command_quietly(shapes, monkeypatch, capsys, line, buffering):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w", buffering) as pipe, monkeypatch.context() as patch:
        patch.chdir(shapes)
        patch.setattr(sys, "stdout", pipe)
        assert main(line.split()) == 141
    assert capsys.readouterr().err == ""


def test_inspect_and_explain(shapes, classifier, encoder, tmp_path, capsys):
    (tmp_path / "a.xyz").write_text("0 0 1\n1 0 0\nnan 0 0\n")
    (tmp_path / "b.ply").write_text("")
    assert main(["inspect", str(tmp_path), "--json"]) == 0
    good, bad = json.loads(capsys.readouterr().out)["files"]
    assert (good["points"], good["problem"]) == (2, None) and bad["problem"]
    page = tmp_path / "page.html"
    assert (
        main(["explain", *map(str, (classifier, shapes, "--out", page, "--limit", 16, "--compare", encoder))])
        == 0
    )
    assert "CKA" in page.read_text()
