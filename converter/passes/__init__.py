"""Rewrites of a model. Each takes any onnx-ir model, and says whether it changed it."""
