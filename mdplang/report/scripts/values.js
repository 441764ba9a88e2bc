// The values that the page shows, and what they mean. They are the policy's `own`, for the plan, step and progress in
// view, wherever the page can know those. Otherwise they are the optimum, under another name.
// For a long-run average they are relative values, and the value per step is the gain.

const hasValues = Boolean(data.optimum || evaluation);
const optimumTerms = `${data.horizon === null ? "" : " at step 0"}${data.hasRequirements ? ", requirements aside" : ""}`;
const optimumMeaning = `the best value from each state${optimumTerms}`;
const VALUE = longRun ? "Relative value" : "Value";
const GAIN = data.attainsOptimum ? "Value per step" : "Best value per step";
const gainIn = (state) => longRun.gains[state];
const bestPlay = data.attainsOptimum ? "the policy" : "the best policy";
const gainMeaning = (where) => `what ${bestPlay} earns per step in the long run from ${where}${optimumTerms}`;
const biasMeaning = (where) => `how much more ${bestPlay} earns in all from ${where} than its value per step accounts for${optimumTerms}`;
const lastStep = data.horizon ?? Math.max(policy?.settles ?? 0, evaluation?.steps ?? 0);

// Without a discount, a run that may never end has no value.
const showValue = (value, digits = data.digits) => (value === -Infinity ? "no end" : showNumber(value, Math.min(digits, data.digits), data.digits));
const planName = () => (policy.plans.length > 1 ? `plan ${view.plan + 1}` : "the policy");
const valueStep = () => Math.min(view.step, lastStep);
const stepName = () => `step ${valueStep()}${data.horizon === null && valueStep() === lastStep ? " or later" : ""}`;
const optimumIsOwn = () => data.attainsOptimum && (data.horizon === null || view.step === 0);

function earningsMeaning(where) {
  const when = lastStep > 0 ? ` at ${stepName()}` : "";
  return `what ${planName()} is expected to earn from ${where}${when}${data.discount < 1 ? `, discounted${when && " from then"}` : ""}`;
}

// `of` takes a state, and `later` is by mode and product state.
function findValues() {
  const best = { own: false, name: "Best value", meaning: optimumMeaning, of: (state) => data.optimum?.[state] ?? NaN };
  if (longRun) return { ...best, own: data.attainsOptimum, name: data.attainsOptimum ? VALUE : "Best relative value", meaning: biasMeaning("each state") };
  const { productStates } = shown.decisions;
  const [all, later] = (evaluation && planValues(view.plan, valueStep(), update)) ?? [];
  const now = all && inMode(all, view.mode);
  const own = { own: true, name: "Value", meaning: policy && earningsMeaning("each state") };
  if (now) return { ...own, later, of: (state) => (data.terminal[state] ? 0 : (now[productStates[state]] ?? NaN)) };
  if (optimumIsOwn()) return { ...own, pending: Boolean(evaluation), of: (state) => data.optimum[state] };
  if (evaluation) return { ...own, pending: true, meaning: "still being worked out", of: () => NaN };
  return best;
}

// The state's choices with their values, best first, or null if they were left out to fit.
function valuedChoices(state) {
  const choices = choicesOf(state);
  if (!choices) return null;
  const { later, of } = shown.values;
  const memory = policy?.memories[shown.decisions.productStates[state]];
  const followed = Boolean(later) && memory !== undefined && !choices.some(({ abridged }) => abridged);
  const own = followed || optimumIsOwn();
  const { actions, drawsIn, isRandom } = shown.decisions;
  const draws = drawsIn(state);
  const follow = ({ choice, action }) => {
    const ways = draws.filter((draw) => draw.action === action);
    const valueIn = (mode) => backUp(state, choice, memoryAfter(memory, state, action, valueStep()), inMode(later, mode));
    return ways.length ? sum(ways.map(({ mode, chance }) => chance * valueIn(mode))) / chanceOfRest(ways) : valueIn(view.mode);
  };
  const best = ({ choice }) => data.optimalQ?.[choice] ?? (data.optimum && data.horizon === null ? backUp(state, choice, null, data.optimum) : NaN);
  for (const each of choices) {
    if (own && each.action === actions[state] && !isRandom(state)) each.value = of(state);
    else each.value = followed ? follow(each) : longRun?.gains ? lessGain(state, best(each)) : best(each);
    // Nothing earned on the way makes up for less on every step.
    each.lesserGain = longRun?.lesserGains?.[each.choice] ?? NaN;
    if (!Number.isNaN(each.lesserGain)) each.value = NaN;
  }
  return { own, choices: choices.sort((a, b) => descending(a.value, b.value) || descending(a.lesserGain, b.lesserGain)) };
}

// An action's relative value. What only rounding parts from the state's own is a tie with it.
function lessGain(state, value) {
  const [own, gain] = [data.optimum[state], longRun.gains[state]];
  return Math.abs(value - gain - own) < 10 ** -data.digits * (Math.abs(own) + Math.abs(gain)) / 2 ? own : value - gain;
}
