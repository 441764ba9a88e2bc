// The values that the page shows, and what they mean. They are the policy's `own`, for the plan, step and progress in
// view, wherever the page can know those. Otherwise they are the optimum, under another name.

const hasValues = Boolean(data.optimum || evaluation);
const optimumTerms = `${data.horizon === null ? "" : " at step 0"}${data.hasRequirements ? ", requirements aside" : ""}`;
const optimumMeaning = `the best value from each state${optimumTerms}`;
const perRun = data.cutAfter === null ? "per run" : `in the first ${showCount(data.cutAfter)} steps`;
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

// `of` takes a state, and `now` and `later` are by product state.
function findValues() {
  const { productStates } = shown.decisions;
  const [now, later] = (evaluation && planValues(view.plan, valueStep(), update)) ?? [];
  const own = { own: true, name: "Value", meaning: policy && earningsMeaning("each state") };
  if (now) return { ...own, later, of: (state) => (data.terminal[state] ? 0 : (now[productStates[state]] ?? NaN)) };
  if (optimumIsOwn()) return { ...own, pending: Boolean(evaluation), of: (state) => data.optimum[state] };
  if (evaluation) return { ...own, pending: true, meaning: "still being worked out", of: () => NaN };
  return { own: false, name: "Best value", meaning: optimumMeaning, of: (state) => data.optimum?.[state] ?? NaN };
}

// The state's choices with their values, best first, or null if they were left out to fit.
function valuedChoices(state) {
  const choices = choicesOf(state);
  if (!choices) return null;
  const { later, of } = shown.values;
  const memory = policy?.memories[shown.decisions.productStates[state]];
  const followed = Boolean(later) && memory !== undefined && !choices.some(({ abridged }) => abridged);
  const own = followed || optimumIsOwn();
  for (const each of choices) {
    if (own && each.action === shown.decisions.actions[state]) each.value = of(state);
    else if (followed) each.value = backUp(state, each.choice, memoryAfter(memory, state, each.action, valueStep()), later);
    else if (data.optimalQ) each.value = data.optimalQ[each.choice];
    else each.value = data.optimum && data.horizon === null ? backUp(state, each.choice, null, data.optimum) : NaN;
  }
  return { own, choices: choices.sort((a, b) => descending(a.value, b.value)) };
}
