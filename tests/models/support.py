"""Small models, ours and the plain ones, and checkpoints laid out as the two projects write them."""

import torch
from pointops.data.video.clips import Clips
from pointops.models import ClipConfig, Encoder, PreprocessConfig, PSTNet
from pointops.models.preprocess import ClipPreprocess
from pointops.models.saving import task_of
from pointops.training.options import flatten
from pointops.training.presets import Request
from torch import nn

from bench.plain_mae import PlainMAE
from tests.training.support import MICRO


def make(task, **options):
    torch.manual_seed(0)
    classes = list("abcde") if task in ("classifier", "linear", "knn") else None
    stated = flatten(MICRO) | flatten(options) | {"task" if classes else "method": task}
    description = Request("finetune" if classes else "pretrain", None, stated).describe()
    description.classes = classes
    return task_of(description).build(description)


def video_encoder(backbone, preprocess=None, clips=None):
    preprocess = ClipPreprocess(preprocess or PreprocessConfig())
    return Encoder(PSTNet(backbone), preprocess, cutting=Clips(clips or ClipConfig()))


def scramble(module):
    """Give norms, statistics and tokens values that would show a mix-up."""
    with torch.no_grad():
        for name, tensor in module.state_dict().items():
            if "running_var" in name:
                tensor.uniform_(0.05, 0.5)
            elif tensor.is_floating_point():
                tensor.add_(0.1 * torch.randn_like(tensor))
    return module


def plain_mae(bias=False):
    torch.manual_seed(1)
    return scramble(PlainMAE(16, (2, 1), heads=2, hidden=4, patch_size=8, drop_path=0, bias=bias))


def plain_head(inputs, classes, bias):
    def stage(size):
        return [nn.Linear(size, 256, bias), nn.BatchNorm1d(256), nn.ReLU(), nn.Dropout(0.5)]

    return scramble(nn.Sequential(*stage(inputs), *stage(256), nn.Linear(256, classes))).eval()


def exppoint_checkpoint(plain, head=None, cls_token=None):
    content = {"MAE_encoder": plain.MAE_encoder.state_dict(), "group_devider": {}, "cfg": {"lr": [1e-3]}}
    if head is not None:
        return content | {"cls_head": head.state_dict(), "cls_token": cls_token, "test_accuracy": 0.9}
    return content | {
        "MAE_decoder": plain.MAE_decoder.state_dict(),
        "increase_dim": plain.increase_dim.state_dict(),
        "mask_generator": {},
        "mask_token": plain.mask_token,
    }


def pointmae_checkpoint(plain, head=None, cls_token=None, cls_pos=None):
    source, decoder = plain.MAE_encoder, plain.MAE_decoder
    model = backbone = nn.Module()
    backbone.encoder, backbone.pos_embed, backbone.norm = (
        source.point_encoder,
        source.pos_embedding,
        source.blocks.norm,
    )
    backbone.blocks = nn.ModuleDict({"blocks": source.blocks.blocks})
    if head is not None:
        model.cls_head_finetune, model.cls_token, model.cls_pos = (
            head,
            nn.Parameter(cls_token),
            nn.Parameter(cls_pos),
        )
    else:
        model = nn.Module()
        model.MAE_encoder, model.MAE_decoder, model.decoder_pos_embed = (
            backbone,
            decoder.blocks,
            decoder.pos_embedding,
        )
        model.increase_dim, model.mask_token = nn.Sequential(plain.increase_dim), plain.mask_token
    weights = model.state_dict(prefix="module.")
    return {
        "base_model": weights,
        "optimizer": {"state": {}},
        "epoch": 300,
        "metrics": {},
        "best_metrics": {"acc": 0.0},
    }
