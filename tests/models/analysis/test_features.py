import numpy as np
import pytest
import torch
from pointops.data import Batch
from pointops.models.analysis import (
    accuracy_by_layer,
    confident_mistakes,
    confusion_matrix,
    layer_features,
    layer_tokens,
    nearest_samples,
    reconstruct,
    tsne,
)
from scipy.spatial.distance import cdist
from sklearn import metrics

from tests.models.support import make, scramble


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_the_last_layers_tokens_are_what_the_encoder_pools():
    encoder, raw = scramble(make("moco").encoder).eval(), torch.randn(5, 80, 3)
    last = layer_tokens(encoder, encoder.preprocess(raw))["block 2"]
    torch.testing.assert_close(encoder.backbone.transformer.norm(last).mean(1), encoder(raw)[:, 32:])
    pooled = layer_features(encoder, raw.split(2))["block 2"]
    torch.testing.assert_close(pooled, torch.cat([last.amax(1), last.mean(1)], 1))


def test_probes_find_the_layer_that_holds_the_class():
    labels = torch.tensor([3, 7, 7, 7]).repeat(10)
    train, test = (
        {"constant": torch.ones(40, 2), "telling": labels[:, None] + 0.1 * torch.randn(40, 2)}
        for _ in range(2)
    )
    train["misleading"], test["misleading"] = train["telling"], 10 - test["telling"]
    assert accuracy_by_layer(train, labels, test, labels) == {"constant": 0.75, "telling": 1, "misleading": 0}
    with pytest.raises(ValueError, match="two classes"):
        accuracy_by_layer(train, 0 * labels, test, labels)


@pytest.mark.parametrize("task", ["mae", "hybrid"])
def test_reconstruction_is_what_training_scores(task):
    model, points = scramble(make(task, model={"num_patches": 20})).eval(), torch.randn(3, 64, 3)
    results = [reconstruct(model, points, ratio, seed=5) for ratio in (0.6, 0.8, 0.9, 0.95)]
    assert [result.seen.shape[1] for result in results] == [8, 4, 2, 1]
    assert torch.equal(results[1].seen, results[0].seen[:, :4])
    assert cdist(results[0].hidden[0].flatten(0, 1), points[0]).min(1).max() < 1e-5
    torch.manual_seed(5)
    losses = model.loss([Batch(points), Batch(points)])
    torch.testing.assert_close(results[0].error.mean(), losses.get("reconstruction", losses["loss"]))


def test_confusion_matrix_is_scikit_learns_and_an_absent_class_is_zero():
    labels, predicted = torch.randint(4, (50,)), torch.randint(5, (50,))
    expected = metrics.confusion_matrix(labels, predicted, normalize="true")
    np.testing.assert_allclose(confusion_matrix(labels, predicted, 5), expected)
    with pytest.raises(ValueError, match="between 0 and 3"):
        confusion_matrix(labels, predicted, 4)


def test_mistakes_come_by_confidence_and_neighbours_by_angle():
    labels, predicted = torch.tensor([0, 0, 1, 1]), torch.tensor([1, 0, 0, 0])
    assert confident_mistakes(labels, predicted, torch.tensor([0.6, 1, 0.9, 0.5]), 2).tolist() == [2, 0]
    similarity, nearest = nearest_samples(
        torch.tensor([[2.0, 0]]), torch.tensor([[3.0, 4], [90, 0], [0, 0]]), 5
    )
    assert nearest.tolist() == [[1, 0, 2]] and similarity[0].tolist() == pytest.approx([1, 0.6, 0])


def test_tsne_keeps_clusters_apart_and_survives_degenerate_features():
    labels = torch.arange(30) % 3
    features = 1e-9 * (20 * torch.eye(8)[labels] + torch.randn(30, 8))
    assert metrics.silhouette_score(tsne(features), labels) > 0.8
    assert not tsne(torch.ones(6, 4)).any()
    assert tsne(torch.eye(2)[[0, 0, 0, 0, 1]]).isfinite().all()
    with pytest.raises(ValueError, match="n >= 5"):
        tsne(features[:4])
