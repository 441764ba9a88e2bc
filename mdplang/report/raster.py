"""A grid as pixels, for thumbnails and maps of routes."""

from base64 import b64encode
from io import BytesIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor

from mdplang.language import ir
from mdplang.mdp import Floats, Indices
from mdplang.report import colours
from mdplang.report.maps import place_colours

_TINT = 0.55


def grid_image(grid: ir.Grid, cell_values: Floats | None = None) -> Image.Image:
    """One pixel for each cell: its value where that is finite, with regions tinted and walls dark."""
    pixels = np.full((grid.height * grid.width, 3), ImageColor.getrgb(colours.FLOOR), np.float32)
    if cell_values is not None and (known := np.isfinite(cell_values)).any():
        pixels[known] = _shades(cell_values[known])
    colour_of = place_colours(grid)
    for place in grid.places:
        if place.kind in ("region", "door"):
            inside = place.cells.values.ravel()
            pixels[inside] += _TINT * (ImageColor.getrgb(colour_of[place.name]) - pixels[inside])
    pixels[grid.walls.values.ravel()] = ImageColor.getrgb(colours.WALL)
    return Image.fromarray(pixels.astype(np.uint8).reshape(grid.height, grid.width, 3))


def cluster_image(grid: ir.Grid, clusters: Indices) -> Image.Image:
    """One pixel for each cell of `clusters`, which is [y, x] and -1 for none."""
    palette = np.array([ImageColor.getrgb(colour) for colour in (*colours.BLOCKS, colours.FLOOR)], np.uint8)
    pixels = palette[np.where(clusters < 0, -1, clusters % len(colours.BLOCKS))]
    pixels[grid.walls.values] = ImageColor.getrgb(colours.WALL)
    return Image.fromarray(pixels)


def png_uri(image: Image.Image) -> str:
    png = BytesIO()
    image.quantize(64).save(png, "PNG")
    return data_uri("image/png", png.getvalue())


def data_uri(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{b64encode(content).decode()}"


def _shades(values: Floats) -> NDArray[np.float64]:
    stops = np.array([ImageColor.getrgb(colour) for colour in colours.VALUE_SCALE])
    ramp = np.column_stack([np.interp(np.linspace(0, len(stops) - 1, 64), range(len(stops)), part) for part in stops.T])
    spread = max(np.ptp(values), 1e-3 * np.abs(values).max(), 1e-300)
    return ramp[((values - values.min()) / spread * 63).astype(np.intp)]
