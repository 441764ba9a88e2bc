// One step from the selected state, as a graph: its best actions, and their likeliest outcomes.
// Its text is never cut or shrunk. It wraps to the room that there is, and scrolls if a word is too long for that.

const NEAR_ACTIONS = 4;
const NEAR_OUTCOMES = 9;
const NEAR_LINE = 15;
const NEAR_PADDING = 20; // of a box, across or down

// Lines break after a space, an underscore, or a comma within a list.
function wrap(text, room) {
  const lines = [];
  for (const word of text.split(/(?<=[ _])|(?<=,)(?! )/)) {
    if (lines.length && widestText([lines.at(-1) + word.trimEnd()], 12) <= room) lines.push(lines.pop() + word);
    else lines.push(word);
  }
  return lines.map((line) => line.trimEnd());
}

// Boxes of one width, each tall enough for its text and for its number of `arrows`.
function boxColumn(texts, room, arrows = []) {
  const boxes = texts.map((text, at) => {
    const lines = wrap(text, room - NEAR_PADDING);
    return { text, lines, height: NEAR_LINE * (Math.max(lines.length, arrows[at] ?? 1) - 0.5) + NEAR_PADDING };
  });
  return { boxes, width: NEAR_PADDING + widestText(boxes.flatMap(({ lines }) => lines), 12), height: sum(boxes.map(({ height }) => height)) };
}

function placeColumn(column, x, height) {
  const gap = (height - column.height) / column.boxes.length;
  let top = gap / 2;
  return column.boxes.map((box) => {
    top += box.height + gap;
    return { ...box, x, y: top - gap - box.height / 2, width: column.width };
  });
}

const fannedOut = (y, at, count) => y + NEAR_LINE * (at - (count - 1) / 2);

const nearNode = ({ text, lines, x, y, width, height }, attributes, corner) =>
  svg(
    "g",
    attributes,
    svg("title", {}, text),
    svg("rect", { x, y: y - height / 2, width, height, rx: corner }),
    lines.map((line, at) => svg("text", { x: x + width / 2, y: fannedOut(y, at, lines.length) }, line)),
  );

function nearCurve(x1, y1, x2, y2, weight) {
  const middle = (x1 + x2) / 2;
  return svg("path", { d: `M${x1} ${y1}C${middle} ${y1} ${middle} ${y2} ${x2} ${y2}`, style: `stroke-width: ${weight}` });
}

function nearGraph(state, choices, taken, room) {
  const share = Math.max(3, Math.floor(NEAR_OUTCOMES / choices.length));
  const edges = choices.flatMap((choice, from) =>
    choice.outcomes.slice(0, share).map((outcome) => ({ from, chance: showOutcomeChance(choice, outcome), ...outcome })),
  );
  const nexts = [...new Set(edges.map((edge) => edge.state))].sort((a, b) => a - b);
  const arriving = nexts.map((next) => edges.filter((edge) => edge.state === next));
  const chanceWidth = 16 + widestText(edges.map(({ chance }) => chance), 11);
  const left = 2;
  const leastSpan = 32;
  const textRoom = room - 2 * left - leastSpan - chanceWidth;
  const actionColumn = boxColumn(choices.map(({ action }) => briefActions[action]), 0.45 * textRoom);
  const targetColumn = boxColumn(nexts.map((next) => showChange(state, next)), textRoom - actionColumn.width, arriving.map(({ length }) => length));
  const span = leastSpan + clamp(textRoom - actionColumn.width - targetColumn.width, 0, 90);
  const chancesAt = left + actionColumn.width + span;
  const targetsAt = chancesAt + chanceWidth;
  const height = Math.max(...[actionColumn, targetColumn].map((column) => column.height + 12 * column.boxes.length));
  const [actions, targets] = [placeColumn(actionColumn, left, height), placeColumn(targetColumn, targetsAt, height)];

  const link = ({ from, probability, chance }, y) =>
    svg(
      "g",
      { class: `link tone-${from}` },
      nearCurve(chancesAt - span, actions[from].y, chancesAt, y, 0.8 + 2.4 * probability),
      svg("text", { class: "chance", x: chancesAt + chanceWidth / 2 - 4, y }, chance),
      svg("polygon", { points: `${targetsAt},${y} ${targetsAt - 8},${y - 4} ${targetsAt - 8},${y + 4}` }),
    );
  const target = (next, at) => {
    const follow = () => goOn(choices[arriving[at][0].from].action, next);
    const kind = data.terminal[next] ? "terminal" : "state";
    return nearNode(targets[at], { class: `node ${kind}`, role: "button", tabindex: 0, "data-key": at, onclick: follow, onkeydown: onActivation(follow) }, 12);
  };
  return svg(
    "svg",
    { class: "diagram", width: targetsAt + targetColumn.width + left, height },
    arriving.map((own, at) => own.map((edge, rank) => link(edge, fannedOut(targets[at].y, rank, own.length)))),
    choices.map(({ action }, at) => nearNode(actions[at], { class: taken.includes(action) ? "node action taken" : "node action" }, 4)),
    nexts.map(target),
  );
}

function drawNeighbourhood() {
  const [state, element] = [view.selected, byId("neighbourhood")];
  const taken = actionsTaken(state);
  const all = view.vacant !== null || hasEnded(state) ? [] : (valuedChoices(state)?.choices ?? []);
  const choices = [...all.filter(({ action }) => taken.includes(action)), ...all.filter(({ action }) => !taken.includes(action))].slice(0, NEAR_ACTIONS);
  if (choices.length) return refill(element, note(null, "From ", html("b", {}, showState(state))), nearGraph(state, choices, taken, element.clientWidth));
  const why = view.vacant !== null ? "No state is selected." : hasEnded(state) ? endInWords(state) : CHOICES_LEFT_OUT;
  return refill(element, html("p", { class: "note", tabindex: -1, "data-key": "why" }, why));
}
