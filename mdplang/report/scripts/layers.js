// The ways to colour the cells. Each gives a cell's colour and number, a legend and a caption.

const toRgb = (hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
const toCss = (rgb) => `rgb(${rgb.join(" ")})`;
const isDark = ([red, green, blue]) => 0.3 * red + 0.59 * green + 0.11 * blue < 128;

function makeRamp(stops) {
  const anchors = stops.map(toRgb);
  const shades = range(256).map((shade) => {
    const along = (shade / 255) * (anchors.length - 1);
    const low = Math.min(Math.floor(along), anchors.length - 2);
    return anchors[low].map((part, channel) => Math.round(part + (along - low) * (anchors[low + 1][channel] - part)));
  });
  return (share) => shades[Math.round(255 * clamp(share, 0, 1))];
}

const valueRamp = makeRamp(colours.value_scale);
const timeRamp = makeRamp(colours.time_scale);
const blockColours = colours.blocks.map(toRgb);
const actionColours = colourActions();

// A ramp suits amounts. Other actions get colours of their own, if the policy takes few enough of them.
function colourActions() {
  const all = range(data.actions.length);
  const ramp = all.map((action) => valueRamp(action / Math.max(1, all.length - 1)));
  if (data.actions.every((name) => /\(-?\d+\)$/.test(name))) return ramp;
  if (all.length <= colours.actions.length) return all.map((action) => toRgb(colours.actions[action]));
  const taken = policy ? [...new Set([...range(policy.plans.length).flatMap(actionsOf), ...new Set(policy.fallback)])].filter((action) => action >= 0) : all;
  if (taken.length <= blockColours.length) taken.sort((a, b) => a - b).forEach((action, at) => (ramp[action] = blockColours[at]));
  return ramp;
}

const rampLegend = (text, low, high, stops) => [{ text, low, high, stops }];

function extent(values) {
  let [low, high] = [Infinity, -Infinity];
  for (let at = 0; at < values.length; at++) {
    if (Number.isFinite(values[at])) [low, high] = [Math.min(low, values[at]), Math.max(high, values[at])];
  }
  return low <= high ? [low, high] : [0, 0];
}

const isLevel = (low, high) => high - low <= 1e-5 * Math.abs(high);

function valueLayer({ cells }, { name, meaning, of }) {
  const values = new Float64Array(cells.length).fill(NaN);
  for (let cell = 0; cell < cells.length; cell++) {
    if (cells[cell] >= 0 && !hasEnded(cells[cell])) values[cell] = of(cells[cell]);
  }
  const [low, high] = extent(values);
  const flat = isLevel(low, high);
  const ends = [low, high].map((end) => showValue(end, showValue(low, 3) === showValue(high, 3) ? data.digits : 4));
  return {
    colour: (cell) => (Number.isFinite(values[cell]) ? valueRamp(flat ? 0.4 : (values[cell] - low) / (high - low)) : null),
    text: (cell) => (Number.isNaN(values[cell]) ? "" : showValue(values[cell], Math.abs(values[cell]) >= 100 ? 4 : 3)),
    legend: values.some(Number.isFinite) ? rampLegend(name, ...ends, colours.value_scale) : [],
    caption: `Colour is ${meaning}.`,
  };
}

function actionLayer({ cells }) {
  const { actions, drawsIn, isRandom } = shown.decisions;
  const likeliest = (odds) => showOdds(odds, odds[0]);
  const { counts } = shown.tally;
  const used = range(counts.length).filter((action) => counts[action]);
  const entry = (action) => ({ text: `${briefActions[action]} × ${showCount(counts[action])}`, paint: square(toCss(actionColours[action])) });
  return {
    colour: (cell) => actionColours[actions[cells[cell]]],
    text: (cell) => (isRandom(cells[cell]) ? likeliest(byAction(drawsIn(cells[cell]))) : ""),
    legend: used.length > 16 ? rampLegend("Action", briefActions[0], briefActions.at(-1), colours.value_scale) : used.map(entry),
    caption: `Colour is the action that ${planName()} takes.`,
  };
}

function timeLayer({ visits }) {
  const most = extent(visits)[1];
  return {
    colour: (cell) => (visits[cell] ? timeRamp(Math.sqrt(visits[cell] / most)) : null),
    text: (cell) => (visits[cell] ? showNumber(visits[cell], 2) : ""),
    legend: rampLegend(timeSpent.name, "0", showTime(most), colours.time_scale),
    caption: `Colour is the time spent in each cell, whatever the rest of the state, ${timeSpent.source} (square-root scale).`,
  };
}

function clusterLayer({ cells }) {
  const group = (cell) => data.blocks[cells[cell]];
  return {
    group,
    colour: (cell) => blockColours[group(cell) % blockColours.length],
    text: (cell) => (cells[cell] < 0 ? "" : `c${group(cell)}`),
    legend: [],
    caption: "Colour and number are the block of the abstraction that each state belongs to.",
  };
}

const bareLayer = () => ({ colour: () => null, text: () => "", legend: [], caption: "" });

const gainVaries = Boolean(longRun?.gains) && !isLevel(...extent(longRun.gains.filter((_, state) => !data.terminal[state])));

const LAYERS = new Map(
  [
    hasValues && [VALUE, (sheet) => valueLayer(sheet, shown.values)],
    gainVaries && [GAIN, (sheet) => valueLayer(sheet, { name: GAIN, meaning: gainMeaning("each state"), of: gainIn })],
    policy && ["Action", actionLayer],
    timeSpent && ["Time spent", timeLayer],
    data.blocks && ["Clusters", clusterLayer],
  ].filter(Boolean),
);

function refreshLayer() {
  const inputs = [view.layer, shown.sheet, view.layer === "Action" && shown.decisions, view.layer === VALUE && shown.values];
  shown.layer = remembered("layer", inputs, () => (LAYERS.get(view.layer) ?? bareLayer)(shown.sheet));
}
