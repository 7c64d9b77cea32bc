import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.image import imread
from pointops.report import demo
from pointops.report.reconstructions import PREDICTED, SEEN


def test_the_demo_scores_unseen_shapes_and_draws_beside_an_earlier_result(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pointops-demo").mkdir()
    scores = demo(per_class=4, epochs=1)
    assert (scores["count"], scores["overlap"]) == (16, {"trained": 0, "pretrained": 0})
    assert not any((tmp_path / "pointops-demo").iterdir())
    assert (tmp_path / "pointops-demo-2" / "report.html").stat().st_size > 10_000

    rows = np.array_split(imread(tmp_path / "pointops-demo-2" / "reconstructions.png")[..., :3], 3)
    shows = [
        [(abs(row[20:-20] - to_rgb(color)).max(-1) < 0.1).any() for color in (SEEN, PREDICTED)]
        for row in rows
    ]
    assert shows == [[False, False], [True, False], [True, True]]


def test_the_video_demo_scores_unseen_videos(tmp_path):
    scores = demo(tmp_path / "demo", video=True, per_class=2, epochs=1)
    assert (scores["count"], scores["overlap"]) == (6, {"trained": 0, "pretrained": 0})
    assert "pointcmp" in (tmp_path / "demo" / "report.html").read_text()
