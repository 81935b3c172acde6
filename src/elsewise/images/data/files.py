"""An image file becomes the 8-bit RGB picture that a viewer shows."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeAlias

import cv2
import numpy as np
import pydicom
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut, apply_voi
from pydicom.pixels.utils import pixel_array
from scipy.special import expit

from elsewise.errors import ElsewiseError
from elsewise.files.formats import IMAGE_NAME
from elsewise.store import AnyPath

Levels: TypeAlias = Mapping[str, tuple[float, float]]
"""For each kind of deep file in a set, the values that are shown as black and as white."""

MOST_PIXELS = 85_000_000
_TIFF_PHOTOMETRIC, _WHITE_IS_ZERO = 262, 0
_WHOLE, _FRACTIONAL = "whole numbers", "fractions"
_USUAL_WHITES = 1, 255, 4095, 65535
"""Files hold 8 or 12 bits in 16 without saying so; at full scale they would be black."""


class UnreadableError(ElsewiseError):
    """One image cannot be read. A job over many images skips it and goes on."""

    def __init__(self, source: object, cause: str) -> None:
        super().__init__(f"Cannot read {source}: {cause}. Replace it or leave it out.")
        self.source, self.cause = str(source), cause

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.source, self.cause)


class Extent(NamedTuple):
    kind: str
    low: float
    high: float


@dataclass(frozen=True)
class Deep:
    """Grey values of more than 8 bits, from a file that does not say which of them is white."""

    values: NDArray[Any]
    kind: str
    inverted: bool = False

    def extent(self) -> Extent:
        """The range of the values, without lone hot or dead pixels."""
        settled = cv2.medianBlur(self.values.astype(np.float32), 3)
        return Extent(self.kind, float(settled.min()), float(settled.max()))

    def picture(self, levels: Levels) -> Image.Image:
        """On the set's scale or, where the set has no file of this kind, on its own."""
        low, high = levels.get(self.kind) or levels_of([self.extent()])[self.kind]
        if self.values.max() > (limit := high + 2 * (high - low)) and (top := self.extent().high) > limit:
            raise ValueError(f"its values reach {top:g}, where white is {high:g} in the other images")
        return to_picture(self.values, low, high, self.inverted)


def levels_of(extents: Iterable[Extent]) -> dict[str, tuple[float, float]]:
    """One scale for all the files of a kind, so that equal values look equal."""
    spans: dict[str, tuple[float, float]] = {}
    for kind, low, high in extents:
        lowest, highest = spans.get(kind, (low, high))
        spans[kind] = min(low, lowest), max(high, highest)
    return {kind: _nominal(kind, *span) for kind, span in spans.items()}


def _nominal(kind: str, low: float, high: float) -> tuple[float, float]:
    if kind not in (_WHOLE, _FRACTIONAL) or low < 0 or high > _USUAL_WHITES[-1]:
        return low, high
    white = next(top for top in _USUAL_WHITES if high <= top)
    # Fractions have no word length, and often overshoot 1 a little.
    return 0, white if kind == _WHOLE or white <= max(4 * high, 1) else high


def is_image(path: Path) -> bool:
    """Whether a file in a folder is meant as an image. DICOM files often have no ending."""
    if IMAGE_NAME.fullmatch(path.name):
        return True
    if path.name == "DICOMDIR" or not path.is_file():
        return False
    with path.open("rb") as file:
        return _is_dicom(file)


def read(path: AnyPath, levels: Levels | None = None) -> Image.Image:
    """The picture in a file, upright. Raises `UnreadableError` with the cause."""
    with as_unreadable(path):
        image = decode(path)
        return image.picture(levels or {}) if isinstance(image, Deep) else image


@contextmanager
def as_unreadable(path: AnyPath) -> Iterator[None]:
    """Decoders raise almost anything on a damaged file."""
    try:
        yield
    except UnidentifiedImageError as error:
        cause = "it is not an image" if Path(path).stat().st_size else "the file is empty"
        raise UnreadableError(path, cause) from error
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0] or type(error).__name__
        raise UnreadableError(path, cause.rstrip(".")) from error


