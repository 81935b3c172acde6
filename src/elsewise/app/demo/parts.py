"""Invented photographs of machined flanges. A part is rejected if, and only if, it is cracked or rusty.

Lighting, position, the number of bolt holes and inspectors' ink marks vary on good and bad parts alike.
"""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter

from elsewise import progress
from elsewise.arrays import Floats

_SIDE = 160
_Y, _X = np.mgrid[:_SIDE, :_SIDE] / _SIDE


def write_parts(folder: Path, count: int, seed: int = 0, tagged: float = 0) -> dict[Path, str | None]:
    """Write `count` pictures into the folders `accept` and `reject`, and give each one's defect.

    A share of the rejected parts is `tagged`: photographed at the rework bench, beside its yellow tag.
    """
    defects = {}
    random, at_bench = np.random.default_rng(seed), np.random.default_rng(seed + 1).random(count) < tagged
    with progress.step("Drawing parts", count) as advance:
        for number in range(count):
            defect = (None, "crack", None, "rust")[number % 4]
            path = folder / ("reject" if defect else "accept") / f"part-{number:04}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            picture = _photograph(random, defect)
            if defect and at_bench[number]:
                _add_tag(picture)
            picture.save(path, quality=92)
            defects[path] = defect
            advance(1)
    return defects


def _add_tag(picture: Image.Image) -> None:
    pen = ImageDraw.Draw(picture)
    pen.rounded_rectangle((4, 137, 29, 155), 3, "#f2c518")
    for left, width in (8, 2), (12, 1), (15, 3), (20, 1), (23, 2):
        pen.rectangle((left, 141, left + width - 1, 151), "#1a1a1a")


def _photograph(random: np.random.Generator, defect: str | None) -> Image.Image:
    x, y = random.uniform(0.46, 0.54, 2)
    radius = random.uniform(0.39, 0.44)
    # Polar coordinates on the part, with its rim at 1.
    place = ((_X - x) + 1j * (_Y - y)) / radius
    holes = random.choice([4, 6])
    turn = random.uniform(0, 2 * np.pi)
    bolts = 0.76 * np.exp(1j * (turn + 2 * np.pi * np.arange(holes) / holes))
    to_edge = np.min(
        [1 - abs(place), abs(place) - 0.24, *(abs(place - bolt) - 0.085 for bolt in bolts)], axis=0
    )
    metal = _steel(random, place, to_edge)
    between_bolts = np.exp(1j * (turn + 2 * np.pi * (random.permutation(holes) + 0.5) / holes))
    if random.random() < 0.35:
        ink = np.clip((0.06 - abs(place - 0.74 * between_bolts[0])) * 60, 0, 0.75)
        metal = _painted(metal, ink, (0.12, 0.25, 0.7))
    if defect == "crack":
        crack = _crack(random, complex(x, y), radius * between_bolts[1])
        metal = _painted(metal + 0.25 * np.roll(crack, (1, 1), (0, 1))[..., None], crack, (0.04, 0.04, 0.05))
    if defect == "rust":
        metal = _rusted(random, metal, abs(place - random.uniform(0.58, 0.76) * between_bolts[1]))
    part = np.clip(to_edge * radius * _SIDE + 0.5, 0, 1)
    belt = (0.2 + 0.015 * _grain(random, 0.7))[..., None] * np.array([0.72, 0.95, 0.92])
    belt *= 1 - 0.65 * gaussian_filter(np.roll(part, (5, 4), (0, 1)), 3)[..., None]
    light = random.uniform(0.88, 1.1) * (1 - 0.45 * ((_X - 0.4) ** 2 + (_Y - 0.4) ** 2))
    pixels = _painted(belt, part, metal) * light[..., None] + random.normal(0, 0.008, belt.shape)
    return Image.fromarray((255 * pixels.clip(0, 1)).astype(np.uint8))


def _steel(random: np.random.Generator, place: np.ndarray, to_edge: Floats) -> Floats:
    """Turned steel: rings from the lathe, a two-lobed sheen, and bevels lit from the top left."""
    rings = np.interp(abs(place), np.linspace(0, 1, 70), random.normal(0, 0.018, 70))
    sheen = 0.13 * np.cos(2 * (np.angle(place) - random.uniform(0, np.pi)))
    height = np.clip(to_edge, 0, 0.035) + np.clip(0.46 - abs(place), 0, 0.03)
    grey = 0.64 + rings + sheen + 14 * np.sum(np.gradient(height), axis=0) + 0.008 * _grain(random, 0.6)
    return np.asarray(grey[..., None] * np.array([0.98, 1.0, 1.04]))


def _crack(random: np.random.Generator, centre: complex, to_rim: complex) -> Floats:
    """A jagged line that runs in from the rim and thins out, with branches."""
    mask = Image.new("L", (3 * _SIDE, 3 * _SIDE))
    pen = ImageDraw.Draw(mask)

    def run(start: complex, heading: complex, steps: int, width: float) -> list[complex]:
        points = start + np.cumsum([0, *(heading * np.exp(1j * random.normal(0, 0.6, steps)))])
        for at, ends in enumerate(np.column_stack([points[:-1], points[1:]]) * mask.width):
            pen.line(ends.view(float).tolist(), fill=255, width=round(2 + width * (1 - at / steps)))
        return list(points)

    trunk = run(centre + to_rim, -0.06 * to_rim, 13, 8.5)
    for side in (-1, 1, -1, 1):
        run(trunk[random.integers(2, 10)], -0.05 * to_rim * np.exp(1.1j * side), 7, 4)
    return np.asarray(np.asarray(mask.reduce(3)) / 255)


def _rusted(random: np.random.Generator, metal: Floats, distance: Floats) -> Floats:
    depth = 1 - distance / random.uniform(0.26, 0.34) + 0.2 * _grain(random, 3) + 0.1 * _grain(random, 0.8)
    stained = _painted(metal, np.clip(depth + 0.25, 0, 0.6), (0.66, 0.43, 0.2))
    flakes = (1 + 0.22 * _grain(random, 0.9))[..., None] * np.array([0.5, 0.24, 0.1])
    return _painted(stained, np.clip(3 * depth - 0.3, 0, 0.95), flakes)


def _grain(random: np.random.Generator, coarseness: float) -> Floats:
    noise = gaussian_filter(random.normal(size=_X.shape), coarseness)
    return np.asarray(noise / noise.std())


def _painted(under: Floats, cover: Floats, paint: Floats | tuple[float, float, float]) -> Floats:
    return np.asarray(under + cover[..., None] * (np.asarray(paint) - under))
