"""The report as one HTML file. Whatever comes from a user's files is escaped by the template."""

import base64
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

import jinja2
import numpy as np
from markupsafe import Markup

from ..data.identity import is_among
from ..models import Segmenter
from ..training.text import counted, label
from .exhibit import Exhibit
from .material import Axis, Material
from .plot import Plot
from .runs import ShownRun
from .scene import Scene
from .sections import SECTIONS
from .style import COLORS, THEMED, styled

ASSETS = Path(__file__).with_name("assets")
TASKS = {
    "mae": "masked autoencoder",
    "moco": "momentum contrast",
    "hybrid": "MAE and MoCo hybrid",
    "pointcmp": "PointCMP",
    "linear": "linear probe",
    "knn": "nearest-neighbour probe",
    "linear_segmenter": "linear probe of points",
    "knn_segmenter": "nearest-neighbour probe of points",
}
SCORES = {"miou": "mIoU", "instance_miou": "Instance mIoU", "accuracy": "Accuracy"}


def render_page(material: Material, exhibits: Mapping[str, Exhibit], absent: Mapping[str, str]) -> str:
    arrays: dict[str, int] = {}  # base64 -> its number: points that many frames share are stored once
    scenes, plots = {}, {}
    for name, exhibit in exhibits.items():
        if isinstance(exhibit.picture, Scene):
            scenes[name] = _pack(exhibit.picture, material.up, arrays)
        else:
            narrow = exhibit.picture.narrow
            plots[name] = {"panels": _svgs(exhibit.picture), "narrow": _svgs(narrow) if narrow else []}
    runs = [
        _facts(material, run) | {"color": color} for run, color in zip(material.runs, COLORS, strict=False)
    ]
    reasons: dict[str, list[str]] = {}
    for name, reason in absent.items():
        reasons.setdefault(reason, []).append(SECTIONS[name].title)

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ASSETS), autoescape=True, undefined=jinja2.StrictUndefined
    )
    return templates.get_template("page.html").render(
        material=material,
        data_name=label(material.data_name, 60),
        summary=_summary(material),
        bound=_bound(material),
        runs=runs,
        scores={key: title for key, title in SCORES.items() if any(key in run["scores"] for run in runs)},
        sections=SECTIONS,
        exhibits=exhibits,
        plots=plots,
        reasons=reasons,
        axes=get_args(Axis),
        payload={"scenes": scenes, "arrays": list(arrays)},
    )


def _summary(material: Material) -> str:
    noun = "scene" if material.scenes else "sample"
    samples = counted(material.available, f"held-out {noun}" if material.held_out else noun)
    if len(material.clouds) < material.available:
        samples = f"{len(material.clouds):,} of {samples}"
    parts = [samples]
    if material.clouds.classes:
        parts.append(counted(len(material.largest_classes), "class", "classes"))
    if scores := next(filter(None, map(material.point_scores, material.runs)), None):
        parts.append(counted(scores["points"], "scored point"))
    return ", ".join(parts) if len(parts) > 1 else f"{samples}, no labels"


def _bound(material: Material) -> str:
    """What the reader must know if the points were too many to take all."""
    segments = any(isinstance(run.task, Segmenter) for run in material.runs)
    if not (material.scenes or segments):
        return ""
    scans = material.scans
    if scans.sizes.sum() == material.available_points:
        return ""
    subject = "Labels and scores" if segments else "The figures"
    text = f"{subject} cover {scans.sizes.sum():,} of {material.available_points:,} points."
    if scans.kept:
        how = "cut to a square in its middle" if material.scenes else "thinned"
        text += f" A scan of over {scans.sizes.max():,} points is {how}."
    return (
        f"{text} “pointops evaluate” scores them all, and “pointops predict” labels them."
        if segments
        else text
    )


def _facts(material: Material, run: ShownRun) -> dict[str, Any]:
    description = run.description
    origin = "imported weights" if description.command == "import" else "random weights"
    accuracy = material.accuracy(run)
    return {
        "name": run.name,
        "task": TASKS.get(description.task, description.task),
        "origin": label(Path(description.encoder).name) if description.encoder else origin,
        "parameters": sum(parameter.numel() for parameter in run.task.encoder.parameters()),
        "epochs": len(run.history()),
        "finished": run.finished,
        "samples": description.samples,
        "seen": int(is_among(material.clouds.identities, run.samples.seen).sum()),
        "unit": run.task.encoder.cutting.noun,
        "scores": material.point_scores(run) or ({} if accuracy is None else {"accuracy": accuracy}),
    }


def _svgs(plot: Plot) -> list[Markup]:
    anonymous = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    svgs = []
    with styled():
        for figure in plot.separate_figures():
            text = io.StringIO()
            figure.savefig(text, format="svg", bbox_inches="tight", transparent=True, metadata=anonymous)
            svg = text.getvalue()
            for color, variable in THEMED.items():
                svg = svg.replace(f": {color}", f": var({variable})")
            svgs.append(Markup(svg[svg.index("<svg") :]))  # matplotlib has escaped its text
    return svgs


def _pack(scene: Scene, up: str, arrays: dict[str, int]) -> dict[str, Any]:
    """What viewer.js needs: 16-bit coordinates in the unit ball, and 8-bit colours."""

    def store(array: np.ndarray) -> int:
        return arrays.setdefault(base64.b64encode(array.tobytes()).decode(), len(arrays))

    views = [
        [
            {"points": store((points * 32767).round().astype("<i2")), "colors": store(colors), "note": note}
            for points, (_, colors, note) in zip(view.fitted(), view.frames, strict=True)
        ]
        for view in scene.views
    ]
    return {"views": views, "steps": scene.steps, "haze": scene.haze, "camera": scene.first_camera(up)}
