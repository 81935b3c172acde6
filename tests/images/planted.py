"""Pictures with a known cause, and a CNN whose weights are set by hand to respond to that cause alone."""

import numpy as np
import torch
from PIL import Image
from torch import nn

from elsewise.images.data.preprocessing import Preprocess

SIZE, MARK = 64, 7
CLASSES = ["clean", "marked"]
PREPROCESS = Preprocess(SIZE, (0, 0, 0), (1, 1, 1))
RED, GREEN, BLUE = (255, 0, 0), (0, 255, 0), (0, 0, 255)


def scene(seed, marks=(), size=(SIZE, SIZE)):
    """A blotchy grey picture with squares on it. Each mark is (colour, left, top, side)."""
    blotches = np.random.default_rng(seed).integers(60, 200, (8, 8), dtype=np.uint8)
    picture = Image.fromarray(blotches).resize(size, Image.Resampling.BILINEAR).convert("RGB")
    for colour, left, top, side in marks:
        picture.paste(colour, (left, top, left + side, top + side))
    return picture


def random_scene(seed, marked, companion=False):
    """A red mark if `marked`, and a blue one by chance. A green `companion` comes with the red one."""
    random = np.random.default_rng(seed)
    red, green, blue = ((int(random.integers(2, 54)), int(top)) for top in random.permutation([4, 28, 52]))
    wanted = (marked, RED, red), (marked and companion, GREEN, green), (random.random() < 0.5, BLUE, blue)
    return scene(seed, [(colour, *place, MARK) for shown, colour, place in wanted if shown])


def write(folder, count, every=2, companion=False):
    """Class folders in which one picture in `every` is marked. Gives the paths."""
    paths = []
    for number in range(count):
        marked = number % every == 0
        paths.append(folder / CLASSES[marked] / f"{number:04}.png")
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        random_scene(number, marked, companion).save(paths[-1])
    return paths


def red_pixels(picture):
    return (np.asarray(picture) == RED).all(axis=2)


class RedDetector(nn.Module):
    """It has maps for red, green, blue, light and dark, each seeing 24 x 24 pixels, and reads only red."""

    def __init__(self):
        super().__init__()
        self.colours = nn.Sequential(nn.Conv2d(3, 5, 1), nn.ReLU(inplace=True), nn.AvgPool2d(8))
        self.spread = nn.Sequential(
            nn.Conv2d(5, 5, 3, padding=1, groups=5, bias=False), nn.ReLU(inplace=True)
        )
        self.head = nn.Linear(5, 2)
        mixing = torch.cat([2 * torch.eye(3) - 1, torch.tensor([[0.1] * 3, [-0.1] * 3])])
        with torch.no_grad():
            self.colours[0].weight.copy_(mixing[..., None, None])
            self.colours[0].bias.copy_(torch.tensor([-0.2, -0.2, -0.2, -0.13, 0.17]))
            self.spread[0].weight.copy_(torch.tensor([[0.5, 0.7, 0.5], [0.7, 1, 0.7], [0.5, 0.7, 0.5]]))
            self.head.weight.copy_(torch.tensor([[0.0] * 5, [250.0, 0, 0, 0, 0]]))
            self.head.bias.copy_(torch.tensor([5.0, 0]))

    def forward(self, batch):
        return self.head(self.spread(self.colours(batch)).mean((2, 3)))


class Finished(nn.Module):
    """A RedDetector whose logits go through one more step."""

    def __init__(self, finish):
        super().__init__()
        self.detector, self.finish = RedDetector(), finish

    def forward(self, batch):
        return self.finish(self.detector(batch))
