"""A run as an animated GIF."""

from collections.abc import Sequence

from PIL import Image, ImageDraw

from mdplang.dynamics import Row
from mdplang.interop.picture import Picture
from mdplang.language import ir
from mdplang.storage import PathLike, replacing

MOST_FRAMES = 300  # a longer run skips steps evenly
_CAPTION_HEIGHT = 26
_NARROWEST = 260
_FRAME_MILLISECONDS, _SHORTEST_FRAME, _LAST_FRAME = 400, 50, 1500
_WHOLE_MILLISECONDS = 15_000


def write_gif(path: PathLike, program: ir.Program, rows: Sequence[Row], captions: Sequence[str]) -> None:
    picture, last = Picture(program), len(rows) - 1
    count = min(len(rows), MOST_FRAMES)
    steps = [round(last * frame / max(count - 1, 1)) for frame in range(count)]
    first, *others = (_captioned(Image.fromarray(picture.pixels(rows[step])), captions[step]) for step in steps)
    pace = max(_SHORTEST_FRAME, min(_FRAME_MILLISECONDS, _WHOLE_MILLISECONDS // count))
    durations = [pace] * len(others) + [_LAST_FRAME]
    with replacing(path) as file:
        first.save(file, "GIF", save_all=True, append_images=others, duration=durations, loop=0)


def _captioned(image: Image.Image, caption: str) -> Image.Image:
    frame = Image.new("RGB", (max(image.width, _NARROWEST), image.height + _CAPTION_HEIGHT), "white")
    frame.paste(image, ((frame.width - image.width) // 2, 0))
    ImageDraw.Draw(frame).text((8, image.height + 5), caption, "black", font_size=14)
    return frame
