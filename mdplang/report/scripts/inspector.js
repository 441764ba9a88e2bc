// The selected state: what the policy does there, and what each action is worth and leads to.

const MOST_CHOICES_LISTED = 200;
const MOST_OUTCOMES_LISTED = 8;
const CHOICES_LEFT_OUT = "This state's actions were left out to keep the page small.";

const fact = (name, text, id) => html("div", {}, html("dt", {}, name), html("dd", { id }, text));
const note = (id, ...children) => html("p", { class: "note", id }, children);
const breakable = (name) => name.split(/(?<=,)/).map((part, at) => [at > 0 && html("wbr"), part]);
const hasEnded = (state) => data.terminal[state] || pastHorizon();
const isOutOfTime = (state) => clock?.column[state] === data.lastTime;
const endInWords = (state) => (data.terminal[state] && !isOutOfTime(state) ? "The run ends here." : "The run ends here, at its horizon.");

function outcomeList(state, choice) {
  const { action, outcomes, reward } = choice;
  const listed = outcomes.slice(0, MOST_OUTCOMES_LISTED);
  const rest = 1 - sum(listed.map(({ probability }) => probability));
  const row = (what, amount) => html("li", {}, what, html("span", {}, amount));
  const link = (next) => html("button", { class: "plain", "data-key": "outcome", onclick: () => goOn(action, next) }, showChange(state, next));
  return html(
    "ul",
    {},
    listed.map((outcome) => row(link(outcome.state), showOutcomeChance(choice, outcome))),
    (rest > 1e-6 || listed.length < outcomes.length) && row(html("span", {}, "other outcomes"), rest > 1e-6 ? showChance(rest) : "< 1e−6"),
    data.hasRewards && row(html("span", {}, "mean reward"), showNumber(reward, 6, 7)),
  );
}

function choicesMeaning(own) {
  if (longRun) return `Each action's relative value, with the best play after it${data.hasRequirements ? " and requirements aside" : ""}:`;
  if (!own) return `Each action's value${data.horizon === null ? "" : " at step 0"}, with the best play after it${data.hasRequirements ? " and requirements aside" : ""}:`;
  return `Each action's value if ${planName()} takes over after it${data.hasRequirements ? ", whether or not that meets the requirements" : ""}:`;
}

function choiceList(state, taken) {
  const { own, choices } = valuedChoices(state) ?? {};
  if (!choices) return note(null, CHOICES_LEFT_OUT);
  const valued = choices.some(({ value }) => !Number.isNaN(value));
  const loses = ({ lesserGain }) => !Number.isNaN(lesserGain);
  const [low, high] = extent(choices.map(({ value }) => value));
  const share = (value) => (high - low > 1e-6 * Math.abs(high) ? 12 + (88 * (value - low)) / (high - low) : 100);
  const listed = choices.filter(({ action }, rank) => rank < MOST_CHOICES_LISTED || taken.includes(action));
  const entries = listed.map((choice) =>
    html(
      "details",
      { class: `choice${taken.includes(choice.action) ? " taken" : ""}`, open: choice.action === taken[0] && "" },
      html(
        "summary",
        { "data-key": `action ${choice.action}` },
        html("span", { class: "name", title: data.briefActions && data.actions[choice.action] }, breakable(briefActions[choice.action])),
        html("span", { class: Number.isFinite(choice.value) && "gauge" }, Number.isFinite(choice.value) && html("i", { style: `width: ${share(choice.value)}%` })),
        valued && html("span", { class: own ? "num" : "num aside" }, loses(choice) ? `${showValue(choice.lesserGain)} per step` : showValue(choice.value)),
      ),
      outcomeList(state, choice),
    ),
  );
  return [
    note("choices-meaning", valued ? choicesMeaning(own) : "Where each action leads:"),
    html("div", { id: "choices" }, entries),
    choices.some(loses) && note(null, "An action that lowers the value per step shows that instead, since no prize on the way makes up for it."),
    listed.length < choices.length && note(null, `${showCount(choices.length - listed.length)} more are not listed.`),
  ];
}

function valueInWords(state) {
  const { own, pending, of } = shown.values;
  if (longRun && own) return `The relative value is ${biasMeaning("here")}.`;
  if (longRun) return `The best value per step from here${optimumTerms}${data.hasRequirements ? "," : ""} is ${showValue(gainIn(state))}, and the relative value is ${showValue(of(state))}.`;
  if (!own) return policy && `What ${planName()} earns from here was left out to keep the page small.`;
  if (of(state) === -Infinity) return `From here, ${planName()} may never end its run, so it has no value.`;
  if (!Number.isNaN(of(state))) return `The value is ${earningsMeaning("here")}.`;
  if (pending) return "The value is still being worked out.";
  return shown.decisions.productStates[state] < 0 ? "No run is in this state with this progress, so it has no value." : "The value from here is not known.";
}

