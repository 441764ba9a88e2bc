// The policy, the value and the time spent over one variable, as plots that share their x axis.

const SNAP = 4; // pixels within which a click finds a rare action

function numberTicks([low, high]) {
  if (isLevel(low, high)) return [[high, [...new Set([showValue(low), showValue(high)])].join(" to ")]];
  const step = roundStep((high - low) / 4);
  const first = Math.ceil(low / step);
  return range(Math.floor(high / step) - first + 1).map((at) => [(first + at) * step, showNumber((first + at) * step, 12)]);
}

// Where several columns share a pixel, those that show all there is: each action, or the least and the most.
function thinned({ ys, style }, every) {
  const kept = [];
  for (let first = 0; first < ys.length; first += every) {
    const known = range(Math.min(every, ys.length - first)).map((at) => first + at).filter((column) => Number.isFinite(ys[column]));
    const extreme = (sign) => known.reduce((best, column) => (sign * ys[column] > sign * ys[best] ? column : best));
    if (!known.length) continue;
    const chosen = style === "steps" ? new Map(known.map((column) => [ys[column], column])).values() : [extreme(1), extreme(style === "bars" ? 1 : -1)];
    kept.push(...[...new Set(chosen)].sort((a, b) => a - b));
  }
  return kept;
}

function linePanels(margin) {
  const { sheet, decisions } = shown;
  const of = (read) => Float64Array.from(sheet.cells, (state) => (state < 0 ? NaN : read(state)));
  const actions = of((state) => (decisions.actions[state] < 0 ? NaN : decisions.actions[state]));
  const [first, last] = data.actions.length <= 8 ? [0, data.actions.length - 1] : extent([...actions, ...shown.tally.drawn]);
  const every = roundStep(Math.max(1, (last - first) / 7));
  const actionTicks = range(Math.floor((last - first) / every) + 1).map((at) => first + at * every);
  const values = hasValues && of((state) => (hasEnded(state) ? NaN : shown.values.of(state)));
  const gains = gainVaries && of(gainIn);
  const { visits } = sheet;
  return [
    policy && {
      title: "Action",
      ys: actions,
      span: [first, last],
      ticks: actionTicks.map((action) => [action, shortenToFit(briefActions[action], margin, TICK_SIZE)]),
      height: clamp(26 * actionTicks.length, 50, 150),
      tone: 1,
      style: "steps",
    },
    gains && { title: GAIN, ys: gains, span: extent(gains), height: 90, tone: 0, style: "line" },
    values && { title: shown.values.name, ys: values, span: extent(values), height: 150, tone: 0, style: "line" },
    timeSpent && { title: timeSpent.name, ys: visits, span: [0, extent(visits)[1]], height: 70, tone: 2, style: "bars" },
  ].filter(Boolean).map((panel) => ({ ticks: numberTicks(panel.span), ...panel }));
}

