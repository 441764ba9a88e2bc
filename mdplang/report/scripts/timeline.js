// A run from left to right: its variables, each atom, and the step at which each formula was decided.

const MOST_VARIABLE_TRACKS = 6;

function track(name, length, shapes, remark, attributes = {}) {
  const onclick = (event) => {
    const { left, width } = event.currentTarget.getBoundingClientRect();
    goToMoment(Math.floor(((event.clientX - left) / width) * length));
  };
  const picture = svg(
    "svg",
    { viewBox: `0 0 ${length} 22`, preserveAspectRatio: "none", "aria-hidden": "true", onclick },
    bar("ground", 0, length),
    shapes,
    svg("line", { y2: 22 }),
  );
  return html("div", { ...attributes, class: `track ${attributes.class ?? ""}` }, html("span", {}, name), picture, remark);
}

const bar = (kind, from, to) => svg("rect", { class: kind, x: from, y: 3, width: to - from, height: 16 });

function curveTrack(name, values, remarkOn) {
  const [low, high] = extent(values);
  const yOf = (value) => (high > low ? 18 - (14 * (value - low)) / (high - low) : 11);
  const points = Array.from(values, (value, step) => `${step},${yOf(value)} ${step + 1},${yOf(value)}`).join(" ");
  const remark = html("span", { class: "note" }, remarkOn(low, high));
  return track(html("span", {}, name), values.length, svg("polyline", { points }), remark);
}

function atomTrack({ text, truths }) {
  const bars = [];
  for (let from = truths.indexOf(1); from >= 0; ) {
    const end = truths.indexOf(0, from) < 0 ? truths.length : truths.indexOf(0, from);
    bars.push(bar("true", from, Math.max(end, from + truths.length / 300)));
    from = truths.indexOf(1, end);
  }
  const count = sum(truths);
  const remark = count === truths.length ? "always true" : count ? `true on ${count} of ${truths.length}` : "never true";
  return track(html("code", {}, text), truths.length, bars, html("span", { class: "note" }, remark), { "data-atom": text });
}

function verdictTrack({ name, holds, step }, length) {
  const shapes = step < 0 ? bar("open", 0, length) : [bar("open", 0, step), bar("decided", Math.min(step, length * 0.996), length)];
  const remark = step < 0 ? "still open" : `${holds ? "✓ holds" : "✗ fails"} at step ${step}`;
  const attributes = { class: step < 0 ? "" : holds ? "good" : "bad", "data-formula": name };
  return track(html("b", {}, name), length, shapes, html("span", { class: step < 0 ? "note" : "toned" }, remark), attributes);
}

// What the run has been paid before each step, with the discount or without.
function runningTotals(paid, discount) {
  const totals = new Float64Array(paid.length + 1);
  paid.forEach((amount, step) => (totals[step + 1] = netSum(amount * discount ** step, totals[step])));
  return totals;
}

const runningMeans = (paid) => runningTotals(paid, 1).map((total, steps) => (steps ? total / steps : (paid[0] ?? 0)));

// The reward, then each cost.
const accountsOf = (run) => ["reward", ...data.accounts].map((name, at) => ({ name, paid: run.paid[at] })).slice(data.hasRewards ? 0 : 1);
const showPaid = (amount) => showNumber(amount, 6);
const totalName = (run, name) => [run.expected && "expected", data.discount < 1 && "discounted", name].filter(Boolean).join(" ");

function accountTrack(run, { name, paid }) {
  if (longRun) return curveTrack(`mean ${totalName(run, name)}`, runningMeans(paid), () => `so far ${showPaid(runningMeans(paid).at(-1))}`);
  const totals = runningTotals(paid, data.discount);
  return curveTrack(totalName(run, name), totals, () => `${run.ended ? "total" : "so far"} ${showPaid(totals.at(-1))}`);
}

function drawTimeline(run) {
  const along = (slot) => Float64Array.from(run.states, (state) => slot.column[state]);
  const onMap = (slot, at) => grid && (slot.kind === "bool" || markers.some(({ axes, heading }) => axes.includes(at) || heading === at));
  const changing = slots.filter((slot, at) => !onMap(slot, at) && slot !== clock && !(slot.role === "hidden" && slot.words) && new Set(along(slot)).size > 1);
  refill(
    byId("timeline"),
    changing.slice(0, MOST_VARIABLE_TRACKS).map((slot) => curveTrack(slot.name, along(slot), (low, high) => `${showStored(slot, low)} to ${showStored(slot, high)}`)),
    run.sampled && modeCount(run.plan) > 1 && curveTrack("mode", run.modes, (low, high) => (low < high ? `${low} to ${high}` : `always ${low}`)),
    accountsOf(run).map((account) => accountTrack(run, account)),
    run.atoms.map(atomTrack),
    run.verdicts.map((verdict) => verdictTrack(verdict, run.states.length)),
  );
}
