"""Nets for benchmarks in a bare clone, and weight files that OpenCV can read too."""

import struct
from itertools import pairwise
from pathlib import Path

import numpy as np

from ortops.converter import Array, Options, lower, read


def _convolution(filters: int, size: int, stride: int = 1, more: str = "activation=leaky") -> str:
    settings = f"filters={filters} size={size} stride={stride} pad=1 batch_normalize=1 {more}"
    return "\n".join(["[convolutional]", *settings.split(), ""])


def _detector(side: int, layers: list[str]) -> str:
    head = "[convolutional]\nfilters=255\nsize=1\nactivation=linear\n"
    yolo = "[yolo]\nmask=0,1,2\nanchors=20,30,60,50,150,170\nclasses=80\nnum=3\n"
    return "".join([f"[net]\nwidth={side}\nheight={side}\nchannels=3\n", *layers, head, yolo])


def _plain() -> str:
    """Wide 3x3 convolutions between pools."""
    pool = "[maxpool]\nsize=2\nstride=2\n"
    stages = [_convolution(16 << stage, 3) + pool for stage in range(5)]
    return _detector(416, [*stages, _convolution(512, 3), _convolution(512, 3)])


def _mobile() -> str:
    """Inverted residual blocks."""
    layers = [_convolution(16, 3, 2)]
    for before, width in pairwise([16, 24, 24, 32, 32, 32, 64, 64, 64, 96, 96]):
        wide = 4 * before
        layers += [
            _convolution(wide, 1),
            _convolution(wide, 3, 1 + (width > before), f"groups={wide} activation=leaky"),
            _convolution(width, 1, more="activation=linear"),
            "[shortcut]\nfrom=-4\nactivation=linear\n" * (width == before),
        ]
    return _detector(320, layers)


def _chain(side: int, layers: list[tuple[str, str]]) -> str:
    lines = [f'input: "0" input_shape {{ dim: [1, 3, {side}, {side}] }}']
    lines += [
        f'layer {{ name: "{i}" type: "{kind}" bottom: "{i - 1}" top: "{i}" {settings} }}'
        for i, (kind, settings) in enumerate(layers, 1)
    ]
    return "\n".join(lines)


def _stage(filters: int, size: int, stride: int, groups: int = 1) -> tuple[str, str]:
    window = f"kernel_size: {size} stride: {stride} pad: {size // 2}"
    return "Convolution", f"convolution_param {{ num_output: {filters} {window} group: {groups} }}"


def _prelu() -> str:
    """Separable convolutions with PReLU, as in nets for faces."""
    stages = [_stage(32, 3, 2)]
    for before, width in pairwise([32, 64, 64, 128, 128, 128, 256, 256]):
        stages += [_stage(before, 3, 1 + (width > before), before), _stage(width, 1, 1)]
    return _chain(112, [layer for stage in stages for layer in (stage, ("PReLU", ""))])


def _lrn() -> str:
    """A classifier with local response normalisation."""
    relu, pool = ("ReLU", ""), ("Pooling", "pooling_param { kernel_size: 3 stride: 2 }")
    lrn = ("LRN", "lrn_param { local_size: 5 alpha: 0.0001 beta: 0.75 }")
    front = [_stage(64, 7, 4), relu, lrn, pool, _stage(192, 5, 1), relu, lrn, pool]
    dense = ("InnerProduct", "inner_product_param { num_output: 200 }")
    return _chain(224, [*front, _stage(256, 3, 1), relu, pool, dense, ("Softmax", "")])


NETS = {
    "plain.cfg": _plain(),
    "mobile.cfg": _mobile(),
    "prelu.prototxt": _prelu(),
    "lrn.prototxt": _lrn(),
}


def write_weights(definition: Path, folder: Path) -> Path:
    """Write the definition's stand-in weights in its framework's own format."""
    conversion = lower(read(definition), Options.of(stand_in_weights=True))
    layers = {name: [np.array(b, "<f4") for b in own] for name, own in conversion.blobs.items()}
    # The kernels are scaled for batch normalisation that changes little.
    for blobs in layers.values():
        if len(blobs) == 5 or (len(blobs) == 3 and blobs[2].size == 1):  # Darknet's, or Caffe's
            mean, variance = blobs[2:4] if len(blobs) == 5 else blobs[:2]
            mean[:], variance[:] = 0, 1
    if conversion.framework == "darknet":
        path = folder / "stand-in.weights"
        parts = [struct.pack("<3iq", 0, 2, 0, 0)]
        parts += [blob.tobytes() for blobs in layers.values() for blob in blobs]
    else:
        path, parts = folder / "stand-in.caffemodel", [caffemodel(layers)]
    path.write_bytes(b"".join(parts))
    return path


def caffemodel(layers: dict[str, list[Array]]) -> bytes:
    """Encode each layer's float32 blobs."""
    parts = []
    for name, blobs in layers.items():
        shapes = (_field(7, _field(1, b"".join(map(_varint, blob.shape)))) for blob in blobs)
        stored = (s + _field(5, b.tobytes()) for s, b in zip(shapes, blobs, strict=True))
        parts.append(_field(100, _field(1, name.encode()), *(_field(7, b) for b in stored)))
    return b"".join(parts)


def _field(number: int, *parts: bytes) -> bytes:
    return b"".join([_varint(number << 3 | 2), _varint(sum(map(len, parts))), *parts])


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
