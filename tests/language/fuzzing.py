"""Feeds the front end random input. For a long run: `python -m tests.language.fuzzing MINUTES [FIRST_SEED]`."""

import io
import re
import sys
import time
import traceback
from contextlib import suppress
from itertools import count
from pathlib import Path
from random import Random

from PIL import Image

from mdplang.diagnostics import LimitError, SpecError
from mdplang.dynamics import build
from mdplang.language import estimate_size, format_source, parse_program
from mdplang.language.files import Files, plain_lines
from mdplang.language.highlight import MdpLexer
from mdplang.language.reading import analyse
from mdplang.language.text.imports import gather
from mdplang.language.text.parser import grammar
from mdplang.language.text.source import Source
from mdplang.limits import limits_moved
from tests.language.invented import Inventor
from tests.language.random_models import TABLES, random_model

CASES = [path.read_text("utf-8") for path in sorted((Path(__file__).parents[1] / "cases").rglob("*.mdp"))]
WORD = re.compile(r'"""[\s\S]*?"""|#.*|\w+(?:\.\d+)?|<->|[-+<>=!]=|->|\.\.|\*\*|//|\|\||\s+|.')
ODD_WORDS = [
    *"\n\n\t\r\0\"'#;,:(){}[]-.%\\\u00e9\u2212\u00a0\ufeff\u2028\ud800",
    '"""',
    "1e99",
    "9" * 30,
    "0",
    "-1",
    "else",
]
GAPS = ["", " ", "  ", "\t", "\n", "\n\n  ", " # note\n", "\n# note\n", ";"]
TOKEN_NAMES = re.compile(
    "|".join(rf"\b{each.name}\b" for each in grammar().terminals if len(each.name) > 2) + r"|\$END"
)
ROS = b"""image: m.img
resolution: 0.05
origin: [-1.0, 0, 0]
negate: 0
occupied_thresh: 0.65
free_thresh: 0.196
mode: trinary
"""


def mutated(random, text):
    words = WORD.findall(text)
    for _ in range(random.choice([1, 1, 2, 5])):
        at = random.randrange(len(words))
        others = random.choice([words, ODD_WORDS, WORD.findall(random.choice(CASES))])
        words[at : at + random.choice([0, 1, 1, 3])] = [random.choice(others)] * random.choice([0, 1, 1, 1])
        words = words or [""]
    return "".join(words)


def respaced(random, text):
    rate = random.choice([0.005, 0.03])
    return "".join(word + random.choice(GAPS) * (random.random() < rate) for word in WORD.findall(text))


def program_or_none(text, files=None):
    try:
        return parse_program(text, files=files or TABLES)
    except SpecError as error:
        for diagnostic in error.diagnostics:
            assert set(TOKEN_NAMES.findall(f"{diagnostic.message} {diagnostic.hint}")) <= set(TOKEN_NAMES.findall(text))
            assert str(diagnostic)
        return None


def try_spec(text):
    """Whether it is valid. Whatever it is, nothing but a `SpecError` may come of it."""
    assert "".join(part for *_, part in MdpLexer().get_tokens_unprocessed(text)) == text
    with suppress(LimitError):
        analyse(gather(Source("spec", plain_lines(text), Path()), Files({})))
    program = program_or_none(text)
    try:
        formatted = format_source(text)
    except SpecError:
        assert program is None
        return False
    assert format_source(formatted) == formatted
    assert formatted.count("#") == text.count("#")
    assert program_or_none(formatted) == program
    if program and estimate_size(program) < 3000:
        with suppress(SpecError), limits_moved(outcomes=3000, transitions=20_000):
            assert build(program, compiled=False).mdp.state_count <= estimate_size(program)
    return program is not None


def spec_for(seed):
    random = Random(seed)
    if seed % 8 == 1:
        return random.choice([respaced, mutated])(random, random_model(seed))
    if seed % 2:
        return mutated(random, random.choice(CASES))
    text = Inventor(random, random.choice([0, 0, 0.01, 0.1])).spec()
    return random.choice([respaced, respaced, mutated])(random, text)


def damaged(random, data):
    data = bytearray(data)
    for _ in range(random.choice([0, 1, 1, 3])):
        at = random.randrange(len(data) + 1)
        extra = random.choice([b"", random.randbytes(1), b"9", b"-", b"\n", b" ", b"[", b"*a", b"e9", b"{", b"99999"])
        data[at : at + random.choice([0, 1, 1, 20])] = extra
    return bytes(data)


def try_map(seed):
    random, image = Random(seed), io.BytesIO()
    mode, kind = random.choice([("L", "PPM"), ("RGB", "PPM"), ("RGBA", "PNG"), ("P", "PNG"), ("1", "BMP")])
    Image.new("L", (6, 5), 254).convert(mode).save(image, kind)
    files = {
        "m.txt": b"..#\n.a.\n",
        "m.map": b"type octile\nheight 2\nwidth 3\nmap\n..@\n.T.\n",
        "m.yaml": ROS,
        "m.img": image.getvalue(),
    }
    victim = random.choice(list(files))
    files[victim] = damaged(random, files[victim])
    options = random.choice(["", " cell 0.12", " inflate 0.07 cell 0.03", " unknown free"])
    named = f'"{victim}"' if victim in ("m.txt", "m.map") else f'"m.yaml"{options}'
    return program_or_none(f"grid from {named}\nstart where true", files) is not None


def main(minutes, first_seed=0):
    deadline, valid = time.monotonic() + 60 * minutes, 0
    for seed in count(first_seed):
        began = time.process_time()
        try:
            valid += try_spec(spec_for(seed))
            try_map(seed)
        except Exception:
            print(f"seed {seed}\n{traceback.format_exc(limit=-2)}", flush=True)
        if time.process_time() - began > 5:
            print(f"seed {seed} is slow", flush=True)
        if time.monotonic() > deadline:
            print(f"{seed + 1 - first_seed} specs, {valid} of them valid, and as many maps")
            return


if __name__ == "__main__":
    main(float(sys.argv[1]), *map(int, sys.argv[2:]))
