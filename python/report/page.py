"""The report as one HTML file. Whatever comes from a user's files is escaped by the template."""

import base64
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

import jinja2
import numpy as np
from markupsafe import Markup

from ..data.identity import is_among
from .exhibit import Exhibit
from .material import Axis, Material
from .runs import ShownRun
from .scene import Scene, first_camera
from .sections import SECTIONS
from .style import COLORS
from .text import label

ASSETS = Path(__file__).with_name("assets")
TASKS = {
    "mae": "masked autoencoder",
    "moco": "momentum contrast",
    "hybrid": "MAE and MoCo hybrid",
    "pointcmp": "PointCMP",
    "linear": "linear probe",
    "knn": "nearest-neighbour probe",
}


def render_page(material: Material, exhibits: Mapping[str, Exhibit], absent: Mapping[str, str]) -> str:
    arrays: dict[str, int] = {}  # base64 -> its number: points that many frames share are stored once
    scenes, plots = {}, {}
    for name, exhibit in exhibits.items():
        if isinstance(exhibit.picture, Scene):
            scenes[name] = _pack(exhibit.picture, arrays)
        else:
            svg = exhibit.to_bytes("svg").decode()
            plots[name] = Markup(svg[svg.index("<svg") :])  # matplotlib has escaped its text
    reasons: dict[str, list[str]] = {}
    for name, reason in absent.items():
        reasons.setdefault(reason, []).append(SECTIONS[name].title)

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ASSETS), autoescape=True, undefined=jinja2.StrictUndefined
    )
    return templates.get_template("page.html").render(
        material=material,
        data_name=label(material.data_name, 60),
        runs=[
            _facts(material, run) | {"color": color}
            for run, color in zip(material.runs, COLORS, strict=False)
        ],
        sections=SECTIONS,
        exhibits=exhibits,
        plots=plots,
        reasons=reasons,
        axes=get_args(Axis),
        payload={"scenes": scenes, "arrays": list(arrays), "camera": first_camera(material.up)},
    )


def _facts(material: Material, run: ShownRun) -> dict[str, Any]:
    description = run.description
    origin = "imported weights" if description.command == "import" else "random weights"
    return {
        "name": run.name,
        "task": TASKS.get(description.task, description.task),
        "origin": label(Path(description.encoder).name) if description.encoder else origin,
        "parameters": sum(parameter.numel() for parameter in run.task.encoder.parameters()),
        "epochs": len(run.history()),
        "finished": run.finished,
        "samples": description.samples,
        "seen": int(is_among(material.clouds.identities, run.samples.seen).sum()),
        "accuracy": material.accuracy(run),
    }


def _pack(scene: Scene, arrays: dict[str, int]) -> dict[str, Any]:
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
    return {"views": views, "steps": scene.steps, "haze": scene.haze}
