// The controls that choose the layer and the rest of the state.

const MOST_OPTIONS = 24;
const MOST_CELL_OPTIONS = 400;
const ANY = "any";
let syncControls = [];
let controlled;

function menu(name, options, read, write) {
  const element = html(
    "select",
    { "aria-label": name, "data-key": name, onchange: () => write(options[element.selectedIndex][0]) },
    options.map(([, text]) => html("option", {}, text)),
  );
  syncControls.push(() => (element.selectedIndex = options.findIndex(([value]) => value === read())));
  return element;
}

// `choices` is a count and a function from position to [value, text], since there may be very many.
function slider(name, count, choice, position, write) {
  const oninput = () => write(choice(input.valueAsNumber)[0]);
  const input = html("input", { type: "range", max: count - 1, "aria-label": name, "data-key": name, oninput });
  const output = html("output");
  syncControls.push(() => ([input.value, output.value] = [position(), choice(position())[1]]));
  return html("div", { class: "row" }, input, output);
}

function slotControl(slot) {
  const number = slots.indexOf(slot);
  const read = () => view.fixed[number];
  const write = (value) => lookElsewhere({ fixed: view.fixed.with(number, value) });
  const choice = (at) => (at ? [slot.values[at - 1], showStored(slot, slot.values[at - 1])] : [null, ANY]);
  if (slot.values.length > (slot.kind === "cell" ? MOST_CELL_OPTIONS : MOST_OPTIONS)) {
    return slider(slot.name, slot.values.length + 1, choice, () => slot.values.indexOf(read()) + 1, write);
  }
  return menu(slot.name, range(slot.values.length + 1).map(choice), read, write);
}

// Ticked, clear, or a dash for "any".
function tickBox(slot, title) {
  const number = slots.indexOf(slot);
  const onchange = () => lookElsewhere({ fixed: view.fixed.with(number, Number(box.checked)) });
  const box = html("input", { type: "checkbox", title, "aria-label": slot.name, "data-key": slot.name, onchange });
  syncControls.push(() => ([box.checked, box.indeterminate] = [view.fixed[number] === 1, view.fixed[number] === null]));
  return box;
}

function variableControls({ name: variable, shape }) {
  const own = slotsOf(variable).filter((slot) => !view.axes.includes(slots.indexOf(slot)));
  if (own.every((slot) => slot.values.length === 1)) return [];
  const place = grid?.places.find((each) => each.name === variable && ["flag", "rock"].includes(each.kind));
  if (place || (own.length > 1 && own[0].kind === "bool")) {
    const where = (at) => (place?.kind === "rock" ? ` at ${showCell(place.cells[at])}` : "");
    const named = shape.length > 1 || shape[0]?.members;
    const labelled = (slot, box) => (named ? html("label", {}, box, slot.name.slice(variable.length + 1, -1)) : box);
    const boxes = own.map((slot, at) => labelled(slot, tickBox(slot, slot.name + where(at))));
    return [[place ? `has ${variable}` : variable, html("div", { class: "row" }, boxes)]];
  }
  return own.map((slot) => [slot.name, slotControl(slot)]);
}

function markerControls() {
  const options = markers.map((marker) => [marker, marker.name]);
  const choose = (marker) => select(view.selected, { axes: marker.axes }, view.axes, companionSlots(marker, view.selected));
  return markers.length > 1 ? [["map over", menu("map over", options, mapped, choose)]] : [];
}

function axisControls() {
  const varying = range(slots.length).filter((slot) => slots[slot].values.length > 1);
  if (grid || varying.length < 2) return [];
  const options = varying.map((slot) => [slot, slots[slot].name]);
  const setAxes = (across, up) => {
    const axes = [across, up !== null && up !== across && fitsSheet(across, up) ? up : null];
    select(view.selected, { axes });
  };
  const setAcross = (slot) => setAxes(slot, slot === view.axes[1] ? view.axes[0] : view.axes[1]);
  const setUp = (slot) => setAxes(slot === view.axes[0] ? (view.axes[1] ?? slot) : view.axes[0], slot);
  return [
    ["across", menu("across", options, () => view.axes[0], setAcross)],
    ["up", menu("up", [...options, [null, "nothing: plot lines"]], () => view.axes[1], setUp)],
  ];
}

const showProgress = ({ asks }) => asks.map(([name, asked]) => `${name}: ${asked}`).join("; ");

// By where the plan leaves it, if that is one place.
function modeName(mode) {
  const [, modes, places, , nextModes] = policy.plans[view.plan].draws;
  const exits = new Set();
  places.forEach((at, draw) => modes[draw] === mode && nextModes[draw] !== mode && exits.add(grid ? cellOfMarker(markers[0], policy.states[at]) : policy.states[at]));
  return exits.size === 1 ? `${mode}: ends at ${(grid ? showCell : showState)(...exits)}` : String(mode);
}

function policyControls() {
  if (!policy) return [];
  const plans = policy.plans.map(({ weight }, plan) => [plan, `${plan + 1} (chance ${showChance(weight)})`]);
  const stages = [...policy.progress.map((stage) => [stage.memory, showProgress(stage)]), [null, ANY]];
  const modes = range(modeCount(view.plan)).map((mode) => [mode, modeName(mode)]);
  const stepAt = (at) => policy.steps?.[at] ?? at;
  const remark = (step) => (step < lastStep ? "" : data.horizon === null ? "+" : " (end)");
  const choice = (at) => [stepAt(at), stepAt(at) + remark(stepAt(at))];
  const position = () => policy.steps?.indexOf(drawnStep()) ?? valueStep();
  const stepCount = policy.steps?.length ?? lastStep + 1;
  return [
    stepCount > 1 && ["step", slider("step", stepCount, choice, position, (step) => lookElsewhere({ step }))],
    plans.length > 1 && ["plan", menu("plan", plans, () => view.plan, (plan) => lookElsewhere({ plan, mode: 0 }))],
    modes.length > 1 && ["mode", menu("mode", modes, () => view.mode, (mode) => lookElsewhere({ mode }))],
    stages.length > 2 && ["progress", menu("progress", stages, () => view.memory, (memory) => lookElsewhere({ memory }))],
  ].filter(Boolean);
}

function drawControls() {
  const subject = String([view.axes, modeCount(view.plan) > 1 && view.plan]);
  if (controlled !== subject) {
    [controlled, syncControls] = [subject, []];
    const rows = [...markerControls(), ...axisControls(), ...policyControls(), ...variables.flatMap(variableControls)];
    const reset = html("button", { id: "reset", class: "plain", "data-key": "reset", onclick: () => update(openingView()) }, "Back to the start");
    refill(byId("controls"), rows.map(([name, control]) => [html("label", {}, name), control]), rows.length > 0 && reset);
  }
  for (const sync of syncControls) sync();
  const button = (layer) =>
    html("button", { "aria-pressed": String(layer === view.layer), "data-key": layer, onclick: () => update({ layer }) }, layer);
  refill(byId("layers"), onBoard() ? [...LAYERS.keys()].map(button) : []);
}

const onBoard = () => view.axes[1] !== null;
