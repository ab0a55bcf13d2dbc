"""The net of shapes-ssd.prototxt, its loss, and Caffe's weights format."""

from pathlib import Path

import torch
from blocks import SIZE, Block, Detector, cells, centred, cornered, float_bytes, overlaps
from pictures import NAMES
from torch import Tensor, nn
from torch.nn import functional as F

CLASSES = 1 + len(NAMES)  # The background comes first.
MAPS = ((SIZE // 8, 16, 32), (SIZE // 16, 36, 80))  # Cells along a side, min_size, max_size.
CENTRE_VARIANCE, SIZE_VARIANCE = 0.1, 0.2
NEGATIVES_PER_POSITIVE = 3


def priors() -> Tensor:
    """Two squares for each cell of each map, as corners."""
    boxes = []
    for count, small, large in MAPS:
        sides = torch.tensor([[small], [(small * large) ** 0.5]]) / SIZE
        boxes.append(cornered((cells(count) + 0.5) / count, sides).reshape(-1, 4))
    return torch.cat(boxes)


class Ssd(Detector):
    align_corners = False

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(
            Block(3, 16, stride=2), Block(16, 24, stride=2), Block(24, 32, stride=2), Block(32, 32)
        )
        self.coarse = nn.Sequential(Block(32, 64, stride=2), Block(64, 64))
        # A head gives the box offsets of both priors, then their class scores.
        self.heads = nn.ModuleList(nn.Conv2d(n, 2 * (4 + CLASSES), 3, padding=1) for n in (32, 64))
        self.priors = priors()

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """Offsets [N, priors, 4] and scores [N, priors, classes]."""
        fine = self.fine(pictures.flip(1) / 128 - 1)
        maps = zip(self.heads, (fine, self.coarse(fine)), strict=True)
        out = torch.cat([head(x).permute(0, 2, 3, 1).flatten(1, 2) for head, x in maps], 1)
        return out[..., :8].reshape(len(out), -1, 4), out[..., 8:].reshape(len(out), -1, CLASSES)

    def loss(self, pictures: Tensor, truths: Tensor) -> Tensor:
        offsets, scores = self(pictures)
        # A prior answers for the shape that it fits well, and each shape gets its best prior.
        fits = overlaps(self.priors[:, None], truths[:, None, :, 1:])
        fits[(fits == fits.amax(1, keepdim=True)) & (fits > 0)] = 1
        fit, shape = fits.max(2)
        matched = truths[torch.arange(len(truths))[:, None], shape]
        positive, near = fit > 0.5, fit > 0.35

        centres, sizes = centred(matched[near][:, 1:])
        prior_centres, prior_sizes = centred(self.priors[near.nonzero()[:, 1]])
        moves = (centres - prior_centres) / prior_sizes / CENTRE_VARIANCE
        growths = (sizes / prior_sizes).log() / SIZE_VARIANCE
        place = F.smooth_l1_loss(offsets[near], torch.cat([moves, growths], 1), beta=0.2)

        labels = torch.where(positive, matched[..., 0] + 1, 0).long()
        errors = F.cross_entropy(scores.transpose(1, 2), labels, reduction="none")
        count = int(positive.sum())
        hardest = errors[~near].topk(NEGATIVES_PER_POSITIVE * count).values
        # Near misses may count as their shape or as background, but not as another shape.
        chances = scores[near].softmax(1)
        allowed = chances[:, 0] + chances.gather(1, matched[near][:, :1].long() + 1)[:, 0]
        label: Tensor = (errors[positive].sum() + hardest.sum()) / count - allowed.log().mean()
        return 3 * place + label

    def save(self, folder: Path) -> None:
        layers = []
        blocks = [block for block in self.modules() if isinstance(block, Block)]
        for i, block in enumerate(blocks, 1):
            layers += [
                _layer(f"conv{i}", "Convolution", block.conv.weight),
                _layer(f"conv{i}/bn", "BatchNorm", *block.statistics(), torch.ones(1)),
                _layer(f"conv{i}/scale", "Scale", block.norm.weight, block.norm.bias),
            ]
        for i, head in enumerate(self.heads, 1):
            layers.append(_layer(f"head{i}", "Convolution", *head.parameters()))
        (folder / "shapes-ssd.caffemodel").write_bytes(_field(1, b"shapes-ssd") + b"".join(layers))


def _layer(name: str, kind: str, *blobs: Tensor) -> bytes:
    """A net's field 100: name (1), type (2) and blobs (7) of values (5) and a shape (7)."""
    content = _field(1, name.encode()) + _field(2, kind.encode())
    for blob in blobs:
        shape = _field(1, b"".join(map(_varint, blob.shape)))
        content += _field(7, _field(5, float_bytes(blob)) + _field(7, shape))
    return _field(100, content)


def _field(number: int, content: bytes) -> bytes:
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
