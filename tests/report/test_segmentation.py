import numpy as np
import pytest
from pointops.data import read_cloud
from pointops.report import NotApplicable, Study, excerpts, explain
from pointops.report.page import render_page
from pointops.report.scene import rgb
from pointops.report.sections.segmentation import WRONG
from pointops.training import evaluate, finetune, predict, pretrain
from sklearn.metrics import confusion_matrix, jaccard_score

from tests.report.support import MICRO_SCENES, POINT_LABELS, applicable
from tests.training.support import MICRO

ANY_RUN = {"attention", "attention_distance", "receptive_field", "cka", "curves"}
SCORED = {"segmentation", "iou", "confusion"}


def columns(file):
    """A scene as an array of what the segmenter takes, and its labels."""
    points, channels = read_cloud(file)
    return np.column_stack([points, channels["color"], channels["intensity"]]), channels["label"].astype(int)


def test_views_and_scores_agree_with_predict_and_evaluate(segmenter, scenes):
    study = Study(segmenter, scenes)
    exhibits = applicable(study)
    assert set(exhibits) == ANY_RUN | SCORED
    with pytest.raises(NotApplicable, match="no class of their own"):
        study.exhibit("depth")

    files = exhibits["segmentation"].numbers["names"].tolist()
    true = np.stack([columns(file)[1] for file in files])
    predicted = np.stack([predict(segmenter, file)[0]["labels"] for file in files])
    pairs = true[true > 0], predicted[true > 0]
    assert exhibits["iou"].numbers["segmenter/iou"] == pytest.approx(jaccard_score(*pairs, average=None))
    assert exhibits["confusion"].numbers["matrix"] == pytest.approx(
        confusion_matrix(*pairs, normalize="true")
    )
    assert f"<b>{evaluate(segmenter, scenes)['miou']:.1%}</b>" in render_page(study, {}, {})

    scene, points = exhibits["segmentation"].picture, read_cloud(files[0]).points
    truth, prediction, errors = (view.frames[0] for view in scene.groups[0].views)
    rows = np.linalg.norm(truth.points[:, None] - points, axis=2).argmin(1)
    assert len(set(rows)) == 3000
    for frame, codes in ((truth, true[0, rows]), (prediction, predicted[0, rows])):
        expected = [rgb(scene.legend[f"class {code}" if code else "not scored"]) for code in codes]
        assert np.array_equal(frame.colors, expected)
    assert np.array_equal((errors.colors == rgb(WRONG)).all(1), ((true != predicted) & (true > 0))[0, rows])


@pytest.mark.parametrize("form", ["file", "memory", "all ignored"])
def test_without_labels_the_prediction_stands_alone(segmenter, scenes, tmp_path, form):
    cloud, labels = columns(scenes / "test" / "scene_0000.ply")
    data = {"file": tmp_path / "new.csv", "memory": [cloud], "all ignored": [(cloud, 0 * labels)]}[form]
    np.savetxt(
        tmp_path / "new.csv", cloud, delimiter=",", header="x,y,z,red,green,blue,intensity", comments=""
    )
    study = Study(segmenter, data)
    exhibits = applicable(study)
    assert set(exhibits) == ANY_RUN | {"segmentation"}
    assert [view.title for view in exhibits["segmentation"].picture.views] == ["prediction"]
    assert "1 scene, no labels" in render_page(study, {}, {})


def test_a_label_field_that_was_asked_for_must_exist(segmenter, scenes):
    with pytest.raises(ValueError, match="kind"):
        Study(segmenter, scenes, point_labels="kind")


def test_a_probe_without_channels_and_an_encoder_beside_a_segmenter(segmenter, scenes, tmp_path):
    encoder = pretrain(scenes, tmp_path / "encoder", **MICRO_SCENES)
    assert set(applicable(Study(encoder, scenes))) == ANY_RUN | {"reconstruction"}
    plain = pretrain(scenes, tmp_path / "plain", **MICRO_SCENES | {"channels": []})
    probe = finetune(scenes, tmp_path / "probe", encoder=plain, knn=3, **POINT_LABELS, **MICRO)
    exhibits = applicable(Study(segmenter, scenes, compare=[encoder, probe]))
    assert set(exhibits) == ANY_RUN | SCORED | {"reconstruction"}
    assert exhibits["iou"].numbers["probe/iou"].mean() == pytest.approx(evaluate(probe, scenes)["miou"])
    titles = [group.title.split(":")[0] for group in exhibits["segmentation"].picture.groups]
    assert titles == ["segmenter", "probe"] * 2


def test_a_large_scene_is_cut_to_a_full_square_and_the_page_says_so(segmenter, scenes, monkeypatch):
    monkeypatch.setattr(excerpts, "SCAN_POINTS", 1000)
    monkeypatch.setattr(excerpts, "TOTAL_POINTS", 1500)
    study = Study(segmenter, scenes)
    numbers = study.exhibit("segmentation").numbers
    (file,), shown = numbers["names"], numbers["points 0"][:, :2]
    plan = read_cloud(file).points[:, :2]
    assert len(shown) == ((plan >= shown.min(0)) & (plan <= shown.max(0))).all(1).sum() == 1000
    page = render_page(study, {}, {})
    assert "1 of 2 held-out scenes" in page and "cover 1,000 of 6,000 points" in page


def test_objects_in_memory(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    clouds = [rng.normal(size=(size, 3)) for size in range(100, 260, 20)]
    pairs = [(cloud, np.where(cloud[:, 2] > 0, 7, 3)) for cloud in clouds]
    run = finetune(pairs, tmp_path / "run", segment={"hidden": 8, "context": 64}, validation=0, **MICRO)
    page = explain(run, pairs, tmp_path / "report.html").read_text("utf-8")
    assert f"<b>{evaluate(run, pairs)['miou']:.1%}</b>" in page and "scores cover" not in page
    assert "as run is not a classifier" in page

    monkeypatch.setattr(excerpts, "SCAN_POINTS", 100)
    monkeypatch.setattr(excerpts, "TOTAL_POINTS", 300)
    study = Study(run, pairs)
    assert study.exhibit("iou").numbers["run/points"].sum() == 300
    assert "over 100 points is thinned" in render_page(study, {}, {})
