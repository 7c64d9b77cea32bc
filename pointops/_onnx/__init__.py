"""The fixed-size ops in standard ONNX operators, laid out as ``pointops.reference`` is.

A translation takes the arguments of its op's schema, with tensors and traced sizes as ``graph.Value``.
"""
