import io

import numpy as np
import pytest
from nets import PICTURE
from PIL import Image

from ortops.core.pictures import read_picture

RGB = np.random.default_rng(0).integers(0, 4, (5, 7, 3), np.uint8) * 85
GREY = RGB[..., :1].repeat(3, 2)
WIDE = ["int32", "uint16", "float32"]


def saved(picture, kind="PNG", **options):
    picture.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved(Image.fromarray(np.rot90(RGB)), exif=exif)


FORMS = {
    "grey": (saved(Image.fromarray(GREY[..., 0])), GREY),
    "grey and alpha": (saved(Image.fromarray(GREY[..., 0]).convert("LA")), GREY),
    "alpha": (saved(Image.fromarray(RGB).convert("RGBA")), RGB),
    "palette": (saved(Image.fromarray(RGB).quantize(), transparency=b"\x80\x40"), RGB),
    "16-bit": (saved(Image.fromarray(GREY[..., 0] * np.uint16(257))), GREY),
    "16-bit PGM": (saved(Image.fromarray(GREY[..., 0] * np.uint16(257)), "PPM"), GREY),
    "floats": (saved(Image.fromarray(GREY[..., 0] / np.float32(255)), "TIFF"), GREY),
    "CMYK": (saved(Image.fromarray(RGB).convert("CMYK"), "TIFF"), RGB),
    "EXIF rotation": (turned(), RGB),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", FORMS)
def test_pictures_as_people_save_them(form):
    data, want = FORMS[form]
    np.testing.assert_array_equal(read_picture(data), want)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"text", "not a picture"),
        (PICTURE.read_bytes()[:3000], "truncated"),
        *((saved(Image.fromarray(GREY[..., 0].astype(t)), "TIFF"), "what white is") for t in WIDE),
    ],
    ids=["text", "cut", *WIDE],
)
def test_broken_pictures(data, cause):
    with pytest.raises(ValueError, match=cause):
        read_picture(data)
