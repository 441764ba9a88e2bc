// What is being looked at, and what follows from it. Every part of the page changes it through `update`.

const MOST_CELLS = 4_000_000;
const TICK_SIZE = 11; // as in page.css
const MOST_MARGIN = 0.4; // of a picture's width, for the labels at its side
const RARE_SHARE = 0.1; // of an even share of the cells

const view = {
  axes: grid ? markers[0].axes : widestAxes(), // slots across and up; either may be null
  fixed: slots.map((slot) => slot.column[data.start]), // the other slots' values; null is "any"
  plan: 0,
  memory: 0,
  mode: 0,
  step: 0,
  layer: null,
  selected: data.start,
  vacant: null, // a cell with no state, if that is what is selected
  run: 0,
  moment: null, // the step of the run that the view follows
  showRun: false,
};

// Worked out from the view: the state in each cell (or -1), the decision and value in each state, and a tally of those.
const shown = { sheet: null, decisions: null, values: null, tally: null };
const listeners = [];
const made = {};

// Made again only when one of its inputs is another.
function remembered(name, inputs, make) {
  if (!made[name]?.inputs.every((input, at) => input === inputs[at])) made[name] = { inputs, result: make() };
  return made[name].result;
}

const mapped = () => markers.find(({ axes }) => axes[0] === view.axes[0]); // the marker that the map is over
const heldValues = () => view.fixed.map((value, slot) => (view.axes.includes(slot) ? null : value));
const heldSlots = () => range(slots.length).filter((slot) => heldValues()[slot] !== null);
const plainSheet = () => remembered("plain", [JSON.stringify([view.axes, heldValues()])], () => makeSheet(view.axes, heldValues()));
const selectedCell = () => view.vacant ?? shown.sheet.cellOf(view.selected);
const pastHorizon = () => data.horizon !== null && view.step >= data.horizon;

// Of the states that share a cell, the selected one is shown, so that the picture and the inspector agree.
function sheetWithSelection() {
  const plain = plainSheet();
  const cell = plain.cellOf(view.selected);
  if (view.vacant !== null || plain.cells[cell] === view.selected) return plain;
  return remembered("sheet", [plain, view.selected], () => ({ ...plain, cells: plain.cells.with(cell, view.selected) }));
}

function update(changes = {}) {
  Object.assign(view, changes);
  const plan = policy && !pastHorizon() ? view.plan : null;
  shown.sheet = sheetWithSelection();
  shown.decisions = remembered("decisions", [plan, view.memory, drawnStep(), view.mode], () => decide(plan, view.memory, drawnStep(), view.mode));
  if (shown.values?.pending) delete made.values;
  shown.values = remembered("values", [shown.decisions, valueStep()], findValues);
  shown.tally = remembered("tally", [shown.sheet, shown.decisions], tallyActions);
  for (const listener of listeners) listener();
}

// Change the rest of the state, and keep the same cell selected.
function lookElsewhere(changes) {
  const cell = selectedCell();
  const stays = view.vacant === null;
  Object.assign(view, { moment: null }, changes);
  const matches = stays && heldSlots().every((slot) => slots[slot].column[view.selected] === view.fixed[slot]);
  const state = matches ? view.selected : plainSheet().cells[cell];
  update(state >= 0 ? { selected: state, vacant: null } : { vacant: cell });
}

// `holding` are slots to hold at the state's values, besides those held already, and `freeing` are slots not to hold.
function select(state, changes = {}, holding = [], freeing = []) {
  const isFree = (value, slot) => freeing.includes(slot) || (value === null && !holding.includes(slot));
  const fixed = view.fixed.map((value, slot) => (isFree(value, slot) ? null : slots[slot].column[state]));
  update({ selected: state, vacant: null, fixed, moment: null, ...changes });
}

// The slots of the markers in the same cell as this one. To hold a parcel still would leave its carrier just one cell.
const companionSlots = (marker, state) =>
  markers.filter((other) => other !== marker && cellOfMarker(other, state) === cellOfMarker(marker, state)).flatMap(({ axes }) => axes);

function selectCell(cell) {
  if (shown.sheet.cells[cell] >= 0) select(shown.sheet.cells[cell]);
  else update({ vacant: cell, moment: null });
}

// To an outcome of an action in the selected state. That takes a step, and the formulas read it.
function goOn(action, next) {
  if (!policy) return select(next);
  const before = policy.memories[shown.decisions.productStates[view.selected]];
  const known = evaluation && before !== undefined && policy.progress.length === evaluation.memoryCount;
  const after = known ? memoryAfter(before, view.selected, action, view.step) : view.memory;
  const implied = view.memory === null && policy.memories[shown.decisions.productStates[next]] === after;
  const { mode } = shown.decisions.drawsIn(view.selected).find((draw) => draw.action === action) ?? view;
  return select(next, { step: Math.min(view.step + 1, lastStep), mode, memory: implied ? null : after });
}

// In how many cells each action is the likeliest, which are rare enough to be missed, and the cells that draw theirs.
function tallyActions() {
  const { actions, memories, drawsIn, isRandom } = shown.decisions;
  const counts = new Int32Array(data.actions.length);
  let fallsBack = false;
  for (const state of shown.sheet.cells) {
    if (state < 0 || actions[state] < 0) continue;
    counts[actions[state]]++;
    fallsBack ||= memories[state] < 0;
  }
  const most = (RARE_SHARE * shown.sheet.filled) / counts.filter(Boolean).length;
  const drawing = [];
  if (hasDraws) shown.sheet.cells.forEach((state, cell) => isRandom(state) && drawing.push(cell));
  const drawn = new Set();
  for (const cell of drawing) for (const { action } of drawsIn(shown.sheet.cells[cell])) drawn.add(action);
  return { counts, fallsBack, drawing, drawn, rare: Array.from(counts, (count) => count <= most) };
}

