import copy

import pytest
import torch
from pointops.training.config import FinetuneConfig, PretrainConfig
from pointops.training.engine import Engine
from pointops.training.presets import PRESETS, parse, presets_for, resolve
from pointops.training.step import Stepper, learning_rate
from torch.testing import assert_close

from tests.models.support import make
from tests.training.support import MICRO


def stepper_for(task, **options):
    config = parse(FinetuneConfig, MICRO, options)
    stepper = Stepper(task, config, Engine(config))
    stepper.begin_epoch()
    return stepper


def test_the_schedule_rises_linearly_and_falls_by_a_cosine():
    rates = [learning_rate(step, 300, PretrainConfig()) for step in (0, 5, 10, 155, 300)]
    assert rates == pytest.approx([1e-6, 5.005e-4, 1e-3, 5.005e-4, 1e-6])


@pytest.mark.parametrize("accumulate", [1, 4])
def test_steps_are_those_of_adamw_on_the_whole_batch(accumulate):
    task, raw, labels = make("classifier"), torch.randn(8, 64, 3), torch.arange(8) % 5
    plain = copy.deepcopy(task).eval()
    stepper = stepper_for(task, accumulate=accumulate, clip=0.5, augment={"scale": 1, "shift": 0})
    task.eval()  # batch statistics and dropout would differ between the two
    optimizer = torch.optim.AdamW(plain.parameters(), lr=1e-3, weight_decay=0.05)
    for _ in range(2):
        loss = plain.loss([plain.encoder.preprocess(raw)], labels)["loss"]
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(plain.parameters(), 0.5)
        optimizer.step()
        assert_close(stepper.step(raw, labels, 1e-3)["loss"], loss)
    assert_close(task.state_dict(), plain.state_dict(), atol=2e-5, rtol=0)


@pytest.mark.parametrize("name", ["hybrid", "classifier"])
def test_mixed_precision_lowers_the_network_but_not_the_coordinates(name):
    task, seen = make(name), {}
    backbone = task.encoder.backbone
    backbone.embedding.register_forward_hook(lambda _, inputs, out: seen.update(offsets=inputs[0]))
    backbone.embedding.lift.register_forward_hook(lambda _, inputs, out: seen.update(lifted=out))
    loss = stepper_for(task, precision="bf16").step(torch.randn(4, 64, 3), torch.arange(4), 1e-3)["loss"]
    assert (seen["offsets"].dtype, seen["lifted"].dtype) == (torch.float32, torch.bfloat16)
    assert loss.isfinite() and loss.dtype == torch.float32


def test_flags_beat_the_file_and_the_file_beats_the_preset(tmp_path):
    (tmp_path / "options.yaml").write_text("lr: 3e-4\nepochs: 7\nmodel: {depth: 5, heads: 2}")
    config, _ = resolve(PretrainConfig, "tiny", tmp_path / "options.yaml", {"epochs": 9, "model.heads": 8})
    assert (config.epochs, config.model.heads, config.lr, config.model.depth) == (9, 8, 3e-4, 5)
    assert config.model.width == PRESETS["tiny"]["pretrain"]["model"]["width"]
    assert config.weight_decay == 0.05


def test_the_papers_presets_hold_its_recipes():
    finetuning = {name: resolve(FinetuneConfig, name, None, {})[0] for name in presets_for("finetune")}
    unfreeze = {name: round(config.frozen * config.epochs) for name, config in finetuning.items()}
    expected = {
        "modelnet40": 250,
        "scanobjectnn-objonly": 250,
        "scanobjectnn-objbg": 200,
        "pointmae-modelnet40": 0,
    }
    assert expected.items() <= unfreeze.items()
    for name in set(presets_for("pretrain")) - {"tiny", "pointcmp-msr", "pointcmp-ntu"}:
        config = resolve(PretrainConfig, name, None, {})[0]
        assert (config.lr, config.batch_size, config.warmup * config.epochs) == pytest.approx((1e-3, 128, 10))
    augment = resolve(PretrainConfig, "shapenet", None, {"method": "moco"})[0].augment
    assert augment.jitter and augment.scale > 1 and augment.rotate != "none" and augment.dropout
