"""Colour, intensity and normals, from the files to the loss."""

import numpy as np
import pytest
import torch
from pointops.data import AugmentConfig, Batch, augment, inspect, read_cloud
from pointops.models import load, load_task
from pointops.models.description import read_description
from pointops.training import evaluate, finetune, predict, pretrain
from torch.testing import assert_close

from tests.data.support import write
from tests.training.support import MICRO, MICRO_VIDEO, POINTCMP, changed, weights


def table(cloud, color):
    rows = (" ".join(map(str, [*point, *color, 0.5])) for point in cloud)
    return "\n".join(["x y z red green blue intensity", *rows])


@pytest.fixture(scope="module")
def painted(tmp_path_factory):
    """Blobs that differ in nothing but colour."""
    folder, rng = tmp_path_factory.mktemp("painted"), np.random.default_rng(0)
    for number in range(40):
        name, color = [("dark", rng.integers(0, 100, 3)), ("light", rng.integers(150, 256, 3))][number % 2]
        write(
            folder / ("train" if number < 24 else "test") / name / f"{number}.txt",
            table(rng.normal(size=(80, 3)), color),
        )
    return folder


def test_colour_is_learned_and_every_route_sees_it(painted, tmp_path, capsys):
    run = finetune(
        painted,
        tmp_path / "run",
        channels=["color"],
        **MICRO | {"epochs": 20, "lr": 5e-3, "head.pooling": "max+mean"},
    )
    assert "uses xyz, color; leaves intensity" in capsys.readouterr().err
    assert inspect(painted)["channels"] == {"color": 40, "intensity": 40}
    assert evaluate(run, painted)["accuracy"] == 1
    file, model = painted / "test/dark/24.txt", load(run)
    cloud = read_cloud(file)
    expected = predict(run, file)[0]["probability"]
    for raw in ([cloud], np.hstack([cloud.points, cloud.channels["color"]])[None]):
        assert model(raw).softmax(1).max().item() == pytest.approx(expected, abs=1e-4)
    assert predict(run, [cloud])[0]["probability"] == pytest.approx(expected, abs=1e-4)
    with pytest.raises(ValueError, match="columns x, y, z, color"):
        model(cloud.points[None])
    with pytest.raises(ValueError, match=r"bare\.xyz: it has no channel 'color'"):
        predict(run, write(tmp_path / "bare.xyz", "1 2 3\n4 5 6.5\n"))


@pytest.mark.parametrize("method", ["mae", "moco", "hybrid"])
def test_pretraining_uses_channels_and_passes_them_on(painted, tmp_path, method):
    run = pretrain(painted, tmp_path / "run", method=method, channels="color", **MICRO)
    more = pretrain(
        painted, tmp_path / "more", method=method, encoder=run, channels=["color", "intensity"], **MICRO
    )
    name = "encoder.backbone.embedding.lift_channels.weight"
    assert weights(more)[name].shape == (4, 4) and not torch.equal(
        weights(more)[name][:, :3], weights(run)[name]
    )
    assert load(finetune(painted, tmp_path / "tuned", encoder=run, **MICRO)).encoder.channels == ["color"]
    with pytest.raises(ValueError, match="must come first"):
        finetune(painted, tmp_path / "other", encoder=run, channels=["intensity"], **MICRO)


@pytest.mark.parametrize("form", ["clouds", "msr", "ntu"])
def test_an_encoder_without_channels_starts_from_exactly_its_old_function(tmp_path, rng, monkeypatch, form):
    frames = 19 if form == "ntu" else 8
    videos = MICRO_VIDEO | {"video": True, "pstnet.form": form, "clips": {"frames": frames}}
    data = rng.normal(size=(6, 70, 5) if form == "clouds" else (6, frames, 70, 5)).astype(np.float32)
    pairs, options = (
        [(sample, number % 2) for number, sample in enumerate(data)],
        MICRO if form == "clouds" else videos,
    )
    first = finetune(pairs, tmp_path / "first", **options)
    with monkeypatch.context() as patch:
        patch.setattr("pointops.training.trainer.Trainer.carry_out", lambda self, run: None)
        start = finetune(pairs, tmp_path / "start", encoder=first, channels=["a", "b"], **options)
    rounding = 0 if form == "clouds" else 1e-6  # with features, a ball's offsets are summed in another order
    assert_close(load(start).encoder(data), load(first).encoder(data[..., :3]), atol=rounding, rtol=rounding)
    tuned = finetune(pairs, tmp_path / "tuned", encoder=first, channels=["a", "b"], frozen=0, **options)
    assert any("channel" in name for name in changed(weights(start), weights(tuned)))


def test_pointcmp_takes_channels(tmp_path, rng):
    data = rng.normal(3, 2, size=(6, 8, 70, 4))
    run = pretrain(
        data, tmp_path / "run", method="pointcmp", channels=["intensity"], pointcmp=POINTCMP, **MICRO_VIDEO
    )
    statistics = read_description(run).measured.channels["intensity"]
    assert statistics == {"mean": [pytest.approx(3, abs=0.2)], "deviation": [pytest.approx(2, abs=0.2)]}
    encoder = load_task(run).encoder
    assert not torch.allclose(encoder(data), encoder(data * [1, 1, 1, 0]))


@pytest.mark.parametrize(
    "options", [{"rotate": "any"}, {"scale": 3}, {"mirror": True}, {"warp": 0.15}, {"dropout": 0.5}], ids=str
)
def test_normals_stay_normal_to_their_surface(options):
    """Each point has two others a tiny step away along its surface."""
    torch.manual_seed(0)
    frames = torch.linalg.qr(torch.randn(20, 50, 3, 3, dtype=torch.float64)).Q
    normals, steps = frames[:, :, :1], torch.cat([0 * frames[:, :, :1], 1e-6 * frames[:, :, 1:]], 2)
    points = (torch.randn(20, 50, 1, 3, dtype=torch.float64) + steps).flatten(1, 2)
    batch = Batch(points, {"normal": normals.expand(-1, -1, 3, -1).flatten(1, 2), "x": points[..., :1]})
    result = augment(batch, AugmentConfig(**{"scale": 1, "shift": 0} | options))
    if "dropout" in options:
        assert torch.equal(result.points[..., :1], result.channels["x"])
        return
    moved, turned = result.points.view(20, 50, 3, 3), result.channels["normal"].view(20, 50, 3, 3)[:, :, :1]
    tangents = torch.nn.functional.normalize(moved[:, :, 1:] - moved[:, :, :1], dim=-1, eps=1e-30)
    assert (tangents * turned).sum(-1).abs().max() < 1e-3 and not torch.allclose(turned, normals)
    assert_close(turned.norm(dim=-1), torch.ones(20, 50, 1, dtype=torch.float64))


def test_a_channel_without_variation_is_named(painted, tmp_path, caplog):
    finetune(painted, tmp_path / "run", channels=["color", "intensity"], linear=True, **MICRO)
    assert [record.args for record in caplog.records if "is the same" in record.message] == [("intensity",)]
