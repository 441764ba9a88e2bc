// Policy evaluation by backward induction, from the horizon or from the suffix that evaluation.py solved.
// Values are by product state. One step in every `GAP` is kept, and those between are worked out again when asked for.

const { evaluation } = data;
const GAP = Math.ceil(Math.sqrt(evaluation?.steps ?? 0));
const LONGEST_PAUSE_MS = 80;
const CANCELLED = 1e-10; // of a reward: what is left of it is only rounding

const productIndex = new Int32Array(evaluation ? evaluation.memoryCount * stateCount : 0).fill(-1);
if (evaluation) policy.states.forEach((state, at) => (productIndex[policy.memories[at] * stateCount + state] = at));

function memoryAfter(memory, state, action, step) {
  const { begins, moves, memoryCount, letters, letterCount } = evaluation;
  const phase = begins.findLastIndex((first) => first <= step);
  const letter = letters[letters.length > stateCount ? state * data.actions.length + action : state];
  return moves[(phase * memoryCount + memory) * letterCount + letter];
}

// What a choice earns if the `later` values follow it. With a memory of null they are by state.
function backUp(state, choice, memory, later) {
  let expected = 0;
  for (let outcome = firstOutcome[choice]; outcome < firstOutcome[choice + 1]; outcome++) {
    const next = state + shifts[outcome];
    const at = memory === null ? next : productIndex[memory * stateCount + next];
    expected += at < 0 ? NaN : probabilityOf(outcome) * later[at];
  }
  const reward = rewardOf(choice);
  const total = reward + data.discount * expected;
  return Math.abs(total) < CANCELLED * Math.abs(reward) ? 0 : total;
}

// Yields each step before `end`, the latest first, with its values. The page holds the whole model.
function* induct(plan, end, values) {
  const [steps, changed] = policy.plans[plan].changes;
  const replaced = new Int32Array(steps.length);
  const planned = plannedAt(plan, end - 1, replaced);
  const [choices, memories] = [new Int32Array(planned.length), new Int32Array(planned.length)];
  const choose = (at, step) => {
    const state = policy.states[at];
    const action = planned[at] < 0 ? policy.fallback[state] : planned[at];
    let choice = firstChoice[state + 1] - 1;
    while (choice >= firstChoice[state] && data.choices.actions[choice] !== action) choice--;
    choices[at] = choice < firstChoice[state] ? -1 : choice;
    if (choices[at] >= 0) memories[at] = memoryAfter(policy.memories[at], state, action, step);
  };
  let change = steps.findLastIndex((step) => step < end);
  for (let step = end - 1; step >= 0; step--) {
    for (; change >= 0 && steps[change] > step; change--) {
      planned[changed[change]] = replaced[change];
      choose(changed[change], step);
    }
    if (step === end - 1 || evaluation.begins.includes(step + 1)) planned.forEach((_, at) => choose(at, step));
    yield [step, (values = backUpAll(choices, memories, values))];
  }
}

function backUpAll(choices, memories, later) {
  const values = new Float64Array(choices.length);
  for (let at = 0; at < values.length; at++) {
    const state = policy.states[at];
    if (choices[at] >= 0) values[at] = backUp(state, choices[at], memories[at], later);
    else if (!data.terminal[state] || evaluation.faulty[state]) values[at] = NaN;
  }
  return values;
}

const inductions = [];
let stretch = { plan: null, values: new Map() };
let resuming;

function inductionOf(plan) {
  if (!inductions[plan]) {
    const last = evaluation.suffixes?.[plan] ?? new Float64Array(policy.states.length);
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
