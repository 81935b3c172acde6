"""Regions land on the right pixels of the file, whatever the preprocessing did."""

import pytest
from PIL import Image, ImageOps
from torchvision import transforms

from elsewise import ElsewiseError
from elsewise.images.data.geometry import find_view
from elsewise.images.data.preprocessing import Pipeline

from .. import planted

TENSOR = transforms.ToTensor()
CROP = transforms.Compose([transforms.Resize(80), transforms.CenterCrop(64), TENSOR])


def standardised(image):
    tensor = CROP(image)
    return (tensor - tensor.mean()) / tensor.std()


@pytest.mark.parametrize(
    ("transform", "edges"),
    [
        (lambda image: TENSOR(image.resize((64, 48))), (0, 0, 1, 1)),
        (CROP, (0.3, 0.1, 0.7, 0.9)),
        (standardised, (0.3, 0.1, 0.7, 0.9)),
        (lambda image: 1 - CROP(image) ** 2, (0.3, 0.1, 0.7, 0.9)),
        (lambda image: TENSOR(ImageOps.pad(image, (64, 64), color="white")), (0, -0.5, 1, 1.5)),
        (lambda image: TENSOR(image.crop((0, 100, 100, 200))), (0, 0.5, 0.25, 1)),
        (lambda image: TENSOR(ImageOps.mirror(image).convert("L")), (1, 0, 0, 1)),
    ],
)
def test_the_view_is_measured(transform, edges):
    assert tuple(vars(find_view(Pipeline(transform), (400, 200))).values()) == pytest.approx(edges, abs=0.01)


def test_a_turned_picture_is_refused():
    with pytest.raises(ElsewiseError, match="turns or warps"):
        find_view(Pipeline(lambda image: TENSOR(image.rotate(90))), (100, 100))


@pytest.mark.parametrize(("size", "mark"), [((300, 160), (170, 40, 16)), ((120, 333), (25, 190, 12))])
def test_a_region_lands_on_the_mark_under_a_centre_crop(explain, tmp_path, size, mark):
    picture = planted.scene(0, [(planted.RED, *mark)], size)
    exif = Image.Exif()
    exif[0x0112] = 6
    picture.rotate(90, expand=True).save(tmp_path / "turned.png", exif=exif)
    region = explain(preprocess=CROP).regions(tmp_path / "turned.png")["c1"]
    assert region.shape == size[::-1]
    assert region[planted.red_pixels(picture)].mean() > 0.9
    assert region.sum() < 4 * mark[2] ** 2


def test_inputs_may_differ_in_size(explain):
    sizes = [(64 + 8 * (seed % 5), 64 + 16 * (seed % 3)) for seed in range(40)]
    pictures = [
        planted.scene(seed, [(planted.RED, seed, 30, 9)] * (seed % 2), size)
        for seed, size in enumerate(sizes)
    ]
    vision = explain(images=pictures, preprocess=TENSOR)
    assert vision.rules().fidelity == 1
    assert vision.regions(pictures[29])["c1"][planted.red_pixels(pictures[29])].all()
