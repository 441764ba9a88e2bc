"""Names and numbers as a spec can have them. Nothing else of a table's text is ever written outside a comment."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from fractions import Fraction

from mdplang.language.text.mistakes import RESERVED

_LONGEST = 60


def identifiers(names: Sequence[str], prefix: str, taken: Collection[str] = ()) -> dict[str, str]:
    """A name that a spec can have is kept."""
    used, counts = {*RESERVED, *taken}, Counter[str]()
    found = {name: name for name in names if name.isidentifier() and name not in used}
    used |= found.keys()
    for name in names:
        if name not in found:
            spelled = re.sub(r"(?<!\w)-(?=\d)", "minus_", name[:_LONGEST])
            stem = "_".join("".join(each if f"a{each}".isidentifier() else " " for each in spelled).split())
            if not stem.isidentifier() or stem in RESERVED or stem in taken:
                stem = f"{prefix}_{stem}".rstrip("_")
            found[name] = stem
            while found[name] in used:
                counts[stem] += 1
                found[name] = f"{stem}_{counts[stem] + 1}"
            used.add(found[name])
    return {name: found[name] for name in names}


def numeral(number: Fraction) -> str:
    """Exact: a decimal if there is one."""
    top, bottom = number.as_integer_ratio()
    if bottom == 1:
        return str(top) + ".0" * (abs(top) >= 2**63)
    places = bottom.bit_length()
    digits, rest = divmod(abs(top) * 10**places, bottom)
    if rest:
        return f"{top}/{bottom}"
    text = str(digits).zfill(places + 1)
    return f"{'-' * (top < 0)}{text[:-places]}.{text[-places:].rstrip('0')}"