function drawnStep() {
  const step = Math.min(view.step, policy?.settles ?? 0);
  return policy?.steps ? policy.steps.findLast((kept) => kept <= step) : step;
}

// Time goes across, and hidden variables are left to the reader.
function widestAxes() {
  const own = range(slots.length).filter((slot) => slots[slot].role !== "hidden");
  const width = (slot) => (slots[slot] === clock ? stateCount + 1 : slots[slot].values.length);
  const widest = own.sort((a, b) => width(b) - width(a));
  const [across = null, up = null] = widest;
  return [across, up !== null && slots[up].values.length > 1 && fitsSheet(across, up) ? up : null];
}

function fitsSheet(across, up) {
  return slots[across].values.length * slots[up].values.length <= MOST_CELLS;
}

function mapAxes(axes) {
  const [across, up] = axes.map((slot) => slots[slot].column);
  const axis = (name, size, place) => ({ name, size, label: String, labelWidth: widestText([String(size - 1)], TICK_SIZE), place });
  if (across !== up) return [axis("x", grid.width, (state) => across[state]), axis("y", grid.height, (state) => up[state])];
  return [axis("column", grid.width, (state) => across[state] % grid.width), axis("row", grid.height, (state) => Math.floor(up[state] / grid.width))];
}

function makeAxis(number) {
  const slot = slots[number] ?? { name: "", values: [0], column: new Int8Array(stateCount) };
  const places = new Map(slot.values.map((value, place) => [value, place]));
  const label = (place) => showStored(slot, slot.values[place]);
  const labelWidth = widestText(slot.words ?? [0, slot.values.length - 1].map(label), TICK_SIZE);
  return { name: slot.name, size: slot.values.length, label, labelWidth, place: (state) => places.get(slot.column[state]) };
}

// Rows run down the page: on a grid y does too, and in a chart the second variable rises.
function makeSheet(axes, held) {
  const [across, up] = grid ? mapAxes(axes) : axes.map(makeAxis);
  const opening = mapped()?.opening;
  const prominence = (state) => (opening?.[state] ? Infinity : data.terminal[state] ? -1 : timeSpent ? timeSpent.of(state) : 0);
  const turn = (place) => (grid ? place : up.size - 1 - place);
  const cellOf = (state) => turn(up.place(state)) * across.size + across.place(state);
  const excluded = new Uint8Array(stateCount);
  held.forEach((value, slot) => {
    const { column } = slots[slot];
    if (value !== null) for (let state = 0; state < stateCount; state++) excluded[state] |= column[state] !== value;
  });
  const cells = new Int32Array(across.size * up.size).fill(-1);
  const visits = new Float64Array(cells.length);
  let filled = 0;
  let shared = false;
  for (let state = 0; state < stateCount; state++) {
    const time = timeSpent ? timeSpent.of(state) : 0;
    if (excluded[state] && !time) continue;
    const cell = cellOf(state);
    visits[cell] += time;
    if (excluded[state]) continue;
    if (cells[cell] < 0) filled++;
    else shared = true;
    if (cells[cell] < 0 || prominence(state) > prominence(cells[cell])) cells[cell] = state;
  }
  return { across, up, width: across.size, height: up.size, turn, cellOf, prominence, cells, visits, filled, shared };
}

const holdingStart = (chosen) => slots.map((slot, at) => (chosen.includes(at) ? slot.column[data.start] : null));

// The slots off the axes that can be held at one value without leaving most of the picture empty.
function steadySlots() {
  return remembered("steady", [String(view.axes)], () => {
    const others = range(slots.length).filter((slot) => !view.axes.includes(slot));
    const enough = others.length && makeSheet(view.axes, holdingStart([])).filled / 3;
    const suffices = (chosen) => !chosen.length || makeSheet(view.axes, holdingStart(chosen)).filled >= enough;
    return suffices(others) ? others : others.reduce((kept, slot) => (suffices([...kept, slot]) ? [...kept, slot] : kept), []);
  });
}

// What the likeliest plan does from the start. A map shows each cell as a run first reaches it, as the terminal's does.
function openingView() {
  const weights = policy?.plans.map(({ weight }) => weight) ?? [1];
  const plan = weights.indexOf(Math.max(...weights));
  const held = grid ? steadySlots().filter((slot) => markers.some(({ axes }) => axes.includes(slot)) && !companionSlots(mapped(), data.start).includes(slot)) : steadySlots();
  const covered = (memory) => {
    const { memories } = decide(plan, memory, 0, 0);
    return makeSheet(view.axes, holdingStart(held)).cells.reduce((count, state) => count + (memories[state] >= 0), 0);
  };
  const roaming = policy?.progress.length > 1 && (grid || covered(0) * 2 <= covered(null));
  const fixed = holdingStart([...held, ...view.axes]);
  return { plan, step: 0, mode: 0, memory: roaming ? null : 0, fixed, selected: data.start, vacant: null, moment: null };
}
