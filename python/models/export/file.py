"""The content of an exported file."""

import json
from typing import Any

from onnxscript import ir
from torch import nn

import pointops

from ..description import Description
from ..task import Head
from ..tasks.segmentation import Segmenter
from .assembly import assemble
from .checking import compare
from .tracing import encoder_of

MAX_BYTES = 2**31 - 2**24  # of weights; a protocol buffer holds 2 GiB


def metadata(model: nn.Module, description: Description) -> dict[str, Any]:
    """What a caller must know to fill the input and to read the outputs."""
    preprocess = encoder_of(model).preprocess
    facts: dict[str, Any] = {
        "task": description.task,
        "channels": preprocess.widths,
        "up": preprocess.up or description.measured.up,
    }
    if isinstance(model, Head):
        facts["classes"] = model.classes
    if isinstance(model, Segmenter):
        facts |= {"codes": model.codes.tolist(), "categories": list(model.categories)}
    return facts


def to_onnx(model: nn.Module, description: Description) -> tuple[bytes, float]:
    """The file, once it has given the model's outputs in ONNX Runtime, and their relative difference."""
    if (size := sum(tensor.nbytes for tensor in model.state_dict().values())) > MAX_BYTES:
        raise ValueError(f"the model's weights take {size / 2**30:.1f} GiB, and an ONNX file holds 2 at most")
    scale = description.options.get("data_options", {}).get("scale")
    exported = assemble(model, scale)
    exported.producer_name, exported.producer_version = "pointops", pointops.__version__
    for name, value in metadata(model, description).items():
        exported.metadata_props[name] = json.dumps(value)
    content = ir.to_proto(exported).SerializeToString()
    return content, compare(content, model, scale)
