"""Make a pretraining run the package's `builtin` one: python scripts/pack_builtin.py RUN"""

import sys
from dataclasses import replace
from pathlib import Path

from pointops.models import load_task
from pointops.models.description import BUILTIN, CONFIG_FILE, read_description
from pointops.models.saving import WEIGHTS_FILE, weights_to_bytes

SOURCE_FOLDER = Path(__file__).parents[1] / "python" / "models" / BUILTIN.name


def pack(run: Path, folder: Path) -> None:
    """Parameters go in float16. MoCo's key encoder and queue are left out, and so is what resuming needs."""
    task, description = load_task(run), read_description(run)
    weights = task.state_dict() | {name: value.detach().half() for name, value in task.named_parameters()}
    kept = {name: value for name, value in weights.items() if not name.startswith(("key_encoder.", "queue"))}
    folder.mkdir(exist_ok=True)
    (folder / WEIGHTS_FILE).write_bytes(weights_to_bytes(kept, finished=True))
    (folder / CONFIG_FILE).write_bytes(replace(description, command="save").to_yaml())


if __name__ == "__main__":
    pack(Path(sys.argv[1]), SOURCE_FOLDER)
