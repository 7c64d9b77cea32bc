"""One short run of each kind, for the tests that interrupt or distribute them."""

from pointops.training import finetune, pretrain

from tests.training.support import MICRO

KINDS = ["mae", "moco", "hybrid", "unfreezing"]


def train(kind, data, out, encoder, **options):
    """6 steps, or 4 beside a validation split; the backbone is unfrozen halfway."""
    if kind == "unfreezing":
        return finetune(data, out, encoder=encoder, unfreeze_epoch=1, validation=0.2, **MICRO | options)
    return pretrain(data, out, method=kind, **MICRO | options)
