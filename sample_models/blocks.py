"""What the two detectors share."""

from abc import ABC, abstractmethod
from pathlib import Path

import torch
from torch import Tensor, nn

SIZE = 128  # Both nets take SIZE x SIZE pictures.


class Detector(nn.Module, ABC):
    """Takes RGB pictures in 0..255."""

    align_corners: bool
    """How its framework resizes pictures."""

    @abstractmethod
    def loss(self, pictures: Tensor, truths: Tensor) -> Tensor:
        """`truths` is [N, shapes, 5]: a label, or -1 for padding, then corners in 0..1."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write the weights in the legacy format."""


class Block(nn.Module):
    """Convolution, batch normalisation and a leaky ReLU."""

    def __init__(self, inputs: int, outputs: int, size: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.leaky_relu(self.norm(self.conv(x)), 0.1)

    def statistics(self) -> tuple[Tensor, Tensor]:
        """The mean and variance that normalise the convolution's output."""
        return self.norm.get_buffer("running_mean"), self.norm.get_buffer("running_var")


def overlaps(a: Tensor, b: Tensor) -> Tensor:
    """Intersection over union of boxes given by corners; the other axes broadcast."""
    sides = torch.minimum(a[..., 2:], b[..., 2:]) - torch.maximum(a[..., :2], b[..., :2])
    shared = sides.clamp(min=0).prod(-1)
    return shared / (centred(a)[1].prod(-1) + centred(b)[1].prod(-1) - shared)


def centred(corners: Tensor) -> tuple[Tensor, Tensor]:
    """Centres and sizes."""
    return (corners[..., :2] + corners[..., 2:]) / 2, corners[..., 2:] - corners[..., :2]


def cornered(centres: Tensor, sizes: Tensor) -> Tensor:
    return torch.cat([centres - sizes / 2, centres + sizes / 2], -1)


def cells(count: int) -> Tensor:
    """The (column, row) of each cell of a square map, as [rows, columns, 1, 2]."""
    steps = torch.arange(count, dtype=torch.float32)
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy"), -1)[:, :, None]


def float_bytes(tensor: Tensor) -> bytes:
    return tensor.detach().numpy().astype("<f4").tobytes()
