"""Caffe and Darknet models in ONNX Runtime."""
