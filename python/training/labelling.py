"""A label for every point of files, or of clouds in memory. Files are read as they are, past the cache."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from ..data import Batch, DataConfig
from ..data.batch import NO_LABEL
from ..data.collection import Collection, points_and_channels, split_item
from ..data.dataset import adjust
from ..data.errors import BadFile
from ..data.formats.reading import read_samples, sample_name
from ..data.formats.samples import Sample
from ..data.formats.writing import copy_paths, write_labelled
from ..data.layouts.recognition import PathLike
from ..data.layouts.sources import Layout, Source
from ..data.opening import Catalogue, implied_options, report_bad_files, up_axis
from .fitting import UNIT_REMEDY
from .trained import Trained

LAS_FIELD = "classification"
Answer = dict[str, Any]


def label_files(
    model: Trained, catalogue: Catalogue, out: PathLike | None, probabilities: bool
) -> list[Answer]:
    """With `out`, every name is found free before anything is written, and a bad file stops no other."""
    jobs = list(_jobs(catalogue, Path(out or "")))
    if out is not None:
        _check_outside(Path(out), [*catalogue.paths, *(model.description.data or [])])
        _check_free(
            [
                copy
                for source, _, config, target in jobs
                for copy in copy_paths(Path(source.path), target, config)
            ]
        )
    field = model.description.options["data_options"]["point_labels"] or LAS_FIELD
    field = LAS_FIELD if field.startswith(".") or field.isdecimal() else field
    devices, results, problems = model.devices, {}, {}
    devices.wait()
    with devices.borrowed(), devices.progress(total=0, unit="point", unit_scale=True, delay=1) as bar:
        for number, (source, layout, config, target) in list(enumerate(jobs))[
            devices.rank :: devices.processes
        ]:
            bar.set_description(f"file {number + 1}/{len(jobs)}", refresh=False)
            answer = _answerer(model, source, layout, config, probabilities, bar)
            path, name = Path(source.path), catalogue.as_given(source.path)
            try:
                if out is None:
                    samples = read_samples(path, config)
                    results[number] = [
                        {"path": sample_name(name, sample.item), **answer(sample)} for sample in samples
                    ]
                else:
                    copies = write_labelled(path, target, config, field, partial(_labels, answer))
                    results[number] = [{"path": name, "copies": [str(copy) for copy in copies]}]
            except BadFile as error:
                problems[number] = str(error)
        bad = devices.merged(problems)
        others = f"; the others' copies are in {out}" if out is not None and len(bad) < len(jobs) else ""
        report_bad_files(bad, len(jobs), catalogue.config, f"cannot be labelled{others}")
        return [answer for answers in devices.merged(results) for answer in answers]


def label_collection(
    model: Trained, items: Collection, config: DataConfig, probabilities: bool
) -> list[Answer]:
    """A label beside a cloud may name its category."""
    results = []
    with model.devices.borrowed():
        for index in model.devices.progress(iterable=range(len(items)), unit="cloud", delay=1):
            cloud, category = split_item(items[index])
            points, channels = points_and_channels(cloud, config.channels)
            sample = Sample(points, len(points), channels=channels)
            answer = _answer(
                model,
                sample,
                category if isinstance(category, str) else None,
                config.up,
                config,
                probabilities,
            )
            results.append({"path": f"data[{index}]", **answer})
    return results


def _labels(answer: Callable[[Sample], Answer], sample: Sample) -> np.ndarray:
    return answer(sample)["labels"]


def _jobs(catalogue: Catalogue, out: Path) -> Iterator[tuple[Source, Layout, DataConfig, Path]]:
    """Each file, how it is read, and where its copy goes: a folder's files keep their places within it."""
    for root, layout in zip(catalogue.paths, catalogue.layouts, strict=True):
        config = implied_options(catalogue.config, layout)
        config.point_labels, config.mesh_points = None, 0
        for source in layout.sources:
            place = os.path.relpath(source.path, root) if os.path.isdir(root) else os.path.basename(root)
            yield source, layout, config, out / place


def _check_outside(out: Path, datasets: list[str]) -> None:
    for dataset in datasets:
        if os.path.isdir(dataset) and out.resolve().is_relative_to(Path(dataset).resolve()):
            raise FileExistsError(
                f"{out} lies in the data {dataset}, where its predictions would later be read as true "
                "labels: choose another --out"
            )


def _check_free(copies: list[Path]) -> None:
    for copy, count in Counter(copies).items():
        if os.path.lexists(copy):
            raise FileExistsError(f"{copy} already exists and is left as it is: choose another --out")
        if count > 1:
            raise ValueError(f"{count} files would be copied to {copy}; label them with an --out each")


def _answerer(
    model: Trained, source: Source, layout: Layout, config: DataConfig, probabilities: bool, bar: tqdm
) -> Callable[[Sample], Answer]:
    def answer(sample: Sample) -> Answer:
        stored = layout.classes[sample.label] if layout.classes and sample.label >= 0 else None
        bar.total = (bar.total or 0) + len(sample.points)
        try:
            return _answer(
                model,
                sample,
                stored or source.label,
                up_axis(config, layout),
                config,
                probabilities,
                bar.update,
            )
        except ValueError as error:
            raise BadFile(f"{sample_name(source.path, sample.item)}: {error}") from error

    return answer


def _one_cloud(values: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.require(values, requirements="W"))[None]


def _answer(
    model: Trained,
    sample: Sample,
    category: str | None,
    axis: str | None,
    config: DataConfig,
    probabilities: bool,
    report: Callable[[int], object] | None = None,
) -> Answer:
    head: Any = model.head
    channels = {name: _one_cloud(values) for name, values in sample.channels.items()}
    number = list(head.categories).index(category) if category in head.categories else NO_LABEL
    batch = Batch(_one_cloud(sample.points), channels, None if number == NO_LABEL else torch.tensor([number]))
    batch = adjust(batch, config.scale, [axis or ""], model.description.measured.up).to(model.devices.device)
    if head.encoder.sizes:
        head.encoder.check_unit(head.encoder.measure(batch), UNIT_REMEDY)
    return head.predictions(batch, probabilities, report)[0]
