"""`pointops export`."""

from importlib.util import find_spec
from pathlib import Path

from ...data.atomic import refuse_existing, write_atomically
from ...data.layouts.recognition import PathLike
from ..devices import Devices
from ..trained import Trained

NEEDED = ("onnx", "onnxscript", "onnxruntime")


def export(run: PathLike, out: PathLike) -> Path:
    """Write a run's model, with its preprocessing, to the new ONNX file `out`, and return that path.

    Nothing is written unless ONNX Runtime gives the model's own outputs on made-up samples.
    """
    out = Path(out)
    refuse_existing(out)
    if out.suffix.lower() != ".onnx":
        raise ValueError(f"the model is saved as ONNX, so {out} must end in .onnx")
    if missing := [name for name in NEEDED if find_spec(name) is None]:
        raise ModuleNotFoundError(
            f"export needs {', '.join(missing)} from an extra: in the clone, run pip install '.[export]'"
        )
    from ...models.export.file import to_onnx

    trained = Trained(run, Devices("cpu"))
    content, difference = to_onnx(trained.task.model(), trained.description)
    out.parent.mkdir(parents=True, exist_ok=True)
    refuse_existing(out)  # again, since exporting takes a while
    write_atomically(out, content)
    trained.devices.say(
        f"saved {out} ({len(content) / 1e6:.1f} MB); in ONNX Runtime, its outputs are the run's "
        f"to {difference:.0e} of the largest"
    )
    return out