def decode(path: AnyPath) -> Image.Image | Deep:
    """A file's size is checked before any pixel is decoded."""
    with Path(path).open("rb") as file:
        if _is_dicom(file):
            return _dicom(pydicom.dcmread(file))
        with Image.open(file) as image:
            _check_size(*image.size)
            # The image is not the caller's, so it need not be copied.
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
            return as_shown(image, upright=False)


def as_shown(image: Image.Image, upright: bool = True) -> Image.Image | Deep:
    """Any Pillow image as 8-bit RGB or deep grey. Transparent parts are white, as on a page."""
    # Pillow turns white-is-zero TIFFs the right way only up to 8 bits.
    inverted = getattr(image, "tag_v2", {}).get(_TIFF_PHOTOMETRIC) == _WHITE_IS_ZERO
    image = ImageOps.exif_transpose(image) if upright else image
    if image.mode[0] in "IF":
        values = np.nan_to_num(np.asarray(image), posinf=0, neginf=0)
        return Deep(values, _FRACTIONAL if image.mode == "F" else _WHOLE, inverted)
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


def _is_dicom(file: IO[bytes]) -> bool:
    magic = file.read(132)[128:]
    file.seek(0)
    return magic == b"DICM"


def _dicom(scan: pydicom.Dataset) -> Image.Image | Deep:
    """The first frame, through the steps of DICOM PS3.3 C.11: modality, values of interest, polarity."""
    _check_size(scan.Columns, scan.Rows)
    stored = _first_frame(scan)
    if scan.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(stored, scan)[..., :3]
        return to_picture(colours, 0, np.iinfo(colours.dtype).max)
    if stored.ndim == 3:
        return to_picture(stored, 0, 2**scan.BitsStored - 1)
    values = apply_modality_lut(stored, _of_frame(scan, "PixelValueTransformationSequence"))
    inverted = (
        scan.PhotometricInterpretation == "MONOCHROME1" or scan.get("PresentationLUTShape") == "INVERSE"
    )
    if (shares := _values_of_interest(values, _of_frame(scan, "FrameVOILUTSequence"))) is not None:
        return to_picture(shares, 0, 1, inverted)
    if (padding := stored == scan.get("PixelPaddingValue", np.nan)).any() and not padding.all():
        values = np.where(padding, values[~padding].min(), values)
    return Deep(values, f"DICOM of {scan.get('BitsStored', scan.BitsAllocated)} bits", inverted)


def _first_frame(scan: pydicom.Dataset) -> NDArray[Any]:
    try:
        return pixel_array(scan, index=0)
    except RuntimeError as error:
        syntax = scan.file_meta.TransferSyntaxUID
        if not syntax.is_compressed:
            raise
        name = syntax.name.partition(",")[0]
        raise ValueError(
            f"nothing installed decodes its {name}; pip install python-gdcm adds a decoder"
        ) from error


def _of_frame(scan: pydicom.Dataset, sequence: str) -> pydicom.Dataset:
    """An enhanced file keeps a step's settings with the frame, or with all frames."""
    for groups in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        if scan.get(groups) and (found := scan[groups][0].get(sequence)):
            settings = pydicom.Dataset(found[0])
            # A table's byte order is that of the file.
            settings.file_meta = scan.file_meta
            return settings
    return scan


def _values_of_interest(values: NDArray[Any], settings: pydicom.Dataset) -> NDArray[Any] | None:
    """Shares of white, by the file's first table or else its first window."""
    if tables := settings.get("VOILUTSequence"):
        looked_up = apply_voi(np.rint(values).astype(np.int64), settings)
        return np.asarray(looked_up / (2 ** tables[0].LUTDescriptor[2] - 1))
    if not settings.get("WindowWidth") or settings.get("WindowCenter") is None:
        return None
    centre, width = (float(np.ravel(value)[0]) for value in (settings.WindowCenter, settings.WindowWidth))
    function = settings.get("VOILUTFunction")
    if function == "SIGMOID":
        return np.asarray(expit(4 * (values - centre) / width))
    if function == "LINEAR_EXACT":
        return np.asarray((values - centre) / width + 0.5)
    return (values - centre + 0.5) / (width - 1) + 0.5 if width > 1 else values > centre - 0.5


def _check_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise ValueError(f"{width} x {height} pixels is past the limit of {MOST_PIXELS:,}")
