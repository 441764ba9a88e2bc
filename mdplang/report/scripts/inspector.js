// The selected state: what the policy does there, and what each action is worth and leads to.

const MOST_CHOICES_LISTED = 200;
const MOST_OUTCOMES_LISTED = 8;

const fact = (name, text, id) => html("div", {}, html("dt", {}, name), html("dd", { id }, text));

function outcomeList(state, { outcomes, reward }) {
  const listed = outcomes.slice(0, MOST_OUTCOMES_LISTED);
  const rest = 1 - listed.reduce((sum, { probability }) => sum + probability, 0);
  const row = (what, amount) => html("li", {}, what, html("span", {}, showNumber(amount, 3)));
  const link = (next) => html("button", { class: "plain", "data-key": "outcome", onclick: () => select(next) }, showChange(state, next));
  return html(
    "ul",
    {},
    listed.map((outcome) => row(link(outcome.state), outcome.probability)),
    rest > 1e-6 && row(html("span", {}, "other outcomes"), rest),
    row(html("span", {}, "mean reward"), reward),
  );
}

function choiceList(state, taken) {
  const choices = choicesOf(state);
  if (!choices) return html("p", { class: "note" }, "This state's actions were left out to keep the page small.");
  const [low, high] = extent(choices.map(({ value }) => value));
  const share = (value) => (high - low > 1e-6 * Math.abs(high) ? 12 + (88 * (value - low)) / (high - low) : 100);
  const listed = choices.filter(({ action }, rank) => rank < MOST_CHOICES_LISTED || action === taken);
  const entries = listed.map((choice) =>
    html(
      "details",
      { class: `choice${choice.action === taken ? " taken" : ""}`, open: choice.action === taken && "" },
      html(
        "summary",
        {},
        html("span", { class: "name" }, data.actions[choice.action]),
        Number.isFinite(choice.value) && html("span", { class: "gauge" }, html("i", { style: `width: ${share(choice.value)}%` })),
        data.values && html("span", { class: "num" }, showNumber(choice.value, data.digits)),
      ),
      outcomeList(state, choice),
    ),
  );
  const meaning = `Each action's value${data.horizon === null ? "" : " at step 0"}, with the best play after it${
    data.valuesIgnoreRequirements ? " and requirements aside" : ""
  }:`;
  return [
    html("p", { class: "note" }, data.values ? meaning : "Where each action leads:"),
    html("div", { id: "choices" }, entries),
    listed.length < choices.length && html("p", { class: "note" }, `${showCount(choices.length - listed.length)} more are not listed.`),
  ];
}

function drawInspector() {
  const state = view.selected;
  const { actions, memories } = shown.decisions;
  const stage = policy?.progress.find(({ memory }) => memory === memories[state]);
  const ends = data.terminal[state];
  const elsewhere = shown.sheet.cells[shown.sheet.cellOf(state)] < 0;
  refill(
    byId("inspector"),
    html("h3", { id: "selected" }, showState(state)),
    elsewhere && html("p", { class: "note" }, "Its cell has no state with the values chosen above."),
    html(
      "dl",
      { class: "facts" },
      actions[state] >= 0 && fact(memories[state] < 0 ? "Fallback" : "Action", data.actions[actions[state]], "action"),
      data.values && !ends && fact("Value", showNumber(data.values[state], data.digits), "state-value"),
      data.sampled > 0 && fact("Visits per run", showNumber(data.visits[state] / data.sampled, 2)),
      data.blocks && fact("Block", `c${data.blocks[state]}`, "block"),
    ),
    stage?.asks.length > 0 && policy.progress.length > 1 && html("p", { class: "note" }, "Still asked: ", html("code", {}, showProgress(stage))),
    ends ? html("p", { class: "note" }, "The run ends here.") : choiceList(state, actions[state]),
  );
}
