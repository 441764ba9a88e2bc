// Policy evaluation by backward induction, from the horizon or from the suffix that evaluation.py solved.
// Values are by mode and then product state. One step in every `GAP` is kept, and those between are worked out again when asked for.

const { evaluation } = data;
const GAP = Math.ceil(Math.sqrt(evaluation?.steps ?? 0));
const LONGEST_PAUSE_MS = 50;

const productIndex = new Int32Array(evaluation ? evaluation.memoryCount * stateCount : 0).fill(-1);
if (evaluation) policy.states.forEach((state, at) => (productIndex[policy.memories[at] * stateCount + state] = at));

function memoryAfter(memory, state, action, step) {
  const { begins, moves, memoryCount, letters, letterCount } = evaluation;
  const phase = begins.findLastIndex((first) => first <= (clock?.column[state] ?? step));
  const letter = letters[letters.length > stateCount ? state * data.actions.length + action : state];
  return moves[(phase * memoryCount + memory) * letterCount + letter];
}

// What a choice earns if the `later` values follow it. With a memory of null they are by state.
function backUp(state, choice, memory, later) {
  let expected = 0;
  for (let outcome = firstOutcome[choice]; outcome < firstOutcome[choice + 1]; outcome++) {
    const next = successorOf(state, outcome);
    const at = memory === null ? next : productIndex[memory * stateCount + next];
    expected += at < 0 ? NaN : probabilityOf(outcome) * later[at];
  }
  return netSum(rewardOf(choice), data.discount * expected);
}

// One step of a plan as a Markov chain. Each product state has room for the outcomes of any of its choices.
function emptyChain() {
  const widths = Int32Array.from(policy.states, (state) => {
    let widest = 0;
    for (let choice = firstChoice[state]; choice < firstChoice[state + 1]; choice++) widest = Math.max(widest, data.choices.outcomeCounts[choice]);
    return widest;
  });
  const firsts = offsets(widths);
  const [successors, chances] = [new Int32Array(firsts.at(-1)), new Float64Array(firsts.at(-1))];
  return { firsts, ends: firsts.slice(0, -1), successors, chances, paid: new Float64Array(widths.length) };
}

function choiceOf(state, action) {
  for (let choice = firstChoice[state]; choice < firstChoice[state + 1]; choice++) if (data.choices.actions[choice] === action) return choice;
  return -1;
}

const valueOfEnd = (state) => (data.terminal[state] && !evaluation.faulty[state] ? 0 : NaN);

function setAction(chain, at, planned, step) {
  const [state, action] = [policy.states[at], orFallback(planned, at)];
  const choice = choiceOf(state, action);
  let entry = chain.firsts[at];
  if (choice >= 0) {
    const memory = memoryAfter(policy.memories[at], state, action, step);
    for (let outcome = firstOutcome[choice]; outcome < firstOutcome[choice + 1]; outcome++, entry++) {
      chain.successors[entry] = productIndex[memory * stateCount + successorOf(state, outcome)];
      chain.chances[entry] = probabilityOf(outcome);
    }
    chain.paid[at] = rewardOf(choice);
  } else {
    chain.paid[at] = valueOfEnd(state);
  }
  chain.ends[at] = entry;
}

function stepBack({ firsts, ends, successors, chances, paid }, discount, later) {
  const values = new Float64Array(later.length);
  for (let at = 0; at < paid.length; at++) {
    let expected = 0;
    for (let entry = firsts[at], end = ends[at]; entry < end; entry++) expected += chances[entry] * later[successors[entry]];
    values[at] = netSum(paid[at], discount * expected);
  }
  return values;
}

const inMode = (values, mode) => values.subarray(mode * policy.states.length, (mode + 1) * policy.states.length);

// What a product state earns by these draws.
function drawnValue(at, draws, step, later) {
  const state = policy.states[at];
  let value = 0;
  for (const { action, mode, chance } of draws) {
    const choice = choiceOf(state, action);
    if (choice < 0) return valueOfEnd(state);
    value += chance * backUp(state, choice, memoryAfter(policy.memories[at], state, action, step), inMode(later, mode));
  }
  return value;
}

// The chain has only the plan's usual actions in mode 0. This adds its other modes and its draws.
function control(plan, step, values, later) {
  policy.plans[plan].others.forEach((actions, other) => {
    const [mode, own] = [other + 1, inMode(values, other + 1)];
    actions.forEach((planned, at) => (own[at] = drawnValue(at, [{ action: orFallback(planned, at), mode, chance: 1 }], step, later)));
  });
  eachDrawing(plan, step, (at, mode, first) => (inMode(values, mode)[at] = drawnValue(at, drawsFrom(plan, first), step, later)));
  return values;
}

// Yields each step before `end`, the latest first, with its values. The page holds the whole model.
function* induct(plan, end, values) {
  const [steps, changed] = policy.plans[plan].changes;
  const replaced = new Int32Array(steps.length);
  const planned = plannedAt(plan, end - 1, replaced);
  const chain = emptyChain();
  let change = steps.findLastIndex((step) => step < end);
  for (let step = end - 1; step >= 0; step--) {
    for (; change >= 0 && steps[change] > step; change--) {
      planned[changed[change]] = replaced[change];
      setAction(chain, changed[change], replaced[change], step);
    }
    if (step === end - 1 || evaluation.begins.includes(step + 1)) planned.forEach((action, at) => setAction(chain, at, action, step));
    yield [step, (values = control(plan, step, stepBack(chain, data.discount, values), values))];
  }
}

const inductions = [];
let stretch = { plan: null, values: new Map() };
let resuming;

function inductionOf(plan) {
  if (!inductions[plan]) {
    const last = evaluation.suffixes?.[plan] ?? new Float64Array(modeCount(plan) * policy.states.length);
    inductions[plan] = { kept: new Map([[evaluation.steps, last]]), rest: induct(plan, evaluation.steps, last) };
  }
  return inductions[plan];
}

// A long induction goes on between events, and calls `whenReached`.
function reach(induction, end, whenReached) {
  const until = performance.now() + LONGEST_PAUSE_MS;
  while (!induction.kept.has(end) && performance.now() < until) {
    const [step, values] = induction.rest.next().value;
    if (step % GAP === 0) induction.kept.set(step, values);
  }
  if (induction.kept.has(end)) return true;
  clearTimeout(resuming);
  resuming = setTimeout(() => reach(induction, end, whenReached) && whenReached());
  return false;
}

// The values at a step and at the next, or null until `whenKnown` is called.
function planValues(plan, step, whenKnown) {
  const induction = inductionOf(plan);
  if (step >= evaluation.steps) return Array(2).fill(induction.kept.get(evaluation.steps));
  const first = step - (step % GAP);
  const end = Math.min(first + GAP, evaluation.steps);
  if (stretch.plan !== plan || stretch.first !== first) {
    if (!reach(induction, end, whenKnown)) return null;
    stretch = { plan, first, values: new Map([[end, induction.kept.get(end)]]) };
    for (const [earlier, values] of induct(plan, end, induction.kept.get(end))) {
      stretch.values.set(earlier, values);
      if (earlier === first) break;
    }
  }
  return [stretch.values.get(step), stretch.values.get(step + 1)];
}
