import numpy as np
import pytest
import torch
from pointops.models.tasks.probes import LinearProbe, NeighborProbe
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def votes(distance):
    return np.exp((1 - distance) / 0.07)


@pytest.mark.parametrize(
    ("probe", "oracle"),
    [
        (LinearProbe(6, 3, penalty=20), LogisticRegression(C=1 / 20, tol=1e-8)),
        (NeighborProbe(6, 3, k=7, samples=300), KNeighborsClassifier(7, metric="cosine", weights=votes)),
    ],
)
def test_probes_agree_with_scikit_learn(rng, probe, oracle):
    labels = rng.integers(3, size=350)
    features = (rng.normal(size=(350, 6)) + np.eye(6)[labels]) * [1, 10, 100, 1, 0.1, 0] + 5
    features = features.astype(np.float32)
    probe.fit(torch.from_numpy(features[:300]), torch.from_numpy(labels[:300]))
    expected = (
        make_pipeline(StandardScaler(), oracle)
        .fit(features[:300], labels[:300])
        .predict_proba(features[300:])
    )
    np.testing.assert_allclose(
        probe(torch.from_numpy(features[300:])).softmax(1).detach(), expected, atol=3e-3
    )
