"""Fitting a new run to its data. Every option that changes is recorded with the value that was asked for."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from ..data import Batch, Clouds, Inputs
from ..data.batch import present
from ..data.config import option
from ..data.identity import is_among
from ..data.scenes import column_radius, looks_like_a_scene
from ..models import PreprocessConfig
from ..models.description import Description
from ..models.encoder import SIZE_MARGIN, cutting_for, preprocess_for
from ..models.preprocess import Preprocess
from ..models.saving import task_of
from .devices import Devices
from .options import loop_options
from .source import Source

log = logging.getLogger(__name__)

SCENE_PROBES = 9  # scenes that are looked at
PROBE_POINTS = 2**22  # about so many points are read for any other measurement
HEADING_PROBES, SIZE_PROBES = 100, 256  # samples that are looked at, unless they are large
SKEW_OF_FREE_HEADINGS = 0.5  # random headings give about 1, and aligned CAD models 0.05 to 0.3
UNIT_GAP = 50  # scenes or videos that differ more in size are in different units
UNIT_REMEDY = (
    f"give the factor with {option('scale')}, such as 1000 from metres to millimetres; 1 takes it as it is"
)


def derive(description: Description, name: str, value: Any) -> None:
    *groups, key = name.split(".")
    options = description.options[groups[0]] if groups else description.options
    if options[key] != value:
        description.derived.setdefault(name, {"asked": options[key]})
        options[key] = value


def are_scenes(clouds: Clouds) -> bool:
    """Samples that have a class of their own, and no labels of points to say otherwise, are objects."""
    if clouds.scenes is not None:
        return clouds.scenes
    if clouds.labels is not None and not clouds.has_point_labels:
        return False
    votes, surveyed = [], "return_number" in clouds.store.index.fields
    for batch in _some_samples(clouds, SCENE_PROBES):
        labels = None if batch.point_labels is None else batch.point_labels[0].numpy()
        votes.append(looks_like_a_scene(batch.points[0].numpy(), labels, surveyed))
    return 2 * sum(votes) > len(votes)


def fit_to_data(description: Description, train: Clouds, source: Source | None, devices: Devices) -> None:
    options = description.options
    if (rotate := options["augment"]["rotate"]) in ("up", "auto"):
        up = description.measured.up or "z"
        derive(description, "augment.rotate", up if rotate == "up" or _face_all_ways(train, up) else "none")
    _fit_lengths(description, train, source)
    inputs = cutting_for(description).inputs(train)
    description.samples = len(inputs)
    description.measured.channels = _channel_statistics(inputs, train, source)
    if preprocess_for(description).keeps_size:
        _measure_sizes(description, train, source)
    steps = _fit_schedule(description, len(inputs), source, devices)
    for name, value in task_of(description).fit_to_data(options, len(inputs), steps).items():
        derive(description, name, value)


def _face_all_ways(clouds: Clouds, up: str) -> bool:
    """Seen from above, a cloud that lies along the axes is stretched along one of them, and not skewed."""
    plan, moments = [i for i, axis in enumerate("xyz") if axis != up], []
    for batch in _some_samples(clouds, _probe_count(clouds, HEADING_PROBES)):
        covariance = batch.points[present(batch.points)][:, plan].double().T.cov(correction=0)
        moments.append((covariance / covariance.trace()).nan_to_num())
    xx, xy, _, yy = torch.stack(moments).flatten(1).T
    skew = 2 * (xy - xy.median())  # a lean that all share is no heading
    return bool(skew.abs().mean() > SKEW_OF_FREE_HEADINGS * (xx - yy).abs().mean())


def _fit_lengths(description: Description, train: Clouds, source: Source | None) -> None:
    """The lengths that are measured on the data. An encoder's serve again only on data that it knows, since
    any other may be in another unit."""
    scenes, preprocess = description.options["scenes"], description.options["preprocess"]
    known = (
        source.description.options if source and is_among(train.identities, source.samples.ids).any() else {}
    )
    if scenes["cut"] and scenes["radius"] is None:
        radii = (
            column_radius(batch.points[0].numpy(), scenes["points"])
            for batch in _some_samples(train, SCENE_PROBES)
        )
        same = known.get("scenes", {}).get("points") == scenes["points"] and known["scenes"]["radius"]
        derive(description, "scenes.radius", same or float(np.median(list(radii))))
    elif preprocess["normalize"] == "dataset" and preprocess["scale"] is None and not scenes["cut"]:
        radius, inputs = (
            Preprocess(PreprocessConfig(**preprocess)).radius,
            cutting_for(description).inputs(train),
        )
        scale = (
            known.get("preprocess", {}).get("scale")
            or torch.cat([radius(batch) for batch in _some_inputs(inputs)]).median().item()
        )
        derive(description, "preprocess.scale", scale or 1.0)


def _measure_sizes(description: Description, train: Clouds, source: Source | None) -> None:
    """Record the range of sizes, and refuse data that a preset's or encoder's lengths cannot suit."""
    cutting, preprocess = cutting_for(description), preprocess_for(description)
    count = _probe_count(train, SIZE_PROBES)
    sizes = torch.cat([cutting.sizes(preprocess.radius, batch) for batch in _some_samples(train, count)])
    names = train.names[_some_indices(train, count)][(sizes > 0).numpy()]
    if not len(sizes := sizes[sizes > 0]):
        return
    sizes_differ_anyway = cutting.noun == "clouds"  # a mug and a car do
    if sizes.max() > UNIT_GAP * sizes.min() and not sizes_differ_anyway and train.config.scale != 1:
        raise ValueError(
            f"{names[sizes.argmax()]} is {sizes.max() / sizes.min():.0f} times as large as "
            f"{names[sizes.argmin()]}, so they seem to be in different units: convert one, "
            f"or take them as they are with {option('scale')} 1"
        )
    description.measured.sizes = [sizes.min().item(), sizes.max().item()]
    if train.config.scale == 1 or {"scenes.radius", "preprocess.scale"} & description.derived.keys():
        return
    size, scale = sizes.median().item(), preprocess.config.scale
    if (
        source
        and source.task.encoder.sizes
        and not {"scenes.radius", "preprocess.scale"} & description.asked.keys()
    ):
        source.task.encoder.check_unit(sizes.median()[None], UNIT_REMEDY)
    if (
        preprocess.config.normalize == "dataset"
        and scale
        and not 1 / SIZE_MARGIN <= size / scale <= SIZE_MARGIN
    ):
        raise ValueError(
            f"preprocess.scale is {scale:g}, but the data's {cutting.noun} have a radius of {size:.3g}. "
            f"If it is in another unit, {UNIT_REMEDY}"
        )


def _channel_statistics(inputs: Inputs, train: Clouds, source: Source | None) -> dict[str, Any]:
    """Normals are directions, and stay as they are. An encoder's channels keep its statistics."""
    if not train.config.channels:
        return {}
    batches = list(_some_inputs(inputs))
    statistics = {}
    for name in train.config.channels:
        values = torch.cat([batch.channels[name][present(batch.points)] for batch in batches]).double()
        mean, deviation = values.mean(0), values.std(0, correction=0)
        if not deviation.any():
            log.warning("The channel %s is the same in every point that was looked at", name)
        if name == "normal":
            mean, deviation = torch.zeros_like(mean), torch.ones_like(deviation)
        statistics[name] = {
            "mean": mean.tolist(),
            "deviation": deviation.masked_fill(deviation == 0, 1).tolist(),
        }
    return statistics | (source.description.measured.channels if source else {})


