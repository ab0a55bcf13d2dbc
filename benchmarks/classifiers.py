"""timm's trained classifiers, fetched from huggingface.co and written out as Caffe files."""

import os
from pathlib import Path

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.numpy import load_file
from stand_ins import caffemodel

from ortops.converter import Array

NAMES = {
    "resnet18": "resnet18.a1_in1k",
    "resnet50": "resnet50.a1_in1k",
    "mobilenetv2": "mobilenetv2_100.ra_in1k",
}
SIDE = 224
_MEAN, _DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
_CROPPED = 0.95


def prepared(path: Path) -> Array:
    """Scale a picture, crop its centre and normalize it, as these nets were evaluated."""
    with Image.open(path) as picture:
        side = min(picture.size) * _CROPPED
        left, top = ((size - side) / 2 for size in picture.size)
        box = left, top, left + side, top + side
        pixels = picture.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BICUBIC, box)
    x = (np.asarray(pixels, np.float32) / 255 - _MEAN) / _DEVIATION
    return np.ascontiguousarray(x.transpose(2, 0, 1)[None])


def write_caffe(name: str, folder: Path) -> tuple[Path, Path]:
    """Write one of `NAMES` as a definition and its weights."""
    net = _Writer(load_file(hf_hub_download(f"timm/{NAMES[name]}", "model.safetensors")))
    x, last = (_resnet(net), "fc") if "resnet" in name else (_mobilenet(net), "classifier")
    x = net.layer("Pooling", "pool", [x], "pooling_param { pool: AVE global_pooling: true }")
    blobs = net.tensors[f"{last}.weight"], net.tensors[f"{last}.bias"]
    x = net.layer("InnerProduct", "fc", [x], "inner_product_param { num_output: 1000 }", *blobs)
    net.layer("Softmax", "prob", [x])
    files = folder / f"{name}.prototxt", folder / f"{name}.caffemodel"
    files[0].write_text("\n".join(net.lines))
    files[1].write_bytes(caffemodel(net.blobs))
    return files


def _resnet(net: "_Writer") -> str:
    x = net.relu(net.convolution("conv1", "bn1", "data", stride=2))
    window = "pool: MAX kernel_size: 3 stride: 2 pad: 1 ceil_mode: false"
    x = net.layer("Pooling", "pool1", [x], f"pooling_param {{ {window} }}")
    for block in net.blocks:
        stride = 2 if block.endswith(".0") and block != "layer1.0" else 1
        depth = 3 if f"{block}.conv3.weight" in net.tensors else 2
        y = x
        for step in range(1, depth + 1):
            names = f"{block}.conv{step}", f"{block}.bn{step}"
            y = net.convolution(*names, y, stride if step == depth - 1 else 1)
            y = net.relu(y) if step < depth else y
        if f"{block}.downsample.0.weight" in net.tensors:
            x = net.convolution(f"{block}.downsample.0", f"{block}.downsample.1", x, stride)
        x = net.relu(net.layer("Eltwise", block, [x, y]))
    return x


def _mobilenet(net: "_Writer") -> str:
    x = net.relu(net.convolution("conv_stem", "bn1", "data", stride=2), "ReLU6")
    for block in net.blocks:
        parts = ["pw", "dw", "pwl"] if f"{block}.conv_pwl.weight" in net.tensors else ["dw", "pw"]
        halves, y = block in ("blocks.1.0", "blocks.2.0", "blocks.3.0", "blocks.5.0"), x
        for step, part in enumerate(parts, 1):
            stride = 2 if halves and part == "dw" else 1
            y = net.convolution(f"{block}.conv_{part}", f"{block}.bn{step}", y, stride)
            y = net.relu(y, "ReLU6") if step < len(parts) else y
        x = y if block.endswith(".0") else net.layer("Eltwise", block, [x, y])
    return net.relu(net.convolution("conv_head", "bn2", x, 1), "ReLU6")


class _Writer:
    def __init__(self, tensors: dict[str, Array]) -> None:
        self.tensors = tensors
        self.blocks = sorted({key.partition(".conv")[0] for key in tensors if ".conv" in key})
        self.lines = [f'input: "data" input_shape {{ dim: 1 dim: 3 dim: {SIDE} dim: {SIDE} }}']
        self.blobs: dict[str, list[Array]] = {}

    def layer(self, kind: str, name: str, bottoms: list[str], text: str = "", *blobs: Array) -> str:
        links = " ".join(f'bottom: "{bottom}"' for bottom in bottoms)
        self.lines.append(f'layer {{ name: "{name}" type: "{kind}" {links} top: "{name}" {text} }}')
        self.blobs[name] = [blob.astype("<f4") for blob in blobs]
        return name

    def relu(self, x: str, kind: str = "ReLU") -> str:
        return self.layer(kind, f"{x}.relu", [x])

    def convolution(self, name: str, norm: str, x: str, stride: int) -> str:
        filters, _, size, _ = (weights := self.tensors[f"{name}.weight"]).shape
        text = f"num_output: {filters} kernel_size: {size} stride: {stride} pad: {size // 2}"
        groups = filters if name.endswith("_dw") else 1
        text = f"convolution_param {{ {text} group: {groups} bias_term: false }}"
        x = self.layer("Convolution", name, [x], text, weights)
        parts = ("running_mean", "running_var", "weight", "bias")
        mean, variance, *affine = (self.tensors[f"{norm}.{part}"] for part in parts)
        x = self.layer("BatchNorm", norm, [x], "", mean, variance, np.ones(1))
        return self.layer("Scale", f"{norm}.scale", [x], "scale_param { bias_term: true }", *affine)
