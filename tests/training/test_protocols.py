import json
import shutil
from dataclasses import asdict

import h5py
import numpy as np
import pytest
import torch
import yaml
from pointops.data import open_clouds
from pointops.models import load, load_task
from pointops.training import embed, evaluate, finetune, predict, pretrain, resume
from pointops.training.run import Run
from scipy.stats import binomtest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.testing import assert_close

from tests.training.support import MICRO, changed, metrics, weights

STILL = MICRO | {"lr": 1e-12, "epochs": 1}  # a run that leaves the weights as it found them


def options(run):
    return yaml.safe_load((run / "config.yaml").read_text())["options"]


def read_split(shapes, split):
    with h5py.File(shapes / f"shapes_{split}.h5") as file:
        return torch.from_numpy(file["data"][:]), file["label"][:]


def backbone_weights(names):
    return {name for name in names if "backbone" in name and "running" not in name and "tracked" not in name}


@pytest.mark.parametrize("method", ["mae", "moco", "hybrid"])
def test_pretraining_leaves_the_test_split_out_and_logs_each_epoch(shapes, tmp_path, method):
    run = pretrain(shapes, tmp_path / "run", method=method, **MICRO)
    assert set(Run(run).samples.seen["exact"]) == set(open_clouds([shapes], "train").identities["exact"])
    assert [(row["epoch"], row["step"]) for row in metrics(run)] == [(1, 3), (2, 6)]
    assert ("spread" in metrics(run)[0]) == (method != "mae")
    assert method == "mae" or options(run)["moco"]["queue"] == 24
    assert load(run)(torch.randn(2, 500, 3)).shape == (2, 32 if method == "mae" else 48)


def test_several_datasets_are_joined_and_the_batch_is_clamped(shapes, tmp_path, rng):
    np.save(tmp_path / "more.npy", 1000 * rng.normal(size=(3, 40, 3)))
    run = pretrain([shapes, tmp_path / "more.npy"], tmp_path / "run", **MICRO | {"batch_size": 128})
    assert len(Run(run).samples.seen) == options(run)["batch_size"] == 51


def test_the_dataset_scale_is_measured_and_inherited(shapes, tmp_path):
    encoder = pretrain(shapes, tmp_path / "a", **MICRO, **{"preprocess.normalize": "dataset"})
    points = read_split(shapes, "train")[0]
    radius = (points - points.mean(1, keepdim=True)).norm(dim=-1).amax(1).median()
    run = finetune(shapes, tmp_path / "b", encoder=encoder, epochs=1)
    assert options(run)["preprocess"]["scale"] == pytest.approx(radius.item())


@pytest.mark.parametrize("method", ["mae", "hybrid"])
def test_continued_pretraining_carries_every_weight_over(shapes, tmp_path, method):
    first = pretrain(shapes, tmp_path / "first", method=method, decoder={"depth": 1}, **MICRO)
    second = pretrain(
        shapes, tmp_path / "second", method=method, encoder=first, seed=1, time_limit=0, **STILL
    )
    before, after = load_task(first), load_task(second)
    assert before.decoder.mask_token.abs().min() > 0
    assert_close(
        dict(after.decoder.named_parameters()), dict(before.decoder.named_parameters()), atol=1e-9, rtol=0
    )
    assert_close(list(after.encoder.parameters()), list(before.encoder.parameters()), atol=1e-9, rtol=0)
    if method == "hybrid":
        assert_close(
            list(after.projector.parameters()), list(before.projector.parameters()), atol=1e-9, rtol=0
        )
        assert torch.equal(after.queue[16:], before.queue[:8])


def test_moco_from_an_autoencoder_starts_both_of_its_encoders_there(shapes, encoder, tmp_path):
    model = load_task(pretrain(shapes, tmp_path / "run", method="moco", encoder=encoder, seed=1, **STILL))
    assert_close(list(model.key_encoder.backbone.parameters()), list(load(encoder).backbone.parameters()))


