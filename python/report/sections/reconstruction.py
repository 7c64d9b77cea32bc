"""What the decoder fills in as more and more of a shape is hidden."""

from ...models import MAE, Hybrid
from ...models.analysis import reconstruct
from ..exhibit import Exhibit
from ..material import Material, NotApplicable
from ..runs import ShownRun
from ..scene import Frame, Scene, View, frame
from ..style import BLUE, GREY, VERMILION
from .examples import example_groups, example_numbers

RATIOS = (0.6, 0.8, 0.9, 0.95)


def make(material: Material) -> Exhibit:
    decoders = {run: run.task for run in material.runs if isinstance(run.task, MAE | Hybrid)}
    if not decoders:
        raise NotApplicable("no run has a decoder for points")
    frames: dict[ShownRun, list[list[Frame]]] = {}
    numbers = example_numbers(material) | {"ratios": RATIOS}
    for run, model in decoders.items():
        points = material.points(run, material.clouds, material.examples)
        results = [reconstruct(model, points, ratio) for ratio in RATIOS]
        frames[run] = [
            [
                frame((seen[i], BLUE), (predicted[i], VERMILION), note=f"Chamfer {error[i]:.2g}")
                for seen, _, predicted, error in results
            ]
            for i in range(len(points))
        ]
        for ratio, result in zip(RATIOS, results, strict=True):
            numbers |= {f"{run.name}/{ratio:.0%}/{name}": part for name, part in result._asdict().items()}
    groups = example_groups(material, frames)
    originals = material.points(next(iter(decoders)), material.clouds, material.examples)
    for group, cloud in zip(groups, originals, strict=True):
        group.views.insert(0, View("original", [frame((cloud, GREY))] * len(RATIOS)))
    steps = [f"{ratio:.0%}" for ratio in RATIOS]
    return Exhibit(
        Scene(groups, "masked", steps, legend={"seen": BLUE, "predicted": VERMILION}),
        "The encoder sees only the blue patches, and the decoder predicts the rest. It is told where each "
        "hidden patch is centred, so judge the local surfaces and not the outline. Under each shape is the "
        "squared Chamfer distance per hidden patch.",
        numbers,
    )
