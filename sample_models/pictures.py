"""Random pictures of circles, squares and triangles, and the two ways of resizing them."""

import colorsys
import math
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch.nn import functional as F

NAMES = ("circle", "square", "triangle")

Colour = tuple[int, ...]


class Shape(NamedTuple):
    label: int
    box: tuple[float, float, float, float]  # Left, top, right, bottom, in pixels.
    colour: Colour


def draw(background: Image.Image, shapes: list[Shape], scale: int = 1) -> Image.Image:
    """The shapes on the background. A `scale` above 1 smooths their edges."""
    size = (background.width * scale, background.height * scale)
    picture = background.resize(size)
    pen = ImageDraw.Draw(picture)
    for label, box, colour in shapes:
        left, top, right, bottom = corners = [value * scale for value in box]
        match NAMES[label]:
            case "circle":
                pen.ellipse(corners, colour)
            case "square":
                pen.rectangle(corners, colour)
            case "triangle":
                pen.polygon([(left, bottom), (right, bottom), ((left + right) / 2, top)], colour)
    return picture.reduce(scale)


def wash(colours: np.ndarray, size: tuple[int, int]) -> Image.Image:
    """A smooth background from a small grid of colours."""
    grid = Image.fromarray(colours.clip(0, 255).astype(np.uint8))
    return grid.resize(size, Image.Resampling.BICUBIC)


def random_scene(rng: np.random.Generator, most: int) -> tuple[Image.Image, list[Shape]]:
    width = int(rng.integers(200, 360))
    height = int(width * rng.choice([0.6, 0.75, 0.75, 1, 1.3]))
    base = _random_colour(rng, saturation=rng.uniform(0, 0.6))
    cells = rng.integers(2, 7)
    background = wash(base + rng.normal(0, rng.uniform(0, 22), (cells, cells, 3)), (width, height))
    shapes: list[Shape] = []
    for _ in range(rng.integers(2, 18)):
        label = int(rng.integers(len(NAMES)))
        side = math.sqrt(width * height) * math.exp(rng.uniform(math.log(0.1), math.log(0.5)))
        tall = side * (rng.uniform(0.8, 1.05) if NAMES[label] == "triangle" else 1)
        left, top = rng.uniform(0, width - side), rng.uniform(0, height - tall)
        box = (left, top, left + side, top + tall)
        colour = _random_colour(rng, saturation=rng.uniform(0, 1))
        stands_out = math.dist(colour, base) > 90
        if (
            stands_out
            and len(shapes) < most
            and not any(_touch(box, other.box) for other in shapes)
        ):
            shapes.append(Shape(label, box, colour))
    return draw(background, shapes, scale=int(rng.integers(1, 3))), shapes


def showcase() -> tuple[Image.Image, list[Shape]]:
    """The sample picture, which is not among the training pictures."""
    dusk = np.array([[[22, 33, 62], [38, 36, 84]], [[18, 62, 84], [58, 42, 88]]])
    shapes = [
        Shape(0, (48, 52, 208, 212), (255, 183, 77)),
        Shape(2, (256, 44, 396, 168), (77, 208, 225)),
        Shape(1, (456, 76, 588, 208), (240, 98, 146)),
        Shape(1, (72, 304, 180, 412), (129, 212, 130)),
        Shape(2, (232, 252, 440, 436), (255, 122, 89)),
        Shape(0, (488, 296, 588, 396), (179, 157, 255)),
    ]
    return draw(wash(dusk, (640, 480)), shapes, scale=4), shapes


def stretch(picture: Image.Image, size: int, *, align_corners: bool) -> torch.Tensor:
    """RGB planes, bilinear with no antialiasing. Darknet aligns corners and OpenCV does not."""
    planes = torch.from_numpy(np.array(picture)).permute(2, 0, 1)[None].float()
    resized = F.interpolate(planes, (size, size), mode="bilinear", align_corners=align_corners)
    return resized[0].round().byte()


def _random_colour(rng: np.random.Generator, saturation: float) -> Colour:
    rgb = colorsys.hsv_to_rgb(rng.uniform(), saturation, rng.uniform(0.05, 1))
    return tuple(round(255 * value) for value in rgb)


def _touch(a: tuple[float, ...], b: tuple[float, ...]) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]