def test_the_backbone_changes_only_after_the_unfreeze_epoch(shapes, encoder, tmp_path):
    def moved(epoch):
        run = finetune(shapes, tmp_path / str(epoch), encoder=encoder, unfreeze_epoch=epoch, **MICRO)
        return backbone_weights(changed(weights(encoder), weights(run)))

    assert moved(2) == {"encoder.backbone.cls_token"}
    assert moved(1) == backbone_weights(weights(encoder)) - {"encoder.backbone.cls_position"}


def test_freezing_scales_with_the_epochs_and_needs_an_encoder(shapes, encoder, tmp_path):
    def frozen(name, **given):
        return options(finetune(shapes, tmp_path / name, time_limit=0, **MICRO | given))["unfreeze_epoch"]

    assert frozen("a", encoder=encoder, epochs=300) == 250
    assert frozen("b", encoder=encoder, epochs=2) == 1
    assert frozen("c", epochs=300) == 0


def test_a_truncated_encoder_keeps_the_first_blocks(shapes, encoder, tmp_path):
    blocks = load(finetune(shapes, tmp_path / "run", encoder=encoder, blocks=1, **STILL)).encoder.backbone
    original = load(encoder).backbone.transformer.blocks
    assert_close(list(blocks.transformer.blocks.parameters()), list(original[0].parameters()))


@pytest.mark.parametrize("probe", [{"linear": True, "linear_penalty": 1e-3}, {"knn": 1}])
def test_a_probe_changes_only_batchnorm_statistics(shapes, encoder, tmp_path, probe):
    run = finetune(shapes, tmp_path / "run", encoder=encoder, **probe)
    assert not backbone_weights(changed(weights(encoder), weights(run)))
    assert evaluate(run, shapes, split="train")["accuracy"] == 1

    model = load(run).encoder
    offsets = model.backbone.patchify(model.preprocess(read_split(shapes, "train")[0]))[1]
    lifted = model.backbone.embedding.lift(offsets.reshape(-1, 3))
    assert_close(model.backbone.embedding.lift_norm.running_var, lifted.var(0))


def test_validation_and_label_fraction(shapes, tmp_path):
    encoder = pretrain(shapes, tmp_path / "encoder", validation=0.5, **MICRO)
    run = finetune(
        shapes, tmp_path / "run", encoder=encoder, validation=0.34, label_fraction=0.5, seed=3, **MICRO
    )
    samples = Run(run).samples
    assert np.bincount(samples.labels[samples.train]).tolist() == [2] * 8
    scores = evaluate(run, shapes, split="validation")
    assert (scores["count"], scores["overlap"]) == (16, {"trained": 0, "pretrained": 0})
    assert scores["accuracy"] == metrics(run)[-1]["validation_accuracy"]
    overlap = evaluate(run, shapes, split="train")["overlap"]
    assert overlap["trained"] == 16 and 8 <= overlap["pretrained"] <= 16


def test_the_control_is_the_same_run_without_the_encoder(shapes, encoder, tmp_path):
    recipe = MICRO | {"label_fraction": 0.5, "seed": 2}
    run = finetune(shapes, tmp_path / "run", encoder=encoder, control=True, **recipe)
    scratch = finetune(shapes, tmp_path / "scratch", **recipe)
    assert not changed(weights(run / "control"), weights(scratch))
    expected = {"split": "test", "pretrained": evaluate(run, shapes), "control": evaluate(scratch, shapes)}
    assert json.loads((run / "comparison.json").read_text()) == expected


@pytest.fixture(scope="module")
def probe(shapes, encoder):
    return finetune(shapes, shapes.with_name("probe"), encoder=encoder, linear=True)


