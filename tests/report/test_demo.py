from matplotlib.colors import to_rgb
from matplotlib.image import imread
from pointops.report import demo
from pointops.report.style import BLUE, CLASS_COLORS, VERMILION


def test_the_demo_scores_unseen_shapes_and_draws_beside_an_earlier_result(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pointops-demo").mkdir()
    scores = demo(per_class=4, epochs=1)
    assert (scores["count"], scores["overlap"]) == (16, {"trained": 0, "pretrained": 0})
    assert not any((tmp_path / "pointops-demo").iterdir())
    assert (tmp_path / "pointops-demo-2" / "report.html").stat().st_size > 10_000

    picture = imread(tmp_path / "pointops-demo-2" / "reconstructions.png")[..., :3]
    for color in (BLUE, VERMILION):  # seen and predicted points: far more than the legend has
        assert (abs(picture - to_rgb(color)).max(-1) < 0.1).mean() > 0.003


def test_the_segmentation_demo_learns_labels_and_draws_them(tmp_path):
    scores = demo(tmp_path / "demo", segment=True, per_class=16, epochs=16)
    assert (scores["count"], scores["overlap"]) == (1, {"trained": 0, "pretrained": 0})
    assert scores["accuracy"] > 0.75  # the largest class has 45% of the points
    assert [path.name for path in (tmp_path / "demo" / "labelled").iterdir()] == ["scene_0000.ply"]
    assert f"<b>{scores['miou']:.1%}</b>" in (tmp_path / "demo" / "report.html").read_text("utf-8")
    picture = imread(tmp_path / "demo" / "segmentation.png")[..., :3]
    for color in CLASS_COLORS[:3]:
        assert (abs(picture - to_rgb(color)).max(-1) < 0.1).mean() > 0.003


def test_the_video_demo_scores_unseen_videos(tmp_path):
    scores = demo(tmp_path / "demo", video=True, per_class=2, epochs=1)
    assert (scores["count"], scores["overlap"]) == (6, {"trained": 0, "pretrained": 0})
    assert "pointcmp" in (tmp_path / "demo" / "report.html").read_text()
