import numpy as np
import pytest
import torch
from pointops.data import DataConfig, open_clouds

from tests.data.support import save


@pytest.mark.parametrize("window", [(4, 1, 1), (3, 2, 3)])
def test_frames_kept_on_the_device_give_the_same_clips(tmp_path, rng, monkeypatch, device, window):
    for i, (frames, points) in enumerate([(9, 20), (2, 35), (6, 11), (7, 50)]):
        save(tmp_path / "ab"[i % 2] / f"{i}.npy", rng.random((frames, points, 3), np.float32))
    videos = open_clouds([tmp_path], "all", DataConfig(), video=True).subset(np.array([3, 0, 2]))
    clips = videos.clips(*window)
    batches = np.array_split(rng.permutation(len(clips)), 3)
    expected = [clips.batch(indices) for indices in batches]
    draws = [(indices, None) for indices in batches]

    monkeypatch.setattr("pointops.data.video.clips.spare_bytes", lambda device: 2**30)
    next(clips.batches(draws, device))
    monkeypatch.setattr(videos.store, "rows", None)  # from here on, nothing is read
    for plain, kept in zip(expected, clips.batches(draws, device), strict=True):
        size = plain.points.shape[2]
        torch.testing.assert_close(
            kept.points[:, :, :size].cpu(), plain.points, rtol=0, atol=0, equal_nan=True
        )
        assert kept.points[:, :, size:].isnan().all() and kept.labels.tolist() == plain.labels.tolist()
