"""A region's Fourier power in rings of frequency, which turning or moving the region leaves alone."""

from functools import cache

import numpy as np
from scipy.fft import fftfreq, rfft2, rfftfreq

from elsewise.arrays import Floats
from elsewise.results.conditions import Measurement

BANDS = ("overall", "coarse", "medium", "fine")
_CYCLES = (0.0, 1.5, 3.0, 5.0)
"""Each band's middle, in cycles per image."""


def powers(heat: Floats) -> Floats:
    """One value per band, for maps that are zero outside their regions. The last two axes are the map."""
    # Padding keeps a region at one edge from meeting itself at the other.
    shape = 2 * heat.shape[-2], 2 * heat.shape[-1]
    spectrum = np.abs(rfft2(heat, shape) / (heat.shape[-2] * heat.shape[-1])) ** 2
    return np.asarray(np.tensordot(spectrum, _rings(shape), axes=2))


def power_measurements(prefix: str, subject: str, what: str) -> list[Measurement]:
    """The wording of the columns that `powers` fills, in the same order."""
    return [
        Measurement(
            f"{prefix}_power_{band}",
            (subject,),
            plainness=0.0,
            at_most=f"the {band} Fourier power of {what} is at most {{value}}",
            above=f"the {band} Fourier power of {what} is more than {{value}}",
            brief=(
                f"the {band} Fourier power of {what} is small",
                f"the {band} Fourier power of {what} is large",
            ),
        )
        for band in BANDS
    ]


@cache
def _rings(shape: tuple[int, int]) -> Floats:
    """Soft rings, since hard ones on a square grid would depend on the angle."""
    down, across = fftfreq(shape[0], 2 / shape[0]), rfftfreq(shape[1], 2 / shape[1])
    rings = np.exp(-((np.hypot(down[:, None], across)[..., None] - _CYCLES) ** 2))
    # The real transform holds each frequency but those of the first column once for two.
    rings[:, 1:] *= 2
    return np.asarray(rings / rings.sum((0, 1)), np.float32)
