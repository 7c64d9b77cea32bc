"""Videos: frames, depth images and clips."""
