"""From a framework's files to a plain ONNX graph."""
