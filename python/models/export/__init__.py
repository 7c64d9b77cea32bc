"""A trained model as an ONNX file. These modules need the `export` extra."""