def _fit_schedule(description: Description, inputs: int, source: Source | None, devices: Devices) -> int:
    """Clamp the batch to the data, and give little data enough steps. Returns their number."""
    options, noun = loop_options(description.options), cutting_for(description).noun
    shards = devices.processes * options.accumulate
    batch_size = min(options.batch_size, inputs) // shards * shards
    if batch_size < 2 * shards:
        remedy = "raise --batch_size"
        if inputs < 2 * shards:
            remedy = f"the training split has {inputs}: add data, or hold out none with --validation 0"
            if task_of(description).per_point and noun == "clouds":
                remedy += ", or cut large scans into columns with --scenes.cut true"
        if options.accumulate > 1:
            remedy += ", or lower --accumulate"
        raise ValueError(f"a batch needs at least {2 * shards} {noun}, 2 per process and pass; {remedy}")
    derive(description, "batch_size", batch_size)
    steps = inputs // batch_size * options.epochs
    if not {"epochs", "repeats"} & description.asked.keys() or "min_steps" in description.asked:
        derive(description, "repeats", max(options.repeats, -(-options.min_steps // steps)))
    if "unfreeze_epoch" in description.options and options.unfreeze_epoch is None:
        last = options.epochs if options.frozen == 1 else options.epochs - 1  # else the last epoch trains it
        derive(
            description, "unfreeze_epoch", min(round(options.frozen * options.epochs), last) if source else 0
        )
    if options.cka and inputs < 4:
        raise ValueError(f"cka needs at least 4 samples to train on, got {inputs}")
    return steps * description.options["repeats"]


def _probe_count(clouds: Clouds, most: int) -> int:
    return int(np.clip(PROBE_POINTS // np.median(clouds.sizes), SCENE_PROBES, most))


def _some_indices(clouds: Clouds, count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(len(clouds))[:count]


def _some_samples(clouds: Clouds, count: int) -> Iterator[Batch]:
    for index in _some_indices(clouds, count)[:, None]:
        yield clouds.batch(index)


def _some_inputs(inputs: Inputs) -> Iterator[Batch]:
    points = 0
    for index in np.random.default_rng(0).permutation(len(inputs))[:1024, None]:
        yield (batch := inputs.batch(index))
        if (points := points + batch.points.numel() // 3) > PROBE_POINTS:
            return
