"""ROS occupancy maps: a YAML file, and the image that it names."""

import io
import math
import re
import warnings
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml
from PIL import Image

from mdplang.diagnostics import Span, SpecError, did_you_mean, fault
from mdplang.language.files import Files
from mdplang.language.grid.maps import Layer, Map
from mdplang.language.limits import CELLS, ROS_FILE_SIZE
from mdplang.language.numbers import show
from mdplang.language.text.mistakes import number_hint

_NUMBER = re.compile(r"[-+]?(?:[0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30})(?:[eE][-+]?[0-9]{1,2})?")
_EXAMPLES = {
    "image": "map.pgm", "resolution": "0.05", "origin": "[-10.0, -10.0, 0.0]", "negate": "0",
    "occupied_thresh": "0.65", "free_thresh": "0.196", "mode": "trinary",
}  # fmt: skip
_TRUTHS = {"0": False, "false": False, "no": False, "1": True, "true": True, "yes": True}
_NAN = re.compile(r"[-+]?\.?nan(?:\(ind\))?", re.IGNORECASE)
_UNEXPLORED = 205  # the shade, of 255, that the map saver gives to what it has not seen


def ros_map(
    files: Files,
    path: Path,
    named_at: Span,
    cell: Fraction | None = None,
    inflate: Fraction = Fraction(0),
    unknown_free: bool = False,
) -> Map:
    described = _Description(str(path), files.text(path, named_at))
    resolution = described.number("resolution")
    if resolution <= 0:
        raise described.faulty("resolution", "must be positive")
    origin = described.origin()
    image = path.parent / described.text("image")
    free, unknown = _classify(files.read(image, described.span("image")), described)

    def walls_around(pixels: Layer) -> Layer:
        return _coarsened(_inflated(~pixels, inflate / resolution), (cell or resolution) / resolution, named_at)

    walls = walls_around(free | unknown if unknown_free else free)
    return Map(walls, frame=(*origin, cell or resolution), unknown=lambda: walls & ~walls_around(free | unknown))


class _Description:
    def __init__(self, name: str, text: str) -> None:
        ROS_FILE_SIZE.verify(len(text), name)
        self._name, self._lines = name, text.split("\n")
        hint = "a ROS map has lines such as `image: map.pgm` and `resolution: 0.05`"
        try:
            root = yaml.compose(text.expandtabs(4), yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError, ValueError) as error:
            mark = getattr(error, "problem_mark", None)
            problem = getattr(error, "problem", None) or "it cannot be read"
            raise fault(f"{name} is not valid YAML: {problem}", self._line(mark.line if mark else 0), hint) from None
        if not isinstance(root, yaml.MappingNode):
            raise fault(f"{name} does not describe a ROS map", self._line(0), hint)
        self._nodes = {key.value: value for key, value in root.value if isinstance(key, yaml.ScalarNode)}

    def _line(self, index: int) -> Span:
        index = min(index, len(self._lines) - 1)
        return Span(self._name, index + 1, 1, len(self._lines[index]), self._lines[index])

    def span(self, key: str) -> Span:
        return self._line(self._nodes[key].start_mark.line if key in self._nodes else 0)

    def faulty(self, key: str, problem: str, hint: str | None = None) -> SpecError:
        return fault(f"the map's `{key}` {problem}", self.span(key), hint or f"for example: `{key}: {_EXAMPLES[key]}`")

    def _entry(self, key: str) -> Any:
        if key not in self._nodes:
            misspelt = next(
                (other for other in self._nodes if other not in _EXAMPLES and did_you_mean(other, [key])), None
            )
            raise self.faulty(key, "is missing", misspelt and f"write `{key}` in place of `{misspelt}`")
        return self._nodes[key].value

    def text(self, key: str, default: str | None = None) -> str:
        entry = default if default and key not in self._nodes else self._entry(key)
        if not isinstance(entry, str):
            raise self.faulty(key, "must be a single value")
        return entry

    def number(self, key: str, entry: Any = None) -> Fraction:
        entry = self.text(key) if entry is None else entry
        if not isinstance(entry, str) or not _NUMBER.fullmatch(entry):
            raise self.faulty(key, "is not a number", number_hint(entry) if isinstance(entry, str) else None)
        return Fraction(entry)

    def origin(self) -> tuple[Fraction, Fraction]:
        entry = self._entry("origin")
        if not isinstance(self._nodes["origin"], yaml.SequenceNode) or len(entry) != 3:
            raise self.faulty("origin", "must be a list of x, y and yaw")
        if isinstance(entry[2].value, str) and _NAN.fullmatch(entry[2].value):
            hint = f"set the yaw to 0: `origin: [{entry[0].value}, {entry[1].value}, 0]`"
            raise self.faulty("origin", f"has a yaw of `{entry[2].value}`, which is not an angle", hint)
        x, y, yaw = (self.number("origin", part.value) for part in entry)
        if abs(yaw) > 1e-9:
            hint = "save the map with a yaw of 0; many ROS tools ignore the yaw, and if yours do, set it to 0 here"
            raise self.faulty("origin", f"is rotated by {show(yaw)} radians, and rotated maps are not read", hint)
        return x, y


class _Pixels(NamedTuple):
    shades: Any  # the sum of each pixel's colour channels
    white: int  # that sum for white
    opaque: Any
    maxval: int  # white as the file has it, before Pillow stretches its scale


