"""Every kind of file gives what a viewer shows, and a bad one says why it cannot."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset, FileMetaDataset, dcmread
from pydicom.encaps import encapsulate
from pydicom.uid import JPEGLosslessSV1, SecondaryCaptureImageStorage

from elsewise import ElsewiseError
from elsewise.images.data.files import UnreadableError, read
from elsewise.images.data.inventory import list_images

from .. import planted

RAMP = np.tile(np.linspace(0, 255, 32).round().astype(np.uint8), (16, 1))


def write_dicom(path, values, polarity="MONOCHROME2", **tags):
    scan = Dataset()
    scan.file_meta = FileMetaDataset()
    scan.set_pixel_data(values, polarity, 8 * values.itemsize)
    scan.SOPClassUID = SecondaryCaptureImageStorage
    scan.update(tags)
    scan.save_as(path, enforce_file_format=True)


def deep(factor):
    return Image.fromarray(RAMP.astype(np.uint16) * factor)


def turned(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(RAMP).rotate(90, expand=True).save(path, exif=exif, quality=100)


WRITERS = {
    "grey.png": lambda path: Image.fromarray(RAMP).save(path),
    "palette.gif": lambda path: Image.fromarray(RAMP).convert("P").save(path),
    "alpha.png": lambda path: Image.fromarray(RAMP).convert("RGBA").save(path),
    "cmyk.JPG": lambda path: Image.fromarray(RAMP).convert("RGB").convert("CMYK").save(path, quality=100),
    "16-bit.png": lambda path: deep(257).save(path),
    "16-bit.tif": lambda path: deep(257).save(path),
    "12-bit.png": lambda path: deep(16).save(path),
    "white-is-zero.tif": lambda path: Image.fromarray(~np.asarray(deep(257))).save(path, tiffinfo={262: 0}),
    "float.tif": lambda path: Image.fromarray((RAMP / 255).astype(np.float32)).save(path),
    "turned.jpg": turned,
    "plain.dcm": lambda path: write_dicom(path, np.asarray(deep(16))),
    "inverted.dcm": lambda path: write_dicom(path, 4080 - np.asarray(deep(16)), "MONOCHROME1"),
    "colour.dcm": lambda path: write_dicom(path, np.dstack([RAMP] * 3), "RGB"),
    "IM0001": lambda path: write_dicom(path, RAMP),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_same_ramp(name, tmp_path):
    WRITERS[name](tmp_path / name)
    [found] = list_images(tmp_path).sources
    picture = read(found)
    assert picture.mode == "RGB"
    assert np.abs(np.asarray(picture, int) - RAMP[..., None]).max() <= 3


def test_a_dicom_window_applies_after_rescaling(tmp_path):
    values = np.array([[0, 1000, 1050, 1099, 3000]], np.uint16)
    write_dicom(
        tmp_path / "ct.dcm", values, RescaleSlope=1, RescaleIntercept=-1000, WindowCenter=50, WindowWidth=100
    )
    assert np.asarray(read(tmp_path / "ct.dcm"))[0, :, 0].tolist() == [0, 0, 129, 255, 255]


def test_transparent_pixels_do_not_show_what_lies_under_them(tmp_path):
    Image.new("RGBA", (4, 4), (255, 0, 0, 0)).save(tmp_path / "clear.png")
    assert read(tmp_path / "clear.png").getpixel((0, 0)) == (255, 255, 255)


def write_giant(path):
    planted.scene(0).save(path)
    content = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", 40_000, 25_000) + content[24:29]
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])


def test_stray_files_are_ignored_and_bad_ones_are_listed_with_their_cause(tmp_path, explain):
    good = planted.write(tmp_path, 24)
    clean = tmp_path / "clean"
    for stray in (".DS_Store", "Thumbs.db", "._0001.png", "notes.txt"):
        (clean / stray).write_bytes(b"stray")
    (clean / "empty.jpg").touch()
    (clean / "text.png").write_text("no picture")
    (clean / "cut.png").write_bytes(good[0].read_bytes()[:300])
    write_giant(clean / "giant.png")

    with pytest.warns(UserWarning, match="Skipped 4"):
        vision = explain(images=tmp_path)

    expected = {
        "cut.png": "truncated",
        "empty.jpg": "empty",
        "giant.png": "pixels",
        "text.png": "not an image",
    }
    assert list(vision.skipped) == [str(clean / name) for name in expected]
    assert all(cause in vision.skipped[str(clean / name)] for name, cause in expected.items())
    assert "clean/empty.jpg (the file is empty)" in str(vision.rules(evidence=False))


def test_a_bad_file_in_a_list_is_an_error_since_rows_must_line_up(vision, paths, tmp_path):
    with pytest.raises(UnreadableError, match=r"gone\.png: No such file"):
        vision.predict([paths[0], tmp_path / "gone.png"])


def test_a_folder_of_bad_files_is_one_error(tmp_path, explain):
    (tmp_path / "empty.png").touch()
    with pytest.raises(ElsewiseError, match="None of the 1 images"):
        explain(images=tmp_path)


def shown(path):
    return np.asarray(read(path))[0, :, 0].tolist()


def dataset(**tags):
    item = Dataset()
    item.update(tags)
    return item


def test_a_dicom_table_of_values_comes_before_its_window(tmp_path):
    table = dataset(LUTDescriptor=[4, 10, 16])
    table.add_new("LUTData", "US", [0, 13107, 52428, 65535])
    values = np.array([[0, 10, 11, 12, 13, 900]], np.uint16)
    write_dicom(tmp_path / "cr.dcm", values, VOILUTSequence=[table], WindowCenter=500, WindowWidth=1000)
    assert shown(tmp_path / "cr.dcm") == [0, 0, 51, 204, 255, 255]


@pytest.mark.parametrize(
    ("function", "wanted"), [("SIGMOID", [5, 30, 128, 225]), ("LINEAR_EXACT", [0, 0, 128, 255])]
)
def test_a_dicom_window_follows_its_function(function, wanted, tmp_path):
    values = np.array([[0, 50, 100, 150]], np.uint16)
    write_dicom(tmp_path / "mg.dcm", values, WindowCenter=100, WindowWidth=100, VOILUTFunction=function)
    assert shown(tmp_path / "mg.dcm") == wanted


@pytest.mark.parametrize("groups", ["SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"])
def test_an_enhanced_dicom_file_keeps_its_settings_with_the_frames(groups, tmp_path):
    settings = dataset(
        PixelValueTransformationSequence=[dataset(RescaleSlope=1, RescaleIntercept=-1000)],
        FrameVOILUTSequence=[dataset(WindowCenter=50, WindowWidth=100)],
    )
    frames = np.array([[[0, 1000, 1050, 1099, 3000]], [[0] * 5]], np.uint16)
    write_dicom(tmp_path / "ct.dcm", frames, **{groups: [settings]})
    assert shown(tmp_path / "ct.dcm") == [0, 0, 129, 255, 255]


def test_a_dicom_file_without_a_decoder_names_one(tmp_path):
    write_dicom(tmp_path / "cr.dcm", np.zeros((4, 4), np.uint16))
    scan = dcmread(tmp_path / "cr.dcm")
    scan.file_meta.TransferSyntaxUID, scan.PixelData = JPEGLosslessSV1, encapsulate([b"\xff\xd8\xff\xd9"])
    scan.save_as(tmp_path / "cr.dcm")
    with pytest.raises(UnreadableError, match=r"JPEG Lossless.*pip install python-gdcm"):
        read(tmp_path / "cr.dcm")
