// The model and the policy, as payload.py packs them. A state is a position in these arrays.

const ARRAYS = { int8: Int8Array, int16: Int16Array, int32: Int32Array, float64: Float64Array };

async function unpackArray({ dtype, packed }) {
  const text = atob(packed);
  const compressed = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) compressed[at] = text.charCodeAt(at);
  const stream = new Blob([compressed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const changes = new Uint8Array(await new Response(stream).arrayBuffer());
  const bytes = new Uint8Array(changes.length);
  const width = ARRAYS[dtype].BYTES_PER_ELEMENT;
  let read = 0;
  let byte = 0;
  for (let plane = 0; plane < width; plane++) {
    for (let at = plane; at < bytes.length; at += width) bytes[at] = byte = (byte + changes[read++]) & 255;
  }
  return new ARRAYS[dtype](bytes.buffer);
}

async function unpack(value) {
  if (value === null || typeof value !== "object") return value;
  if ("packed" in value) return unpackArray(value);
  await Promise.all(Object.keys(value).map(async (key) => (value[key] = await unpack(value[key]))));
  return value;
}

function offsets(counts) {
  const firsts = new Int32Array(counts.length + 1);
  counts.forEach((count, at) => (firsts[at + 1] = firsts[at] + count));
  return firsts;
}

function distinctValues(column) {
  const seen = new Set();
  for (let at = 0; at < column.length; at++) if (column[at] !== column[at - 1]) seen.add(column[at]);
  return [...seen].sort((a, b) => a - b);
}

const data = await unpack(JSON.parse(byId("data").textContent));
const { slots, variables, grid, policy, colours, longRun } = data;
const stateCount = data.terminal.length;
const firstChoice = offsets(data.choices.choiceCounts);
const firstOutcome = offsets(data.choices.outcomeCounts);
const { shifts, rewards, probabilities } = data.choices;
const successorOf = (state, outcome) => state + shifts.distinct[shifts.codes[outcome]];
const rewardOf = (choice) => rewards.distinct[rewards.codes[choice]];
const probabilityOf = (outcome) => probabilities.distinct[probabilities.codes[outcome]];
for (const slot of slots) slot.values = distinctValues(slot.column);

const showCell = (cell) => `(${cell % grid.width}, ${Math.floor(cell / grid.width)})`;
const showStored = (slot, stored) => (slot.kind === "cell" ? showCell(stored) : (slot.words?.[stored] ?? String(stored)));
const showSlot = (slot, state) => showStored(slot, slot.column[state]);
const slotsOf = (name) => slots.filter((slot) => slot.variable === name);
const variableNamed = (name) => variables.find((variable) => variable.name === name);
const clock = slots.find(({ role }) => role === "clock");
const briefActions = data.briefActions ?? data.actions;

const ONLY_STATE = "the only state";

// The elements of an array in brackets, as the command line writes them.
function nested(texts, [axis, ...inner]) {
  if (!axis) return texts[0];
  const length = texts.length / axis.size;
  const parts = range(axis.size).map((at) => nested(texts.slice(at * length, (at + 1) * length), inner));
  return axis.members ? `{${parts.map((part, at) => `${axis.members[at]}: ${part}`).join(", ")}}` : `[${parts.join(", ")}]`;
}

// A hidden variable has phrases, as in scene/wording.py, and none for its value of 0.
function phraseOf(slot, state) {
  const stored = slot.column[state];
  return stored !== 0 && variableNamed(slot.variable).phrases[Number(stored > 1)].replace("{}", () => showSlot(slot, state));
}

function showState(state) {
  const parts = variables.map(({ name, phrases, shape }) => {
    const own = slotsOf(name);
    return phrases ? phraseOf(own[0], state) : `${name} = ${nested(own.map((slot) => showSlot(slot, state)), shape)}`;
  });
  return parts.filter(Boolean).join(", ") || ONLY_STATE;
}

function showChange(from, to) {
  const changed = slots.filter((slot) => slot.column[from] !== slot.column[to]);
  const parts = changed.map((slot) => (slot.role === "hidden" ? phraseOf(slot, to) : `${slot.name} = ${showSlot(slot, to)}`));
  return parts.filter(Boolean).join(", ") || (changed.length ? "done" : "no change");
}

// A marker's `axes` are the slots of its column and its row: `x` and `y`, or one `cell` variable twice.
const markers = grid?.markers ?? [];
const isAgent = ({ axes }) => axes[0] !== axes[1];

function cellOfMarker({ axes }, state) {
  const [across, up] = axes.map((slot) => slots[slot].column[state]);
  return axes[0] === axes[1] ? across : up * grid.width + across;
}

// Arrows are numbered as in scene/markers.py. Whatever is not a direction has no offset.
const ALONG_HEADING = 9;
const offsetOf = (arrow) => (arrow >= 0 ? [(arrow % 3) - 1, Math.floor(arrow / 3) - 1] : []);
const directionAt = (slot) => grid.directions.find((each) => each.slot === slot);

function arrowOf({ arrows, heading }, action, state) {
  return offsetOf(arrows[action] === ALONG_HEADING ? directionAt(heading).arrows[slots[heading].column[state]] : arrows[action]);
}

// Null for a state whose actions were left out to fit.
function choicesOf(state) {
  const at = data.choices.states.indexOf(state);
  if (at < 0) return null;
  const within = (firsts, owner) => range(firsts[owner + 1] - firsts[owner]).map((offset) => firsts[owner] + offset);
  return within(firstChoice, at).map((choice) => ({
    choice,
    action: data.choices.actions[choice],
    reward: rewardOf(choice),
    abridged: data.choices.abridged[choice],
    outcomes: within(firstOutcome, choice)
      .map((outcome) => ({ state: successorOf(state, outcome), probability: probabilityOf(outcome) }))
      .sort((a, b) => b.probability - a.probability),
  }));
}

function showOutcomeChance({ outcomes, abridged }, outcome) {
  const others = outcomes.filter((each) => each !== outcome).map(({ probability }) => probability);
  return showChance(outcome.probability, abridged ? undefined : sum(others));
}
