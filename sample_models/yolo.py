"""The net of shapes-yolo.cfg, its loss, and Darknet's weights format."""

import struct
from pathlib import Path

import torch
from blocks import SIZE, Block, Detector, cells, centred, cornered, float_bytes, overlaps
from pictures import NAMES
from torch import Tensor, nn
from torch.nn import functional as F

GRID = SIZE // 16
ANCHORS = torch.tensor([[1.2, 1.2], [2.8, 2.8]])  # In cells.


def reorg(x: Tensor) -> Tensor:
    n, c, h, w = x.shape
    blocks = x.reshape(n, c // 4 * h, 2, w, 2)
    return blocks.permute(0, 2, 4, 1, 3).reshape(n, c * 4, h // 2, w // 2)


class Yolo(Detector):
    align_corners = True

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(
            Block(3, 16, stride=2), Block(16, 24, stride=2), Block(24, 32, stride=2), Block(32, 32)
        )
        self.coarse = nn.Sequential(Block(32, 64, stride=2), Block(64, 64))
        self.passthrough = Block(32, 4, size=1)
        self.joined = Block(16 + 64, 64)
        self.head = nn.Conv2d(64, len(ANCHORS) * (5 + len(NAMES)), 1)

    def forward(self, pictures: Tensor) -> Tensor:
        """[N, row, column, anchor, (x, y, w, h, objectness, classes)], not decoded."""
        fine = self.fine(pictures / 255)
        both = torch.cat([reorg(self.passthrough(fine)), self.coarse(fine)], 1)
        out: Tensor = self.head(self.joined(both))
        return out.permute(0, 2, 3, 1).reshape(len(out), GRID, GRID, len(ANCHORS), -1)

    def loss(self, pictures: Tensor, truths: Tensor) -> Tensor:
        out = self(pictures)
        # The cell that holds a shape's centre answers for it, with the closest anchor.
        present = truths[..., 0] >= 0
        image, shapes = present.nonzero()[:, 0], truths[present]
        centres, sizes = centred(shapes[:, 1:] * GRID)
        column, row = centres.long().T
        anchor = (sizes[:, None] / ANCHORS).log().abs().sum(-1).argmin(1)
        chosen = out[image, row, column, anchor]
        place = F.l1_loss(chosen[:, :2].sigmoid(), centres.frac(), reduction="sum")
        size = F.l1_loss(chosen[:, 2:4], (sizes / ANCHORS[anchor]).log(), reduction="sum")
        label = F.cross_entropy(chosen[:, 5:], shapes[:, 0].long(), reduction="sum")

        # Other boxes are background, unless they fit a shape well.
        boxes = cornered(cells(GRID) + out[..., :2].sigmoid(), out[..., 2:4].exp() * ANCHORS) / GRID
        fit = overlaps(boxes.detach()[..., None, :], truths[:, None, None, None, :, 1:]).amax(-1)
        is_object = torch.zeros_like(fit)
        is_object[image, row, column, anchor] = 1
        counts = ((fit < 0.7) | (is_object > 0)).float()
        found = F.binary_cross_entropy_with_logits(out[..., 4], is_object, counts, reduction="sum")
        return (2 * place + 3 * size + label + found) / len(shapes)

    def save(self, folder: Path) -> None:
        tensors: list[Tensor] = []
        for block in self.modules():
            if isinstance(block, Block):
                norm = block.norm
                tensors += [norm.bias, norm.weight, *block.statistics(), block.conv.weight]
        tensors += [self.head.get_parameter("bias"), self.head.weight]
        header = struct.pack("<iiiq", 0, 2, 0, 0)  # Version 0.2.0, and a picture counter.
        (folder / "shapes-yolo.weights").write_bytes(header + b"".join(map(float_bytes, tensors)))
