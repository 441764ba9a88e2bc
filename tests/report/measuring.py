"""The text of a drawing as the browser lays it out."""

from itertools import combinations

PHONE, DESKTOP = {"width": 320, "height": 700}, {"width": 1200, "height": 800}

_LABELS = """(root) => {
  const found = [], walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT), range = new Range();
  while (walker.nextNode()) {
    const node = walker.currentNode, element = node.parentElement;
    if (!node.data.trim() || element.closest("title, details:not([open]) > :not(summary)")) continue;
    range.selectNode(node);
    const matrix = element.getScreenCTM?.() ?? new DOMMatrix();
    const size = parseFloat(getComputedStyle(element).fontSize) * Math.hypot(matrix.a, matrix.b);
    for (const box of element.getScreenCTM ? [element.getBoundingClientRect()] : range.getClientRects())
      found.push({ text: node.data.trim(), size, ...box.toJSON() });
  }
  return [root.getBoundingClientRect().toJSON(), found];
}"""


def overlap(one, other):
    across = min(one["right"], other["right"]) - max(one["left"], other["left"])
    down = min(one["bottom"], other["bottom"]) - max(one["top"], other["top"])
    return min(across, down) > 0.5


def inside(inner, outer):
    starts = all(inner[side] >= outer[side] - 0.5 for side in ("left", "top"))
    return starts and all(inner[side] <= outer[side] + 0.5 for side in ("right", "bottom"))


def unreadable(drawing):
    """Every label that is small, cut short, outside the drawing or on top of another."""
    frame, labels = drawing.evaluate(_LABELS)
    assert labels
    return [
        *(f"{label['text']} is {label['size']:.1f} px" for label in labels if label["size"] < 10),
        *(f"{label['text']} is cut" for label in labels if not inside(label, frame) or "…" in label["text"]),
        *(f"{one['text']} is on {other['text']}" for one, other in combinations(labels, 2) if overlap(one, other)),
    ]


def scrolls_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def as_number(text):
    return text.replace("\N{MINUS SIGN}", "-").replace(",", "")
