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
const { slots, grid, policy, colours } = data;
const stateCount = data.terminal.length;
const firstChoice = offsets(data.choices.choiceCounts);
const firstOutcome = offsets(data.choices.outcomeCounts);
const { shifts, rewards, probabilities } = data.choices;
const successorOf = (state, outcome) => state + shifts.distinct[shifts.codes[outcome]];
const rewardOf = (choice) => rewards.distinct[rewards.codes[choice]];
const probabilityOf = (outcome) => probabilities.distinct[probabilities.codes[outcome]];
for (const slot of slots) slot.values = distinctValues(slot.column);

const showStored = (slot, stored) => slot.words?.[stored] ?? String(stored);
const showSlot = (slot, state) => showStored(slot, slot.column[state]);
const slotsOf = (variable) => slots.filter((slot) => slot.variable === variable);
const variables = [...new Set(slots.map((slot) => slot.variable))];

const ONLY_STATE = "the only state";

function showState(state) {
  const parts = variables.map((variable) => {
    const own = slotsOf(variable);
    const values = own.map((slot) => showSlot(slot, state)).join(", ");
    return `${variable} = ${own[0].name === variable ? values : `[${values}]`}`;
  });
  return parts.join(", ") || ONLY_STATE;
}

function showChange(from, to) {
  const changed = slots.filter((slot) => slot.column[from] !== slot.column[to]);
  return changed.map((slot) => `${slot.name} = ${showSlot(slot, to)}`).join(", ") || "no change";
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

// The plan's action in each product state, or -1. `replaced` is given the action that each change replaces.
function plannedAt(plan, step, replaced) {
  const planned = Int32Array.from(policy.plans[plan].first);
  const [steps, changed, actions] = policy.plans[plan].changes;
  for (let at = 0; at < steps.length && steps[at] <= step; at++) {
    if (replaced) replaced[at] = planned[changed[at]];
    planned[changed[at]] = actions[at];
  }
  return planned;
}

// For every state: the action, the product state, and the memory, which is -1 where the policy only has its fallback.
// With a memory of null, each state takes the first memory that the plan covers there. With no plan, nothing is decided.
function decide(plan, memory, step) {
  const [actions, memories, productStates] = range(3).map(() => new Int32Array(stateCount).fill(-1));
  const planned = plan === null ? [] : plannedAt(plan, step);
  if (plan !== null) actions.set(policy.fallback);
  for (let at = planned.length - 1; at >= 0; at--) {
    const state = policy.states[at];
    if (memory !== null && policy.memories[at] !== memory) continue;
    if (planned[at] >= 0 || memories[state] < 0) productStates[state] = at;
    if (planned[at] < 0) continue;
    actions[state] = planned[at];
    memories[state] = policy.memories[at];
  }
  return { actions, memories, productStates };
}
