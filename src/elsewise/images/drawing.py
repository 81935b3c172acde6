"""Small pictures for reports. They are drawn afresh, so they carry none of a file's metadata."""

from collections.abc import Sequence
from io import BytesIO

import cv2
import numpy as np
from PIL import Image

from elsewise.arrays import Bools

_COLOURS = (40, 150, 255), (255, 150, 20), (40, 200, 130), (230, 100, 200), (245, 230, 60), (255, 255, 255)


def thumbnail(picture: Image.Image, side: int) -> Image.Image:
    """The picture with its longer side this long."""
    width, height = (max(1, round(length * side / max(picture.size))) for length in picture.size)
    return picture.resize((width, height), Image.Resampling.BICUBIC)


def outlined(picture: Image.Image, regions: Sequence[Bools] = ()) -> bytes:
    """A JPEG with the regions outlined, and the rest dimmed."""
    pixels = np.array(picture)
    if (marked := np.any(regions, axis=0)).any():
        pixels[~marked] = 0.65 * pixels[~marked]
    for region, colour in zip(regions, _COLOURS, strict=False):
        outlines = cv2.findContours(region.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
        smooth = [cv2.approxPolyDP(outline, 0.8, True) for outline in outlines]
        cv2.polylines(pixels, smooth, True, colour, 2, cv2.LINE_AA)
    Image.fromarray(pixels).save(file := BytesIO(), "JPEG", quality=88)
    return file.getvalue()
