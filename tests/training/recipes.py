"""One short run of each kind, for the tests that interrupt or distribute them."""

from pointops.training import finetune, pretrain

from tests.training.support import MICRO, MICRO_VIDEO, POINTCMP, SCENES

KINDS = ["mae", "moco", "hybrid", "unfreezing", "pointcmp", "video", "scenes"]


def train(kind, data, out, encoder, **options):
    """6 steps, or 4 beside a validation split; the backbone is unfrozen halfway."""
    if kind == "pointcmp":
        every_loss = {"pointcmp": POINTCMP | {"view_weight": 1}}
        return pretrain(data.with_name("motions"), out, method=kind, **MICRO_VIDEO | every_loss | options)
    if kind == "video":  # with SGD, whose state grows when the backbone unfreezes
        return finetune(data.with_name("motions"), out, video=True, unfreeze_epoch=1, **MICRO_VIDEO | options)
    if kind == "scenes":
        return finetune(data.with_name("scenes"), out, channels=["intensity"], **SCENES | options)
    if kind == "unfreezing":
        return finetune(data, out, encoder=encoder, unfreeze_epoch=1, validation=0.2, **MICRO | options)
    return pretrain(data, out, method=kind, **MICRO | options)
