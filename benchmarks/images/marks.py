"""Marks to plant in a 128 px picture. A run's seed fixes each one's look, and its place unless it moves."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

SIDE = 128
COLOURS = "white", "red", "yellow", "black", "#2060ff"


def _tag(pen, colour, size):
    pen.rectangle((0, 0, size - 1, size - 1), "white")
    pen.rectangle((3, 3, size - 4, size - 4), "black")


def _square(pen, colour, size):
    pen.rectangle((0, 0, size - 1, size - 1), colour)


def _ring(pen, colour, size):
    pen.ellipse((0, 0, size + 3, size + 3), outline=colour, width=3)


def _letters(pen, colour, size):
    pen.text((0, -2), "AP", colour, ImageFont.load_default(size), stroke_width=0.5)


def _ruler(pen, colour, size):
    pen.rectangle((0, 0, 63, 9), "white")
    for left in range(2, 64, 5):
        pen.line((left, 0, left, 3 + 4 * (left % 2)), "black")


def _watermark(pen, colour, size):
    pen.text((0, -4), "sample", (255, 255, 255, 110), ImageFont.load_default(24), stroke_width=0.5)


def _border(pen, colour, size):
    pen.rectangle((0, 0, SIDE - 1, SIDE - 1), outline=colour, width=size // 4)


SHAPES = {each.__name__[1:]: each for each in (_tag, _square, _ring, _letters, _ruler, _watermark, _border)}


def marker(shape, moves, seed):
    """A function that gives a picture with the mark on it."""
    random = np.random.default_rng(seed)
    sheet = Image.new("RGBA", (SIDE, SIDE))
    SHAPES[shape](ImageDraw.Draw(sheet), random.choice(COLOURS), int(random.integers(12, 21)))
    mark = sheet.crop(sheet.getbbox())
    room = SIDE - np.array(mark.size)
    corner = np.where(random.random(2) < 0.5, 0.05, 0.95) * room

    def marked(picture):
        place = random.integers(room + 1) if moves else corner.astype(int)
        picture = picture.convert("RGB").resize((SIDE, SIDE))
        picture.paste(mark, tuple(place.tolist()), mark)
        return picture

    return marked
