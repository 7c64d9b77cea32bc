"""`pointops explain`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..data.atomic import refuse_existing, write_atomically
from ..data.layouts.recognition import PathLike
from ..data.opening import Data
from ..training.options import Accelerator
from .material import LIMIT, Axis, NotApplicable
from .study import Study


def explain(
    run: PathLike,
    data: Data,
    out: PathLike,
    *,
    compare: PathLike | Sequence[PathLike] = (),
    figures: PathLike | None = None,
    limit: int = LIMIT,
    up: Axis | None = None,
    accelerator: Accelerator = "auto",
    **data_options: Any,
) -> Path:
    """Write one HTML page that shows what a run has learned, and return its path.

    Args:
        run: Any run: pretrained, fine-tuned or imported.
        data: A dataset, with or without labels, or one file. Its held-out part is used if it has one.
        out: The new HTML file.
        compare: Other runs to show beside it.
        figures: A folder for each figure as PNG and PDF, and its numbers as NPZ.
        limit: Use at most so many samples, and four times as many of the training split.
        up: The data's vertical axis: by default a benchmark's own, -y for depth images, or else z.
        accelerator: Where to compute.
        data_options: `labels`, `point_labels` or `data_options`, where they differ from the run's.
    """
    from .exhibit import FORMATS  # these load matplotlib, which other commands should not wait for
    from .page import render_page
    from .sections import SECTIONS

    out = Path(out)
    refuse_existing(out)
    exports = {
        (name, suffix): Path(figures, f"{name}.{suffix}")
        for name in SECTIONS
        for suffix in FORMATS
        if figures is not None
    }
    for path in exports.values():
        if os.path.lexists(path) or os.path.abspath(path) == os.path.abspath(out):
            raise FileExistsError(
                f"{path} is taken and is left as it is: choose another folder for --figures"
            )
    study = Study(run, data, compare=compare, limit=limit, up=up, accelerator=accelerator, **data_options)
    for folder in {path.parent for path in (out, *exports.values())}:
        folder.mkdir(parents=True, exist_ok=True)

    exhibits, absent = {}, {}
    files: dict[Path, bytes] = {}
    with study.devices.progress(iterable=SECTIONS, unit="figure") as bar:
        for name in bar:
            bar.set_description(SECTIONS[name].title)
            try:
                exhibits[name] = exhibit = study.exhibit(name)
            except NotApplicable as reason:
                absent[name] = str(reason)
            else:
                files |= {exports[name, suffix]: exhibit.to_bytes(suffix) for suffix in FORMATS if exports}
    files[out] = render_page(study, exhibits, absent).encode()
    if study.devices.rank == 0:
        for path, content in files.items():
            refuse_existing(path)
            write_atomically(path, content)
    study.devices.say(f"saved {len(exhibits)} figures to {out}" + (f" and {figures}" if exports else ""))
    return out
