"""An image file becomes the 8-bit RGB picture that a viewer shows."""

from pathlib import Path
from typing import IO, Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut, apply_voi
from pydicom.pixels.utils import pixel_array

from elsewise.errors import ElsewiseError
from elsewise.files.formats import IMAGE_NAME
from elsewise.store import AnyPath

MOST_PIXELS = 85_000_000
_TIFF_PHOTOMETRIC, _WHITE_IS_ZERO = 262, 0


class UnreadableError(ElsewiseError):
    """One image cannot be read. A job over many images skips it and goes on."""

    def __init__(self, source: object, cause: str) -> None:
        super().__init__(f"Cannot read {source}: {cause}. Replace it or leave it out.")
        self.source, self.cause = str(source), cause

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.source, self.cause)


def is_image(path: Path) -> bool:
    """Whether a file in a folder is meant as an image. DICOM files often have no ending."""
    if IMAGE_NAME.fullmatch(path.name):
        return True
    if path.name == "DICOMDIR" or not path.is_file():
        return False
    with path.open("rb") as file:
        return _is_dicom(file)


def read(path: AnyPath) -> Image.Image:
    """The picture in a file, upright. Raises `UnreadableError` with the cause."""
    try:
        with Path(path).open("rb") as file:
            return decode(file)
    except UnidentifiedImageError as error:
        cause = "it is not an image" if Path(path).stat().st_size else "the file is empty"
        raise UnreadableError(path, cause) from error
    # Decoders raise almost anything on a damaged file.
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0] or type(error).__name__
        raise UnreadableError(path, cause.rstrip(".")) from error


def decode(file: IO[bytes]) -> Image.Image:
    """The picture in an open file. Its size is checked before any pixel is decoded."""
    if _is_dicom(file):
        return _dicom(pydicom.dcmread(file))
    with Image.open(file) as image:
        _check_size(*image.size)
        return as_shown(image)


def as_shown(image: Image.Image) -> Image.Image:
    """Any Pillow image as upright 8-bit RGB. Transparent parts are white, as on a page."""
    # Pillow turns white-is-zero TIFFs the right way only up to 8 bits.
    inverted = getattr(image, "tag_v2", {}).get(_TIFF_PHOTOMETRIC) == _WHITE_IS_ZERO
    image = ImageOps.exif_transpose(image)
    if image.mode[0] in "IF":
        values = np.nan_to_num(np.asarray(image), posinf=0, neginf=0)
        return to_picture(values, *_nominal_range(values), inverted=inverted)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return in_mode(image, "RGB")


def in_mode(image: Image.Image, mode: str) -> Image.Image:
    """`convert` copies even where nothing changes, which for a photograph takes half as long as decoding."""
    return image if image.mode == mode else image.convert(mode)


def to_picture(values: NDArray[Any], low: float, high: float, inverted: bool = False) -> Image.Image:
    """Grey or RGB values as a picture, with `low` black and `high` white."""
    shares = np.clip((values.astype(np.float32) - low) / (high - low or 1), 0, 1)
    levels = np.rint(255 * (1 - shares if inverted else shares)).astype(np.uint8)
    return Image.fromarray(levels).convert("RGB")


def _nominal_range(values: NDArray[Any]) -> tuple[float, float]:
    """Files hold 8 or 12 bits in 16 without saying so; at full scale they would be black."""
    low, high = float(values.min()), float(values.max())
    if low < 0 or high > 65535:
        return low, high
    return 0, next(top for top in (1, 255, 4095, 65535) if high <= top)


def _is_dicom(file: IO[bytes]) -> bool:
    magic = file.read(132)[128:]
    file.seek(0)
    return magic == b"DICM"


def _dicom(scan: pydicom.Dataset) -> Image.Image:
    _check_size(scan.Columns, scan.Rows)
    values = pixel_array(scan, index=0)
    if scan.PhotometricInterpretation == "PALETTE COLOR":
        values = apply_color_lut(values, scan)
    if values.ndim == 3:
        return to_picture(values, *_nominal_range(values))
    values = apply_voi(apply_modality_lut(values, scan), scan)
    low, high = float(values.min()), float(values.max())
    if scan.get("WindowWidth") and scan.get("WindowCenter") is not None and not scan.get("VOILUTSequence"):
        centre, width = (float(np.ravel(value)[0]) for value in (scan.WindowCenter, scan.WindowWidth))
        low, high = centre - width / 2, centre + width / 2 - 1
    return to_picture(values, low, high, inverted=scan.PhotometricInterpretation == "MONOCHROME1")


def _check_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise ValueError(f"{width} x {height} pixels is past the limit of {MOST_PIXELS:,}")
