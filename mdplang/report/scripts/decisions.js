// What a plan does at a step and in a mode. Where it has draws, as in policy/controller.py, they stand in for its action.

const modeCount = (plan) => 1 + (policy?.plans[plan].others.length ?? 0);
const orFallback = (planned, at) => (planned < 0 ? policy.fallback[policy.states[at]] : planned);
const hasDraws = Boolean(policy?.plans.some(({ chances }) => chances.length));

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

function actionsOf(plan) {
  const taken = new Uint8Array(data.actions.length);
  const { first, changes, others, draws } = policy.plans[plan];
  for (const actions of [first, changes[2], ...others, draws[3]]) for (const action of actions) if (action >= 0) taken[action] = 1;
  return range(taken.length).filter((action) => taken[action]);
}

// Visits each product state that has draws at this step, with its mode and the position of its first draw.
function eachDrawing(plan, step, visit) {
  const { draws, lasting } = policy.plans[plan];
  const [steps, modes, places] = draws;
  const now = Math.min(step, lasting);
  let [first, end] = [0, steps.length];
  while (first < end) {
    const middle = (first + end) >> 1;
    if (steps[middle] < now) first = middle + 1;
    else end = middle;
  }
  for (let at = first; steps[at] === now; at++) {
    if (at === first || places[at] !== places[at - 1] || modes[at] !== modes[at - 1]) visit(places[at], modes[at], at);
  }
}

// Those of one product state, from its first. `mode` is the next one.
function drawsFrom(plan, first) {
  const { draws, chances } = policy.plans[plan];
  const [steps, modes, places, actions, nextModes] = draws;
  const found = [];
  for (let at = first; places[at] === places[first] && modes[at] === modes[first] && steps[at] === steps[first]; at++) {
    found.push({ action: orFallback(actions[at], places[at]), mode: nextModes[at], chance: chances[at] });
  }
  return found.sort((a, b) => b.chance - a.chance);
}

// The chance of each action, whatever mode follows, with the likeliest first.
function byAction(draws) {
  const odds = [];
  for (const { action, chance } of draws) {
    const same = odds.find((each) => each.action === action);
    if (same) same.chance += chance;
    else odds.push({ action, chance });
  }
  return odds.sort((a, b) => b.chance - a.chance);
}

// For every state: the likeliest action, the product state, and the memory, which is -1 where the policy only has its
// fallback. With a memory of null, each state takes the first memory that the plan covers there. With no plan, nothing
// is decided. `drawsIn` is empty where there are none, and `isRandom` is whether they are of several actions.
function decide(plan, memory, step, mode) {
  const [actions, memories, productStates] = range(3).map(() => new Int32Array(stateCount).fill(-1));
  const planned = plan === null ? [] : mode ? Int32Array.from(policy.plans[plan].others[mode - 1]) : plannedAt(plan, step);
  const firstDraws = new Int32Array(hasDraws ? planned.length : 0).fill(-1);
  const random = new Uint8Array(firstDraws.length);
  if (plan !== null) {
    actions.set(policy.fallback);
    eachDrawing(plan, step, (at, own, first) => {
      if (own !== mode) return;
      const odds = byAction(drawsFrom(plan, first));
      [firstDraws[at], planned[at], random[at]] = [first, odds[0].action, odds.length > 1];
    });
  }
  for (let at = planned.length - 1; at >= 0; at--) {
    const state = policy.states[at];
    if (memory !== null && policy.memories[at] !== memory) continue;
    if (planned[at] >= 0 || memories[state] < 0) productStates[state] = at;
    if (planned[at] < 0) continue;
    actions[state] = planned[at];
    memories[state] = policy.memories[at];
  }
  const drawsIn = (state) => (hasDraws && firstDraws[productStates[state]] >= 0 ? drawsFrom(plan, firstDraws[productStates[state]]) : []);
  return { actions, memories, productStates, drawsIn, isRandom: (state) => hasDraws && random[productStates[state]] === 1 };
}

// Chances are rounded, so one near 1 is known by the others.
const chanceOfRest = (odds, own) => sum(odds.filter((each) => each !== own).map(({ chance }) => chance));
const showOdds = (odds, own) => showChance(own.chance, chanceOfRest(odds, own));
