"""A few smooth-edged shapes on a NumPy image, and the colours that the pictures share."""

import numpy as np

Colour = tuple[int, int, int]
Point = tuple[float, float]  # row and column, in the canvas's own units

PAPER: Colour = (244, 241, 233)
SLATE: Colour = (52, 61, 79)
MIST: Colour = (205, 207, 210)
TRAIL: Colour = (190, 222, 234)
AGENT: Colour = (226, 76, 61)
GOAL: Colour = (46, 166, 104)
NOISE: Colour = (150, 92, 204)
GOLD: Colour = (240, 180, 50)
SERIES: tuple[Colour, ...] = ((56, 128, 200), (232, 132, 52), (36, 160, 150))

PIXELS = 480  # a multiple of 16, as video encoders want


class Canvas:
    """A square picture, `extent` units along each side."""

    def __init__(self, extent: float, colour: Colour = PAPER) -> None:
        self._scale = PIXELS / extent
        self._pixels = np.full((PIXELS, PIXELS, 3), colour, dtype=np.float32)

    def blocks(self, colours: np.ndarray, corner: Point = (0, 0), side: float | None = None) -> None:
        """Stretch a `[rows, columns, 3]` grid over a square, by default the whole canvas."""
        size = PIXELS if side is None else round(side * self._scale)
        top, left = (round(value * self._scale) for value in corner)
        rows, columns = (((np.arange(size) + 0.5) * count / size).astype(int) for count in colours.shape[:2])
        self._pixels[top : top + size, left : left + size] = colours[rows][:, columns]

    def line(self, start: Point, end: Point, radius: float, colour: Colour) -> None:
        """Paint everything within `radius` of a segment."""
        first, last, reach = (
            np.multiply(start, self._scale),
            np.multiply(end, self._scale),
            radius * self._scale,
        )
        top, left = (np.minimum(first, last) - reach - 1).clip(0, PIXELS).astype(int)
        bottom, right = (np.maximum(first, last) + reach + 2).clip(0, PIXELS).astype(int)
        offset = np.moveaxis(np.mgrid[top:bottom, left:right], 0, -1) + 0.5 - first
        along = last - first
        share = (offset @ along / max(along @ along, 1e-9)).clip(0, 1)
        distance = np.linalg.norm(offset - share[..., None] * along, axis=-1)
        patch = self._pixels[top:bottom, left:right]
        patch += (reach + 0.5 - distance).clip(0, 1)[..., None] * (colour - patch)

    def disc(self, centre: Point, radius: float, colour: Colour, rim: Colour | None = None) -> None:
        if rim is not None:
            self.line(centre, centre, radius, rim)
        self.line(centre, centre, radius if rim is None else 0.72 * radius, colour)

    def image(self) -> np.ndarray:
        return self._pixels.round().astype(np.uint8)