// The optimum, where it is another figure than the value above.
function optimumNote(state) {
  const { own, of } = shown.values;
  if (!policy || longRun || !data.optimum || Number.isNaN(data.optimum[state])) return null;
  if (own && (data.attainsOptimum || (data.horizon !== null && view.step > 0) || showValue(of(state)) === showValue(data.optimum[state]))) return null;
  return note(null, `The best value from here${optimumTerms}${data.hasRequirements ? "," : ""} is `, html("span", { id: "optimum" }, showValue(data.optimum[state])), ".");
}

// A run that is being played knows its action, even at a step for which the policy is not drawn.
function actionsTaken(state) {
  const run = view.moment !== null && data.runs[view.run];
  const played = run && run.sampled ? run.actions[view.moment] : undefined;
  if (played !== undefined) return [played];
  return shown.decisions.isRandom(state) ? byAction(shown.decisions.drawsIn(state)).map(({ action }) => action) : [shown.decisions.actions[state]];
}

function oddsList(state) {
  const draws = shown.decisions.drawsIn(state);
  if (draws.length < 2) return draws.some(({ mode }) => mode !== view.mode) && note("next-mode", `After this step, it goes on to mode ${draws[0].mode}.`);
  const then = ({ mode }) => mode !== view.mode && `, then mode ${mode}`;
  const row = (draw) => html("li", {}, html("span", {}, breakable(briefActions[draw.action]), then(draw)), html("b", {}, showOdds(draws, draw)));
  return [note(null, "Here it draws by these odds:"), html("ul", { id: "odds" }, draws.map(row))];
}

function stateParts(state) {
  const { memories } = shown.decisions;
  const { own, name, of } = shown.values;
  const stage = policy?.progress.length > 1 && policy.progress.find(({ memory }) => memory === memories[state]);
  const [taken, valued] = [actionsTaken(state), hasValues && !hasEnded(state)];
  const facts = html(
    "dl",
    { class: "facts" },
    taken[0] >= 0 && fact(memories[state] < 0 ? "Fallback" : "Action", taken.length > 1 ? "drawn" : breakable(data.actions[taken[0]]), "action"),
    valued && longRun && (own || !policy) && fact(GAIN + optimumTerms, showValue(gainIn(state)), "gain"),
    valued && (own || !policy) && fact(own ? name : name + optimumTerms, showValue(of(state)), "state-value"),
    timeSpent && fact(timeSpent.name, showTime(timeSpent.of(state)), "time-spent"),
    data.blocks && fact("Block", `c${data.blocks[state]}`, "block"),
  );
  const details = [
    oddsList(state),
    valued && policy && [note("value-meaning", valueInWords(state)), optimumNote(state)],
    stage?.asks?.length > 0 && note(null, "Still asked: ", html("code", {}, showProgress(stage))),
    hasEnded(state) ? note(null, endInWords(state)) : choiceList(state, taken),
  ];
  return [showState(state), facts, details];
}

function vacantParts(cell) {
  const { across, up, width, turn, cellOf, prominence } = shown.sheet;
  const place = [[across, cell % width], [up, turn(Math.floor(cell / width))]].filter(([axis]) => axis.name);
  const title = grid && !isAgent(mapped()) ? `${mapped().name} = ${showCell(cell)}` : place.map(([axis, at]) => `${axis.name} = ${axis.label(at)}`).join(", ");
  if (grid?.walls[cell]) return [title, note("vacancy", "This cell is a wall."), []];
  let other = -1;
  for (let state = 0; state < stateCount; state++) {
    if (cellOf(state) === cell && (other < 0 || prominence(state) > prominence(other))) other = state;
  }
  if (other < 0) return [title, note("vacancy", data.holdsAllStates ? "No run can come here." : "The page holds no state here: it was left out to fit, or no run can come here."), []];
  const held = heldSlots().filter((slot) => slots[slot].column[other] !== view.fixed[slot]);
  const values = held.map((slot) => `${slots[slot].name} = ${showStored(slots[slot], view.fixed[slot])}`).join(", ");
  const link = html("button", { class: "plain", "data-key": "outcome", onclick: () => select(other) }, showState(other));
  const reason = `${data.holdsAllStates ? "No run is" : "The page holds no state"} here with ${values}${held.length < heldSlots().length ? " and the other values chosen" : ""}.`;
  return [title, note("vacancy", reason, " See ", link, "."), []];
}

function drawInspector() {
  const [title, facts, details] = view.vacant === null ? stateParts(view.selected) : vacantParts(view.vacant);
  const heading = html("h3", { id: "selected", tabindex: -1, "data-key": "heading" }, title);
  byId("inspector").setAttribute("aria-busy", String(Boolean(shown.values.pending)));
  refill(byId("inspector"), html("div", { id: "summary" }, heading, facts), html("div", { id: "details" }, details));
}
