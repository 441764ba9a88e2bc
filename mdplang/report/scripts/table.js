// Every state that the page holds, to search and sort.

const PAGE_ROWS = 10;
const table = { sortedBy: null, descending: false, page: 0 };
const actionWords = [...data.actions, "ends"];
const actionIn = (state) => (shown.decisions.actions[state] < 0 ? data.actions.length : shown.decisions.actions[state]);
const valueIn = (state) => (hasEnded(state) ? 0 : shown.values.of(state));
const oddsIn = (state) => byAction(shown.decisions.drawsIn(state));
const chanceIn = (state) => (shown.decisions.isRandom(state) ? 1 - sum(oddsIn(state).slice(1).map(({ chance }) => chance)) : 1);
const showActions = (state) => (shown.decisions.isRandom(state) ? oddsIn(state).map(({ action }) => data.actions[action]).join(" / ") : actionWords[actionIn(state)]);
const showChances = (state) => (shown.decisions.isRandom(state) ? oddsIn(state).map((each, _, odds) => showOdds(odds, each)).join(" / ") : "1");

// A variable's column has a `name`. The others have a `key`, by which they can be searched unless a variable has it.
const tableColumns = [
  ...slots.map((slot) => ({ ...slot, read: (state) => slot.column[state], show: (state) => showSlot(slot, state) })),
  policy && { key: "action", read: actionIn, show: showActions, words: actionWords },
  policy?.drawsActions && { key: "chance", read: chanceIn, show: showChances, fewestDigits: 3 },
  gainVaries && { key: "value", read: gainIn, show: (state) => showValue(gainIn(state)), fewestDigits: 3 },
  hasValues && { key: longRun ? "relative" : "value", read: valueIn, show: (state) => showValue(valueIn(state)), fewestDigits: 3 },
  timeSpent && { key: timeSpent.key, read: timeSpent.of, show: (state) => showTime(timeSpent.of(state)), fewestDigits: timeSpent.digits },
].filter(Boolean);
const columnTitle = ({ name, key }) => name ?? (key === "value" ? (longRun ? GAIN : shown.values.name).toLowerCase() : key);

// The states that match, or what is wrong with the search. A map already shows its states, so it lists none unasked.
function findStates(query) {
  if (grid && !query.trim()) return { states: [], remark: "" };
  try {
    const states = range(stateCount).filter(parseSearch(query, tableColumns));
    const [read, sign] = [table.sortedBy?.read, table.descending ? 1 : -1];
    if (read) states.sort((a, b) => descending(sign * read(a), sign * read(b)));
    const among = data.holdsAllStates ? "" : ` among the ${showCount(stateCount)} that this page holds`;
    return { states, among, remark: `No state matches${among}.` };
  } catch (error) {
    if (error instanceof SearchError) return { states: [], remark: error.message, refused: true };
    throw error;
  }
}

function matches() {
  const query = byId("search").value;
  return remembered("matches", [query, table.sortedBy, table.descending, shown.values], () => {
    table.page = 0;
    return findStates(query);
  });
}

function tableMeaning() {
  const progress = policy?.progress.length > 1 && (view.memory === null ? "each state's earliest progress" : "the progress chosen above");
  const terms = [policy && lastStep > 0 && `step ${policy.steps ? drawnStep() : valueStep()}`, modeCount(view.plan) > 1 && `mode ${view.mode}`, progress].filter(Boolean).join(" and ");
  const sentences = [
    policy && (terms || policy.plans.length > 1) && `Actions are those of ${planName()}${terms && `, for ${terms}`}.`,
    policy?.drawsActions && "To find the states in which it draws its action, search for chance < 1.",
    gainVaries && `${GAIN} is ${gainMeaning("each state")}.`,
    hasValues && `${shown.values.name} is ${shown.values.meaning}.`,
    timeSpent && timeSpent.meaning,
  ];
  return sentences.filter(Boolean).join(" ");
}

function drawTable() {
  const found = matches();
  const first = table.page * PAGE_ROWS;
  const states = found.states.slice(first, first + PAGE_ROWS);
  const heading = (column, at) => {
    const sorted = column === table.sortedBy;
    const onclick = () => {
      Object.assign(table, { sortedBy: column, descending: sorted && !table.descending });
      drawTable();
    };
    const button = html("button", { class: "plain", "data-key": `column ${at}`, onclick }, columnTitle(column), sorted && (table.descending ? " ↓" : " ↑"));
    return html("th", { class: "num", "aria-sort": sorted && (table.descending ? "descending" : "ascending") }, button);
  };
  const row = (state) => {
    const onkeydown = onActivation(() => select(state));
    const attributes = { "aria-current": String(view.vacant === null && state === view.selected), tabindex: 0, "data-key": state, onclick: () => select(state), onkeydown };
    return html("tr", attributes, tableColumns.map((column) => html("td", { class: "num" }, column.show(state))));
  };
  const head = html("thead", {}, html("tr", {}, tableColumns.map(heading)));
  refill(byId("table"), states.length > 0 && [head, html("tbody", {}, states.map(row))]);
  byId("table-meaning").textContent = states.length ? tableMeaning() : "";
  byId("matches").textContent = states.length
    ? `${showCount(first + 1)} to ${showCount(first + states.length)} of ${showCount(found.states.length)}${found.among}`
    : found.remark;
  byId("search").setAttribute("aria-invalid", String(Boolean(found.refused)));
  byId("pages").hidden = found.states.length <= PAGE_ROWS;
  enable(byId("page-back"), first > 0);
  enable(byId("page-on"), first + PAGE_ROWS < found.states.length);
}

function listenToTable() {
  const turnPage = (by) => () => {
    table.page = clamp(table.page + by, 0, Math.ceil(matches().states.length / PAGE_ROWS) - 1);
    drawTable();
  };
  const example = [...new Set(view.axes)].filter((slot) => slot !== null).map((slot) => `${slots[slot].name} = ${showSlot(slots[slot], data.start)}`);
  byId("search").placeholder = `Search: ${example.join(", ")}`;
  byId("search").oninput = drawTable;
  byId("search").onkeydown = ({ key }) => key === "Enter" && matches().states.length > 0 && select(matches().states[0]);
  byId("page-back").onclick = turnPage(-1);
  byId("page-on").onclick = turnPage(1);
}
