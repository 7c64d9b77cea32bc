import pytest
from pointops.report import Study
from pointops.report.page import render_page
from pointops.training import evaluate, finetune, pretrain

from tests.report.support import applicable
from tests.training.support import MICRO_VIDEO, POINTCMP, metrics


@pytest.fixture(scope="module")
def motions(shapes):
    return shapes.with_name("motions")


@pytest.fixture(scope="module")
def pointcmp(motions, tmp_path_factory):
    out = tmp_path_factory.mktemp("video") / "pointcmp"
    return pretrain(motions, out, method="pointcmp", pointcmp=POINTCMP, **MICRO_VIDEO)


def test_a_video_classifier_beside_its_encoder(motions, pointcmp):
    run = finetune(motions, pointcmp.with_name("tuned"), encoder=pointcmp, **MICRO_VIDEO)
    study = Study(run, motions, compare=pointcmp)
    exhibits, accuracy = applicable(study), evaluate(run, motions)["accuracy"]
    assert set(exhibits) == {
        "dominant_tokens",
        "similarities",
        "cka",
        "depth",
        "tsne",
        "confusion",
        "mistakes",
        "curves",
    }
    assert exhibits["confusion"].numbers["matrix"].diagonal().mean() == pytest.approx(accuracy)
    curves = {
        axes.get_title(): axes.lines[0].get_ydata().tolist() for axes in exhibits["curves"].figure().axes
    }
    assert curves["local contrastive loss"] == [row["local"] for row in metrics(pointcmp)]

    scenes = {name: exhibits[name] for name in ("dominant_tokens", "mistakes")}
    assert all(len(view.frames) == 8 for each in scenes.values() for view in each.picture.views)
    for view in exhibits["dominant_tokens"].picture.views:  # one of the two segments
        assert [frame.note for frame in view.frames].count("masked segment") == 4
    assert f"<b>{accuracy:.1%}</b>" in render_page(study, scenes, {})


def test_one_video(motions, pointcmp):
    study = Study(pointcmp, min((motions / "test").rglob("*.npy")))
    assert set(applicable(study)) == {"dominant_tokens", "curves"}


def test_videos_and_shapes_cannot_be_compared(motions, pointcmp, encoder):
    with pytest.raises(ValueError, match="only one of them takes videos"):
        Study(pointcmp, motions, compare=encoder)
