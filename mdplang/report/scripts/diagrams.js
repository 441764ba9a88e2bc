// Zooms the diagrams that the page holds ready drawn. Each sits in a frame that scrolls, so one finger, the arrow keys
// and the plain wheel are left to the browser, and never keep the page from scrolling.

const DIAGRAM_ZOOM_STEP = 1.4;
const DIAGRAM_MOST_ZOOM = 5;

function diagramZoom(frame) {
  const drawing = frame.querySelector("svg");
  const fullWidth = drawing.viewBox.baseVal.width;

  // What is under the given point of the screen, by default the middle of the frame, stays there.
  function by(factor, point) {
    const [outer, before] = [frame.getBoundingClientRect(), drawing.getBoundingClientRect()];
    const [x, y] = point ?? [outer.left + outer.width / 2, outer.top + outer.height / 2];
    const width = clamp(before.width * factor, Math.min(frame.offsetWidth, fullWidth), DIAGRAM_MOST_ZOOM * fullWidth);
    frame.style.maxHeight ||= `max(${outer.height}px, 70vh)`;
    drawing.style.width = `${width}px`;
    const after = drawing.getBoundingClientRect();
    const grown = after.width / before.width;
    frame.scrollBy(after.left + (x - before.left) * grown - x, after.top + (y - before.top) * grown - y);
  }

  return {
    by,
    closer: () => by(DIAGRAM_ZOOM_STEP),
    further: () => by(1 / DIAGRAM_ZOOM_STEP),
    fit: () => by(0),
  };
}

function listenToDiagram(frame, zoom) {
  frame.onkeydown = (event) => {
    const act = { "+": zoom.closer, "=": zoom.closer, "-": zoom.further, 0: zoom.fit }[event.key];
    if (!act || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    act();
  };

  // A pinch on a trackpad also arrives as the wheel with Ctrl.
  const onWheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoom.by(Math.exp(-clamp(event.deltaY, -30, 30) / 100), [event.clientX, event.clientY]);
  };
  frame.addEventListener("wheel", onWheel, { passive: false });

  let spread = 0;
  const onTouch = (event) => {
    if (event.touches.length !== 2) return;
    const [one, other] = event.touches;
    const now = Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY);
    if (event.type === "touchmove" && spread) {
      if (event.cancelable) event.preventDefault();
      zoom.by(now / spread, [(one.clientX + other.clientX) / 2, (one.clientY + other.clientY) / 2]);
    }
    spread = now;
  };
  for (const type of ["touchstart", "touchmove"]) frame.addEventListener(type, onTouch, { passive: false });

  const drawing = frame.querySelector("svg");
  let held = null;
  drawing.onpointerdown = (event) => (held = event.pointerType === "mouse" && event.button === 0 ? event : null);
  addEventListener("pointerup", () => (held = null));
  addEventListener("pointermove", (event) => {
    if (!held) return;
    frame.scrollBy(held.clientX - event.clientX, held.clientY - event.clientY);
    held = event;
  });
}

// A finger cannot hover, so what is tapped has its tooltip written under the diagram.
function describeOnClick(frame, detail) {
  frame.onclick = ({ target }) => {
    const title = target.closest("g")?.querySelector("title");
    frame.querySelector(".chosen")?.classList.remove("chosen");
    title?.parentElement.classList.add("chosen");
    detail.textContent = title?.textContent ?? "";
  };
}

for (const frame of document.querySelectorAll(".diagram-frame")) {
  const [card, zoom] = [frame.parentElement, diagramZoom(frame)];
  const button = (text, label, title, onclick) => html("button", { "aria-label": label, title, onclick }, text);
  const buttons = [
    button("−", "Shrink the diagram", "Shrink (−)", zoom.further),
    button("+", "Enlarge the diagram", "Enlarge (+, a pinch, or Ctrl and the wheel)", zoom.closer),
    button("Fit", "Fit the diagram", "Show all of it (0)", zoom.fit),
  ];
  const hint = html("span", { class: "screen-only" }, " Drag or scroll to see the rest.");
  const detail = html("span", { class: "diagram-detail", "aria-live": "polite" });
  card.querySelector("header").append(html("div", { class: "diagram-zoom screen-only" }, buttons));
  card.querySelector("figcaption").prepend(detail);
  card.querySelector("figcaption").append(hint);
  listenToDiagram(frame, zoom);
  describeOnClick(frame, detail);
  const resizing = new ResizeObserver(() => {
    const overflows = frame.scrollWidth > frame.clientWidth || frame.scrollHeight > frame.clientHeight;
    requestAnimationFrame(() => (hint.hidden = !frame.classList.toggle("movable", overflows)));
  });
  for (const each of [frame, frame.querySelector("svg")]) resizing.observe(each);
}
