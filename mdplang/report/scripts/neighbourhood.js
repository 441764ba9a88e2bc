// One step from the selected state, as a graph: the state, its best actions, and their likeliest outcomes.

const NEAR_ACTIONS = 4;
const NEAR_OUTCOMES = 9;

function drawNeighbourhood() {
  const state = view.selected;
  const taken = actionTaken(state);
  const all = view.vacant !== null || hasEnded(state) ? [] : (valuedChoices(state)?.choices ?? []);
  const choices = [...all.filter(({ action }) => action === taken), ...all.filter(({ action }) => action !== taken)].slice(0, NEAR_ACTIONS);
  if (!choices.length) {
    const why = view.vacant !== null ? "No state is selected." : hasEnded(state) ? endInWords(state) : CHOICES_LEFT_OUT;
    return refill(byId("neighbourhood"), html("p", { class: "note", tabindex: -1, "data-key": "why" }, why));
  }
  const share = Math.max(3, Math.floor(NEAR_OUTCOMES / choices.length));
  const edges = choices.flatMap((choice, from) => choice.outcomes.slice(0, share).map((outcome) => ({ from, ...outcome })));
  const targets = [...new Set(edges.map((edge) => edge.state))].sort((a, b) => a - b);
  const height = 44 * Math.max(targets.length, choices.length, 3);
  const rowOf = (at, count) => (height * (at + 0.5)) / count;
  const [stateBox, actionBox, targetBox] = [[2, 110], [150, 90], [350, 148]];

  const node = ([x, width], y, text, attributes, corner = 14) =>
    svg(
      "g",
      { ...attributes, class: `node ${attributes.class}` },
      svg("title", {}, text),
      svg("rect", { x, y: y - 14, width, height: 28, rx: corner }),
      svg("text", { x: x + width / 2, y }, shorten(text, Math.floor(width / 6.4))),
    );
  const link = (x1, y1, x2, y2, from, weight, pointed) =>
    svg(
      "g",
      { class: `link tone-${from}` },
      svg("path", { d: `M${x1} ${y1}C${x1 + 50} ${y1} ${x2 - 50} ${y2} ${x2 - 4 * pointed} ${y2}`, style: `stroke-width: ${weight}` }),
      pointed && svg("polygon", { points: `${x2},${y2} ${x2 - 8},${y2 - 4} ${x2 - 8},${y2 + 4}` }),
    );
  const outcomeEnds = (edge) => [rowOf(edge.from, choices.length), rowOf(targets.indexOf(edge.state), targets.length)];
  const actionEnd = actionBox[0] + actionBox[1];
  const chance = (edge) => {
    const [start, end] = outcomeEnds(edge);
    const own = edges.filter(({ from }) => from === edge.from).sort((a, b) => a.state - b.state);
    const y = start + clamp((end - start) / 12, -6, 6) + 13 * (own.indexOf(edge) - (own.length - 1) / 2);
    return svg("text", { class: `chance tone-${edge.from}`, x: actionEnd + 26, y, style: "fill: currentColor" }, showChance(edge.probability));
  };
  const target = (next, at) => {
    const follow = () => goOn(choices[edges.find((edge) => edge.state === next).from].action, next);
    const kind = data.terminal[next] ? "terminal" : "state";
    const attributes = { class: kind, role: "button", tabindex: 0, "data-key": at, onclick: follow, onkeydown: onActivation(follow) };
    return node(targetBox, rowOf(at, targets.length), showChange(state, next), attributes);
  };
  const graph = svg(
    "svg",
    { class: "diagram", viewBox: `0 0 500 ${height}`, width: 500 },
    choices.map((_, at) => link(stateBox[0] + stateBox[1], height / 2, actionBox[0], rowOf(at, choices.length), at, 1.2, false)),
    edges.map((edge) => link(actionEnd, outcomeEnds(edge)[0], targetBox[0], outcomeEnds(edge)[1], edge.from, 0.8 + 2.4 * edge.probability, true)),
    edges.map(chance),
    node(stateBox, height / 2, showState(state), { class: "state" }),
    choices.map(({ action }, at) =>
      node(actionBox, rowOf(at, choices.length), data.actions[action], { class: action === taken ? "action taken" : "action" }, 4),
    ),
    targets.map(target),
  );
  return refill(byId("neighbourhood"), graph);
}
