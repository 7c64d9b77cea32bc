import copy
from contextlib import nullcontext

import pytest
import torch
from pointops.data import AugmentConfig, Batch
from pointops.training.devices import Devices
from pointops.training.options import FinetuneOptions, PretrainOptions
from pointops.training.step import Stepper, learning_rate, tf32_products
from torch.testing import assert_close

from tests.models.support import make


def stepper_for(task, **options):
    still = AugmentConfig(scale=1, shift=0)
    stepper = Stepper(task, FinetuneOptions(**{"precision": "fp32"} | options), still, Devices("cpu"))
    stepper.begin_epoch()
    return stepper


def test_the_schedule_rises_linearly_and_falls_by_a_cosine():
    rates = [learning_rate(step, 300, PretrainOptions()) for step in (0, 5, 10, 155, 300)]
    assert rates == pytest.approx([1e-6, 5.005e-4, 1e-3, 5.005e-4, 1e-6])


@pytest.mark.parametrize("accumulate", [1, 4])
def test_steps_are_those_of_adamw_on_the_whole_batch(accumulate):
    task, raw, labels = make("classifier"), torch.randn(8, 64, 3), torch.arange(8) % 5
    plain = copy.deepcopy(task).eval()
    stepper = stepper_for(task, accumulate=accumulate, clip=0.5)
    task.eval()  # batch statistics and dropout would differ between the two
    optimizer = torch.optim.AdamW(plain.parameters(), lr=1e-3, weight_decay=0.05)
    for seed in range(2):
        torch.manual_seed(seed)
        loss = plain.loss([Batch(plain.encoder.preprocess(raw, random=True), labels=labels)])["loss"]
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(plain.parameters(), 0.5)
        optimizer.step()
        torch.manual_seed(seed)
        assert_close(stepper.step(Batch(raw, labels=labels), 1e-3)["loss"], loss)
    assert_close(task.state_dict(), plain.state_dict(), atol=2e-5, rtol=0)


@pytest.mark.parametrize("name", ["hybrid", "classifier"])
def test_mixed_precision_lowers_the_network_but_not_the_coordinates(name):
    task, seen = make(name), {}
    backbone = task.encoder.backbone
    backbone.embedding.register_forward_hook(lambda _, inputs, out: seen.update(offsets=inputs[0]))
    backbone.embedding.lift.register_forward_hook(lambda _, inputs, out: seen.update(lifted=out))
    loss = stepper_for(task, precision="bf16").step(
        Batch(torch.randn(4, 64, 3), labels=torch.arange(4)), 1e-3
    )["loss"]
    assert (seen["offsets"].dtype, seen["lifted"].dtype) == (torch.float32, torch.bfloat16)
    assert loss.isfinite() and loss.dtype == torch.float32


def test_a_callers_own_autocast_keeps_no_casts_of_old_weights():
    def losses(context):
        stepper, raw = stepper_for(make("mae"), precision="bf16"), Batch(torch.randn(4, 64, 3))
        with context:
            return [stepper.step(raw, 1e-2)["loss"].item() for _ in range(3)]

    assert losses(torch.autocast("cpu", enabled=False)) == losses(nullcontext())


def test_sgd_in_fp16_survives_a_skipped_first_step_unfreezing_and_resuming(monkeypatch):
    """Its updates are those of torch's plain SGD on the same gradients."""
    monkeypatch.setattr(FinetuneOptions, "precision_on", lambda self, device: "fp16")
    task, raw = make("classifier"), Batch(torch.randn(8, 64, 3), labels=torch.arange(8) % 5)
    plain = copy.deepcopy(task)
    optimizer = torch.optim.SGD(plain.parameters(), 0.01, momentum=0.9, weight_decay=0.05)

    def follow(*_):
        for own, parameter in zip(plain.parameters(), task.parameters(), strict=True):
            own.grad = None if parameter.grad is None else parameter.grad.clone()
        if all(own.grad.isfinite().all() for own in plain.parameters() if own.grad is not None):
            optimizer.step()

    moments = {}
    for frozen, scale in ((True, 2.0**40), (True, 1.0), (False, 1.0), (False, 1.0)):
        task.encoder.freeze(frozen)
        stepper = stepper_for(task, optimizer="sgd")
        stepper.load_state_dict(
            {"moments": moments, "scaler": stepper.scaler.state_dict() | {"scale": scale}}
        )
        stepper.optimizer.register_step_pre_hook(follow)
        stepper.step(raw, 0.01)
        assert (stepper.scaler.get_scale() < scale) == (scale > 1)
        # As the unfused form saves them: none for a parameter that has never been trained.
        saved = stepper.state_dict()["moments"]
        moments = {number: state for number, state in saved.items() if state["momentum_buffer"].any()}
    assert_close(list(task.parameters()), list(plain.parameters()))


def test_tf32_is_readable_by_torch_compile_and_is_put_back():
    matmul = torch.backends.cuda.matmul
    before = getattr(matmul, "fp32_precision", None)
    with tf32_products():
        with tf32_products():  # as if the caller had turned it on
            pass
        assert matmul.allow_tf32 and torch.get_float32_matmul_precision() == "high"
    assert not matmul.allow_tf32 and getattr(matmul, "fp32_precision", None) == before