function drawPanel(panel, box, top) {
  const [low, high] = panel.span;
  const inset = panel.style === "bars" ? 0 : 8;
  const flat = isLevel(low, high);
  const yOf = (value) => top + panel.height - inset - (flat ? 0.5 : (value - low) / (high - low)) * (panel.height - 2 * inset);
  const every = Math.ceil(panel.ys.length / (box.right - box.left));
  const points = thinned(panel, every).map((column) => [box.xOf(column), yOf(panel.ys[column]), shown.sheet.cells[column]]);
  const half = (box.right - box.left) / panel.ys.length / 2;
  const dotted = points.filter(([, , state]) => half > 2.5 || (panel.style === "steps" && shown.tally.rare[shown.decisions.actions[state]]));
  const outline = points.flatMap(([x, y]) => (panel.style === "steps" ? [x - half, y, x + half, y] : [x, y]));
  const barWidth = clamp(1.5 * half, 0.75, 44);
  const bar = ([x, y]) => svg("rect", { x: x - barWidth / 2, y, width: barWidth, height: yOf(low) - y, fill: "currentColor", opacity: 0.7 });
  const dot = ([cx, cy, state]) => {
    const hollow = panel.style === "steps" && shown.decisions.memories[state] < 0;
    return svg("circle", { cx, cy, r: half > 6 ? 4.5 : 2.5, style: hollow && "fill: var(--card); stroke: currentColor" });
  };
  const rings = (column) => {
    const odds = byAction(shown.decisions.drawsIn(shown.sheet.cells[column]));
    return odds.map((each) => {
      const [cx, cy] = [box.xOf(column), yOf(each.action)];
      const label = half > 24 && svg("text", { class: "tick", x: cx, y: cy - 12, "text-anchor": "middle" }, showOdds(odds, each));
      return [svg("circle", { class: "odds", cx, cy, r: 3 + 6 * Math.sqrt(each.chance) }), label];
    });
  };
  const drawing = panel.style === "steps" ? new Map(shown.tally.drawing.map((column) => [Math.floor(box.xOf(column) / SNAP), column])) : new Map();
  return [
    svg("text", { x: 0, y: top - 12, style: "font-weight: 600" }, panel.title),
    panel.ticks.map(([value, label]) => [
      svg("line", { class: "guide", x1: box.left, x2: box.right, y1: yOf(value), y2: yOf(value) }),
      svg("text", { class: "tick", x: box.left - 8, y: yOf(value) + 4, "text-anchor": "end" }, label),
    ]),
    svg(
      "g",
      { class: `tone-${panel.tone}`, "data-panel": panel.title },
      panel.style === "bars" ? points.map(bar) : [svg("polyline", { points: outline.join(" ") }), dotted.map(dot), [...drawing.values()].map(rings)],
    ),
  ];
}

function drawLines() {
  if (onBoard()) return refill(byId("lines"));
  const { across, cells } = shown.sheet;
  const width = byId("stage").clientWidth;
  const panels = linePanels(MOST_MARGIN * width);
  const labels = panels.flatMap(({ ticks }) => ticks.map(([, label]) => label));
  const overhang = Math.min(across.labelWidth, MOST_MARGIN * width) / 2;
  const box = { left: 12 + Math.max(widestText(labels, TICK_SIZE), overhang), right: width - 6 - overhang };
  const step = (box.right - box.left) / across.size;
  box.xOf = (column) => box.left + (column + 0.5) * step;
  let bottom = -14;
  const drawn = panels.map((panel) => {
    bottom += 40 + panel.height;
    return drawPanel(panel, box, bottom - panel.height);
  });
  bottom = Math.max(bottom, 30);
  const tickEvery = roundStep(Math.max(1, (20 + across.labelWidth) / step));
  const ticks = range(Math.ceil(across.size / tickEvery)).map((at) => at * tickEvery);
  const cursorWidth = clamp(step, 3, 60);
  const onclick = (event) => {
    const column = Math.floor((event.clientX - event.currentTarget.getBoundingClientRect().left - box.left) / step);
    const reach = step < SNAP ? Math.floor(SNAP / step) : 0;
    const near = range(2 * reach + 1).map((at) => column + (at % 2 ? -1 : 1) * Math.ceil(at / 2));
    const chosen = near.find((each) => shown.tally.rare[shown.decisions.actions[cells[each]]]) ?? column;
    if (chosen >= 0 && chosen < across.size) selectCell(chosen);
  };
  const onkeydown = ({ key }) => (key === "ArrowLeft" || key === "ArrowRight") && moveSelection(key === "ArrowLeft" ? -1 : 1, 0);
  const label = `Plots over ${across.name}. The left and right keys move the selection.`;
  const plot = svg(
    "svg",
    { class: "plot", viewBox: `0 0 ${width} ${bottom + 42}`, tabindex: 0, "data-key": "lines", "aria-label": label, onclick, onkeydown },
    svg("rect", { class: "cursor", x: box.xOf(selectedCell()) - cursorWidth / 2, y: 22, width: cursorWidth, height: bottom - 22 }),
    drawn,
    ticks.map((column) => svg("text", { class: "tick", x: box.xOf(column), y: bottom + 17, "text-anchor": "middle" }, across.label(column))),
    svg("text", { x: (box.left + box.right) / 2, y: bottom + 36, "text-anchor": "middle", style: "font-weight: 600" }, across.name),
  );
  return refill(byId("lines"), plot);
}
