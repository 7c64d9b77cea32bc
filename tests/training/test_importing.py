import fractions

import pytest
import torch
import yaml
from pointops.models import load, load_task
from pointops.training import finetune, import_checkpoint
from torch.testing import assert_close

import pointops.reference
from tests.models.support import exppoint_checkpoint, plain_head, plain_mae, pointmae_checkpoint
from tests.training.support import MICRO, MODEL


@pytest.fixture
def convert(tmp_path):
    def convert(content, preset, **options):
        torch.save(content, tmp_path / "checkpoint.pth")
        size = {"model": MODEL | {"depth": 12}, "preprocess": MICRO["preprocess"]}
        (tmp_path / "size.yaml").write_text(yaml.safe_dump(size))
        file, out = tmp_path / "checkpoint.pth", tmp_path / "run"
        return import_checkpoint(file, out, preset=preset, config=tmp_path / "size.yaml", **options)

    return convert


def hollow_clouds():
    """Normalised, with a point at the origin that only a sampler without the released quirk would pick."""
    shell = torch.nn.functional.normalize(torch.randn(3, 31, 3), dim=-1)
    return torch.cat([shell, -shell, torch.zeros(3, 2, 3)], 1)


def released_patches(points):
    centers = points.gather(1, pointops.reference.fps(points[:, :62], 8)[..., None].expand(-1, -1, 3))
    nearest = (centers[:, :, None] - points[:, None]).square().sum(-1).topk(8, largest=False).indices
    return centers, points[torch.arange(3)[:, None, None], nearest] - centers[:, :, None]


@pytest.mark.parametrize("project", ["pointmae", "exppoint"])
def test_a_pretrained_checkpoint_computes_the_same(convert, shapes, tmp_path, project):
    plain = plain_mae(bias=project == "pointmae").eval()
    run = convert((pointmae_checkpoint if project == "pointmae" else exppoint_checkpoint)(plain), "shapenet")
    points = hollow_clouds()
    centers, offsets = released_patches(points)
    tokens = plain.MAE_encoder(offsets, centers)
    assert_close(load(run)(points), torch.cat([tokens.amax(1), tokens.mean(1)], 1))

    masked, predicted = load_task(run).reconstruct(points)
    loss = pointops.reference.chamfer_distance(predicted.flatten(0, 1), masked.offsets[:, 4:].flatten(0, 1))
    assert_close(
        loss, plain(masked.centers, masked.offsets, torch.arange(8).expand(3, 8) >= 4, pointops.reference)
    )
    assert load(
        finetune(shapes, tmp_path / "tuned", encoder=run, epochs=1, batch_size=48)
    ).encoder.backbone.config.skip_origin


POOLINGS = ["cls", "max", "mean", "cls+max", "cls+mean", "max+mean", "cls+max+mean"]


@pytest.mark.parametrize(
    ("project", "pooling"), [("pointmae", "cls+max"), *(("exppoint", each) for each in POOLINGS)]
)
def test_a_fine_tuned_checkpoint_computes_the_same(convert, project, pooling):
    point_mae, parts = project == "pointmae", pooling.split("+")
    plain, head = plain_mae(point_mae).eval(), plain_head(16 * len(parts), 40, point_mae)
    token, position = torch.randn(1, 1, 16), torch.randn(1, 1, 16) * point_mae
    if point_mae:
        model = load(convert(pointmae_checkpoint(plain, head, token, position), "pointmae-modelnet40"))
    else:
        content = exppoint_checkpoint(plain, head, token if "cls" in parts else None)
        flags = {
            "use_cls_token": "cls" in parts,
            "use_max_pooling": "max" in parts,
            "use_mean_pooling": "mean" in parts,
        }
        model = load(convert(content | {"cfg": {"network": flags}}, "modelnet40"))

    points, stack = hollow_clouds(), plain.MAE_encoder
    centers, offsets = released_patches(points)
    size = 9 if "cls" in parts else 8
    tokens = stack.blocks(
        torch.cat([stack.point_encoder(offsets), token.expand(3, 1, 16)], 1)[:, :size],
        torch.cat([stack.pos_embedding(centers), position.expand(3, 1, 16)], 1)[:, :size],
    )
    pooled = {"cls": tokens[:, -1], "max": tokens[:, :8].amax(1), "mean": tokens[:, :8].mean(1)}
    assert_close(model(points), head(torch.cat([pooled[part] for part in parts], 1)), atol=1e-4, rtol=1e-4)
    assert model.classes[15] == "flower_pot"


def test_the_files_own_settings_give_patch_counts_and_doubt_is_refused(tmp_path):
    content = exppoint_checkpoint(plain_mae(), plain_head(32, 40, False), torch.randn(1, 1, 16))
    settings = {"group_devider": {"num_group": 128, "group_size": 8}, "mae_encoder": {"num_heads": 2}}
    torch.save(content | {"cfg": {"network": settings}}, tmp_path / "a.pt")
    size = {"model": {"width": 16, "patch_width": 4}}
    (tmp_path / "size.yaml").write_text(yaml.safe_dump(size))
    options = {"preset": "modelnet40", "config": tmp_path / "size.yaml"}
    with pytest.raises(ValueError, match=r"set head\.pooling in --config to cls\+max or cls\+mean"):
        import_checkpoint(tmp_path / "a.pt", tmp_path / "run", **options)
    (tmp_path / "size.yaml").write_text(yaml.safe_dump(size | {"head": {"pooling": "cls+mean"}}))
    encoder = load(import_checkpoint(tmp_path / "a.pt", tmp_path / "run", **options)).encoder
    config = encoder.backbone.config
    assert (encoder.pooling, config.num_patches, config.patch_size, config.heads) == ("cls+mean", 128, 8, 2)


def test_class_names_come_from_a_file_when_the_presets_do_not_fit(convert, tmp_path):
    content = exppoint_checkpoint(plain_mae(), plain_head(16, 2, False), torch.randn(1, 1, 16))
    with pytest.raises(ValueError, match="has 2 classes"):
        convert(content, "modelnet40")
    (tmp_path / "names.txt").write_text("1e3\ntrue\n")
    assert load(convert(content, "modelnet40", classes=tmp_path / "names.txt")).classes == ["1e3", "true"]


DAMAGE = {
    "extra.weight is not part": lambda content: content.update(extra={"weight": torch.ones(3)}),
    "mask_token is missing": lambda content: content.pop("mask_token"),
    r"has shape \(17,\)": lambda content: content.update(mask_token=torch.ones(1, 1, 17)),
    "is not finite": lambda content: content["mask_token"].data.fill_(torch.inf),
    "not a tensor": lambda content: content.update(temperature=0.5),
    "more than tensors": lambda content: content.update(cfg=fractions.Fraction(1, 2)),
    "holds no encoder": lambda content: content.pop("MAE_encoder"),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_every_key_is_accounted_for_or_nothing_is_written(convert, tmp_path, message):
    content = exppoint_checkpoint(plain_mae())
    DAMAGE[message](content)
    with pytest.raises(ValueError, match=message):
        convert(content, "shapenet")
    assert not (tmp_path / "run").exists()
