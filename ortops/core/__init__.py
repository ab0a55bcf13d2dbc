"""Plain values that every other part shares. Nothing here imports onnx or the converter."""
