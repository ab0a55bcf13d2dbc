"""Read pictures as people save them, and draw boxes on them."""

import io
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
from PIL import Image, ImageColor, ImageDraw, ImageFont, ImageOps, UnidentifiedImageError

Pixels = npt.NDArray[np.uint8]


def read_picture(source: str | os.PathLike[str] | bytes) -> Pixels:
    """Return [height, width, 3] RGB, upright. Alpha is dropped, as Darknet and OpenCV drop it."""
    name = "<picture>" if isinstance(source, bytes) else os.fspath(source)
    try:
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source) as stored:
            return pixels_of(stored, name)
    except UnidentifiedImageError as error:
        raise ValueError(f"{name}: it is not a picture in a known format") from error
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        reason = getattr(error, "strerror", None) or error
        raise ValueError(f"{name}: cannot read the picture: {reason}") from error


def pixels_of(stored: Image.Image, name: str = "<picture>") -> Pixels:
    """Return an open picture as `read_picture` does."""
    picture = ImageOps.exif_transpose(stored)
    if picture.mode[0] in "IF":  # Pillow would clip these to 255, not scale them
        values = np.asarray(picture)
        wide = picture.mode.startswith("I;16") or stored.format in ("PNG", "PPM")
        white = 1 if picture.mode == "F" else 65535 if wide else 0
        low, high = values.min(), values.max()
        # Sixteen bits that hold only 8-bit numbers would come out black.
        if not 0 <= low <= high <= white or 0 < high < 256 < white:
            raise ValueError(
                f"{name}: its {values.dtype.name} values run from {low} to {high}, which does not "
                "tell what white is; save it with 8 bits"
            )
        picture = Image.fromarray(np.rint(values * (255 / (white or 1))).astype(np.uint8))
    return np.asarray(picture.convert("RGBA" if picture.mode == "P" else "RGB"))[..., :3]


def as_fed(pixels: Pixels, settings: Mapping[str, Any]) -> Pixels:
    """Give RGB pixels the order and any fixed size that a file's preprocessing takes."""
    if (size := settings.get("picture_size")) and list(pixels.shape[:2]) != list(size):
        resized = Image.fromarray(pixels).resize(size[::-1], Image.Resampling.BILINEAR)
        pixels = np.asarray(resized)
    return pixels[..., ::-1] if settings["picture"] == "bgr" else pixels


def draw_boxes(pixels: Pixels, boxes: Iterable[tuple[Sequence[float], str, int]]) -> Image.Image:
    """Draw each (corners in pixels, caption, class index)."""
    picture = Image.fromarray(pixels)
    pen, line = ImageDraw.Draw(picture), max(1, round(max(picture.size) / 320))
    font = ImageFont.load_default(8 + 4 * line)
    for (x1, y1, x2, y2), caption, index in boxes:
        colour = ImageColor.getrgb(f"hsv({(index * 137 + 50) % 360}, 70%, 100%)")
        left, right = sorted(np.clip([x1, x2], 0, picture.width - 1).tolist())
        top, bottom = sorted(np.clip([y1, y2], 0, picture.height - 1).tolist())
        pen.rectangle((left, top, right, bottom), outline=colour, width=line)
        _, _, width, height = pen.textbbox((2 * line, 2 * line), caption, font)
        left, top = max(0, min(left, picture.width - width)), max(0, top - height)
        pen.rectangle((left, top, left + width, top + height), fill=colour)
        pen.text((left + line, top + line / 2), caption, fill="black", font=font)
    return picture


def encode_picture(picture: Image.Image, path: Path) -> bytes:
    """Encode in the format that the file name asks for."""
    kind = Image.registered_extensions().get(path.suffix.lower())
    if kind not in Image.SAVE:
        raise ValueError(f"{path}: cannot write a picture of this type; use .png or .jpg")
    picture.save(encoded := io.BytesIO(), kind)
    return encoded.getvalue()
