"""How much room a text needs, known without a browser or a font file."""

from unicodedata import east_asian_width

# In ems, rounded up from DejaVu Sans, which is about the widest font that a page falls back on.
_WIDTHS = {
    **dict.fromkeys("0123456789_abcdeghknopqsuvxyz", 0.65),
    **dict.fromkeys(" ',.:;Iijl|", 0.35),
    **dict.fromkeys("!()-/[]frt", 0.43),
    **dict.fromkeys('"#&*+<=>?ABCDEFGHJKLMNOPQRSTUVXYZ^w~\N{MINUS SIGN}', 0.87),
}


def text_width(text: str, font_size: float) -> float:
    """In pixels, erring on the wide side."""
    return font_size * sum(_WIDTHS.get(sign) or (1.3 if east_asian_width(sign) in "WF" else 1.1) for sign in text)
