"""Turned boxes: rows of a centre, a height, a width, and degrees against the clock."""

import math

import numpy as np

from ortops.converter.frontends.blocks.suppression import keep_in_turn
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import reduce, split


def turned(x: Tensor, y: Tensor, degrees: Tensor) -> tuple[Tensor, Tensor]:
    cos, sin = op.Cos(radians := degrees * (math.pi / 180)), op.Sin(radians)
    return x * cos + y * sin, y * cos - x * sin


def _unit(x: Tensor) -> Tensor:
    return op.Clip(x, -1.0, 1.0)


def overlaps(box: Tensor, others: Tensor) -> Tensor:
    """Return the intersection over union of one box with each of the others.

    Seen from the first, which is then the square from -1 to 1, the intersection is the signed
    area under another's four sides, cut to that square.
    """
    own_x, own_y, own_height, own_width, own_angle = split(box, [1] * 5, 1)
    x, y, height, width, angle = split(others, [1] * 5, 1)
    centre = turned(x - own_x, y - own_y, -own_angle)
    signs = np.array([[-1, 1, 1, -1, -1], [-1, -1, 1, 1, -1]])
    ring = turned(width * signs[0], height * signs[1], angle - own_angle)
    (x0, x1), (y0, y1) = (
        [op.Gather((c * 2 + r) / side, [*range(n, n + 4)], axis=1) for n in (0, 1)]
        for c, r, side in zip(centre, ring, (own_width, own_height), strict=True)
    )
    run = op.Where(op.Abs(x1 - x0) < 1e-9, 1.0, x1 - x0)
    start, end = (y0 + (y1 - y0) * op.Clip((_unit(x) - x0) / run, 0.0, 1.0) for x in (x0, x1))
    low, high = (_unit(y) * (y - _unit(y) * 0.5) for y in (start, end))  # the integral of _unit
    is_level = op.Abs(end - start) < 1e-3
    mean = op.Where(is_level, _unit(start), (high - low) / op.Where(is_level, 1.0, end - start))
    area = own_width * own_height
    shared = op.Abs(reduce("Sum", mean * (_unit(x1) - _unit(x0)), [1])) * area * 0.25
    return reduce("Sum", shared / (area + width * height - shared), [1], keep=False)


def suppress(boxes: Tensor, valid: Tensor, threshold: float, limit: int) -> Tensor:
    """Mask up to `limit` survivors among boxes that are sorted best first."""
    return keep_in_turn(
        valid, limit, lambda first: [overlaps(op.Gather(boxes, first), boxes) > threshold]
    )