def _classify(data: bytes, described: _Description) -> tuple[Layer, Layer]:
    """The free pixels and the unknown ones, as map_server reads them but for the saver's unexplored grey."""
    mode, negate = described.text("mode", "trinary").lower(), _TRUTHS.get(described.text("negate").lower())
    if mode not in ("trinary", "scale", "raw"):
        raise described.faulty("mode", "must be trinary, scale or raw")
    if negate is None:
        raise described.faulty("negate", "must be 0 or 1")
    thresholds = {key: described.number(key) for key in ("free_thresh", "occupied_thresh")}
    for key, threshold in thresholds.items():
        if not 0 <= threshold <= 1:
            raise described.faulty(key, "must lie in [0, 1]")
    shades, white, opaque, maxval = _pixels(data, described)
    if mode == "raw":  # the shade is the occupancy itself, in hundredths
        known = opaque & (shades <= 201 * white // 510)
        return known & (shades < max(1, math.ceil(thresholds["free_thresh"] * 100 * white / 255))), ~known
    occupancy = shades if negate else white - shades
    occupied = occupancy > math.floor(thresholds["occupied_thresh"] * white)
    free = opaque & ~occupied & (occupancy < math.ceil(thresholds["free_thresh"] * white))
    if mode == "scale":  # a shade between the thresholds is partly occupied
        free |= opaque & ~occupied & (occupancy < white / 200)  # which is 0%, though a speed mask's `free_thresh` is 0
        return free, np.broadcast_to(np.logical_not(opaque), free.shape)
    free &= ~_unexplored(white - occupancy, white, maxval)
    return free, ~free & ~occupied


def _unexplored(lightness: Any, white: int, maxval: int) -> Layer:
    """Its occupancy, 0.196, is below the `free_thresh` of 0.25 that ROS 2 saves with it, so thresholds miss it."""
    grey = Fraction(_UNEXPLORED * white, 255)
    if 2 < maxval < 255:  # a coarser scale has only the nearest shade
        grey = Fraction(round(round(Fraction(_UNEXPLORED * maxval, 255)) * white / maxval))
    step = Fraction(white, 255)
    return (lightness > math.floor(grey - step)) & (lightness < math.ceil(grey + step))


def _pixels(data: bytes, described: _Description) -> _Pixels:
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(io.BytesIO(data), formats=["PPM", "PNG", "BMP"]) as image,
        ):
            CELLS.verify(image.width * image.height, "the map's image", described.span("image"))
            maxval = _maxval(image)
            if image.mode.startswith("I"):
                shades = np.asarray(image, np.int32)
                return _Pixels(shades, 65535, shades != image.info.get("transparency", -1), maxval)
            if image.mode == "L" and not image.has_transparency_data:
                return _Pixels(np.asarray(image, np.int16), 255, True, maxval)
            channels = np.asarray(image.convert("RGBA"))
    except Image.DecompressionBombError:
        raise CELLS.error("the map's image", described.span("image")) from None
    except (OSError, ValueError, SyntaxError):
        raise described.faulty("image", "is damaged, or is not a PGM, PNG or BMP file", "save the map again") from None
    return _Pixels(channels[..., :3].sum(axis=2, dtype=np.int16), 3 * 255, channels[..., 3] == 255, maxval)


def _maxval(image: Any) -> int:
    """Pillow keeps it only among the arguments of its decoder."""
    decoder, _, _, arguments = image.tile[0]
    if decoder in ("ppm", "ppm_plain") and isinstance(arguments, tuple):
        return arguments[-1]
    return {"L;2": 3, "L;4": 15}.get(arguments, 255)


def _inflated(walls: Layer, radius: Fraction) -> Layer:
    """Also the pixels whose centre is within `radius` pixels of a wall pixel's centre."""
    height, width = walls.shape
    if radius < 1 or not walls.any():
        return walls
    radius = min(radius, Fraction(height + width))
    columns, rows = np.arange(width, dtype=np.int32), np.arange(height, dtype=np.int32)[:, None]
    to_left = columns - np.maximum.accumulate(np.where(walls, columns, -width), axis=1)
    to_right = np.minimum.accumulate(np.where(walls, columns, 2 * width)[:, ::-1], axis=1)[:, ::-1] - columns
    # A wall that lies `gap` along a pixel's row covers this many rows above and below that pixel.
    square, gaps = math.floor(radius**2), min(math.floor(radius) + 1, width)
    covered = np.array([*(math.isqrt(square - gap**2) for gap in range(gaps)), -1], np.int32)
    reach = covered[np.minimum(np.minimum(to_left, to_right), gaps)]
    from_above = np.maximum.accumulate(rows + reach, axis=0) >= rows
    return from_above | (np.minimum.accumulate((rows - reach)[::-1], axis=0)[::-1] <= rows)


def _coarsened(walls: Layer, side: Fraction, span: Span) -> Layer:
    """Whole cells of `side` pixels, from the lower left corner. One that overlaps a wall pixel is a wall."""
    if side == 1:
        return walls
    counts = [math.floor(length / side) for length in walls.shape]
    if 0 in counts:
        raise fault("one cell is larger than the whole map", span, "make `cell` smaller; it is in metres")
    CELLS.verify(math.prod(counts), "the grid", span, "make `cell` larger")
    walls = walls[::-1]
    for count in counts:
        edges = np.arange(count + 1, dtype=object) * side.numerator
        starts, ends = (edges[:-1] // side.denominator).astype(int), (-(-edges[1:] // side.denominator)).astype(int)
        before = np.zeros((len(walls) + 1, walls.shape[1]), np.int32)
        np.cumsum(walls, axis=0, out=before[1:])
        walls = (before[ends] > before[starts]).T
    return np.ascontiguousarray(walls[::-1])