def test_evaluate_predict_embed_and_load_agree(shapes, probe, tmp_path):
    model, (points, labels) = load(probe), read_split(shapes, "test")
    probability, predicted = model(points).softmax(1).max(1)
    correct = predicted.numpy() == labels
    scores = evaluate(probe, shapes)
    assert 0 < correct.sum() < 40 and (scores["accuracy"], scores["count"]) == (correct.mean(), 40)
    assert scores["interval"] == pytest.approx(binomtest(correct.sum(), 40).proportion_ci(method="wilson"))
    assert [entry["accuracy"] for entry in scores["per_class"].values()] == correct.reshape(5, 8).mean(
        0
    ).tolist()

    np.savetxt(tmp_path / "moved.xyz", points[3].double() * 1000 + 4e6)
    *results, moved = predict(probe, [shapes / "shapes_test.h5", tmp_path / "moved.xyz"])
    assert [result["label"] for result in results] == [model.classes[i] for i in predicted]
    assert [result["probability"] for result in results] == pytest.approx(probability.tolist(), abs=1e-4)
    assert moved == pytest.approx(results[3] | {"path": str(tmp_path / "moved.xyz")}, abs=1e-4)

    embed(probe, shapes, tmp_path / "features.npz", split="test")
    with np.load(tmp_path / "features.npz") as saved:
        assert_close(torch.from_numpy(saved["features"]), model.encoder(points))
        assert np.array_equal(saved["labels"], labels) and saved["names"][3].endswith("shapes_test.h5[3]")


def test_an_unknown_accelerator_is_named(shapes, probe):
    with pytest.raises(ValueError, match="one of auto, cpu, cuda, got 'gpu'"):
        evaluate(probe, shapes, accelerator="gpu")


def test_classes_are_matched_by_name(shapes, probe, tmp_path):
    (points, labels), names = read_split(shapes, "test"), load(probe).classes
    with h5py.File(tmp_path / "reversed.h5", "w") as file:
        file["data"], file["label"] = points, 7 - labels
    (tmp_path / "shape_names.txt").write_text("\n".join(names[::-1]))
    assert evaluate(probe, tmp_path)["per_class"] == evaluate(probe, shapes)["per_class"]
    (tmp_path / "shape_names.txt").write_text("\n".join(["zebra", *names[1:]]))
    with pytest.raises(ValueError, match="zebra"):
        evaluate(probe, tmp_path)


def test_voting_is_seeded_and_uses_other_views(shapes, probe):
    voted = evaluate(probe, shapes, votes=3)
    torch.manual_seed(123)
    assert evaluate(probe, shapes, votes=3) == voted
    assert voted["per_class"] != evaluate(probe, shapes)["per_class"]


def test_training_learns_and_tensorboard_gets_the_metrics(shapes, tmp_path):
    recipe = {"epochs": 30, "lr": 5e-3, "head": {"dropout": 0, "pooling": "max+mean"}, "tensorboard": True}
    run = finetune(shapes, tmp_path / "run", **MICRO | recipe | {"augment": {"scale": 1, "shift": 0}})
    assert evaluate(run, shapes)["accuracy"] > 0.5  # chance is 0.125
    events = EventAccumulator(str(run / "tensorboard")).Reload().Scalars("loss")
    assert [event.value for event in events] == pytest.approx([row["loss"] for row in metrics(run)])
    assert asdict(load(run).encoder.preprocess.config) == options(run)["preprocess"]


def test_cka_to_the_pretrained_encoder_falls_and_survives_its_removal(shapes, encoder, tmp_path):
    source = shutil.copytree(encoder, tmp_path / "encoder")
    options = MICRO | {"unfreeze_epoch": 1, "lr": 0.05}
    plain = finetune(shapes, tmp_path / "plain", encoder=source, **options)
    run = finetune(shapes, tmp_path / "run", encoder=source, cka=True, time_limit=0, **options)
    shutil.rmtree(source)
    frozen, trained = metrics(resume(run, time_limit=None))
    assert frozen["cka_position"] == pytest.approx(1) and trained["cka_position"] < 0.9999
    assert not changed(weights(run), weights(plain))
