"""Templates, style sheets and scripts joined into one file that asks the network for nothing."""

import re
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from functools import cache
from hashlib import sha256
from itertools import islice
from pathlib import Path, PurePath
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from mdplang import digits
from mdplang.report import verdict

_FOLDER = Path(__file__).parent
_MISSING = "\N{EN DASH}"
_SIGNS = {"-": "\N{MINUS SIGN}", "inf": "∞", ">=": "≥", "<=": "≤"}
_MOST_ITEMS = 8


def render(template: str, *, styles: Sequence[str] = (), scripts: Sequence[str] = (), **context: Any) -> str:
    """A template that extends `base.html`, with `styles/page.css` and these style sheets and scripts inline.

    The scripts become one module, in the order given. The page's security policy lets no other script run.
    """
    style = "\n".join(_read(f"styles/{name}.css") for name in ("page", *styles))
    script = "\n".join(_read(f"scripts/{name}.js") for name in scripts)
    digest = b64encode(sha256(script.encode()).digest()).decode()
    return fragment(template, style=Markup(style), script=Markup(script), script_digest=digest, **context)


def fragment(template: str, **context: Any) -> Markup:
    return Markup(_environment().get_template(template).render(context))


def prose(message: str) -> Markup:
    """A message with its `quoted names` set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(message))))


def typeset(text: str) -> str:
    """What `digits` writes, with proper signs and with commas between thousands."""
    if text == digits.MISSING:
        return _MISSING
    for plain, sign in _SIGNS.items():
        text = text.replace(plain, sign)
    return re.sub(r"(?<![\d.])\d{4,}", lambda whole: f"{int(whole[0]):,}", text)


def number(value: float | None, most: int = 6) -> str:
    return typeset(digits.number(value, most))


def thousands(count: int | None) -> str:
    return _MISSING if count is None else f"{count:,}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return _MISSING
    if seconds < 0.001:
        return "< 1 ms"
    return f"{seconds * 1000:.0f} ms" if seconds < 0.9995 else f"{seconds:,.1f} s"


def param(value: object, most: int | None = _MOST_ITEMS) -> str:
    """As a spec would write it, with lists cut short after so many items."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str | PurePath):
        return f'"{value}"'
    if isinstance(value, Mapping):
        return f"{{{_first_of((f'{key}: {param(item, most)}' for key, item in value.items()), most)}}}"
    if isinstance(value, Iterable):
        return f"[{_first_of((param(item, most) for item in value), most)}]"
    if isinstance(value, Fraction) and value.denominator > 1 and Fraction(str(float(value))) == value:
        return str(float(value))
    return str(value)


def _first_of(items: Iterable[str], most: int | None) -> str:
    shown = list(islice(items, most and most + 1))
    return ", ".join(shown[:most] + ["..."] * (most is not None and len(shown) > most))


def _tone(status: str) -> str:
    return {"optimal": "good", "approximate": "doubt", "unproven": "doubt", "limit": "doubt"}.get(status, "bad")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_FOLDER / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # each template is rendered about once, so compiling it is what takes the time
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.globals.update(digits=digits, verdict=verdict)
    environment.filters.update(
        typeset=typeset,
        number=number,
        thousands=thousands,
        duration=duration,
        param=param,
        prose=prose,
        sentence=verdict.sentence,
        tone=_tone,
    )
    return environment


def _read(name: str) -> str:
    return (_FOLDER / name).read_text(encoding="utf-8")
