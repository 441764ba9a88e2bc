// Plays a run. While it does, the whole view follows: the state, the plan, its mode, the step and the formulas' progress.

const SLOWEST_STEP_MS = 450;
const FASTEST_STEP_MS = 50;
const LONGEST_PLAY_MS = 15_000;
let playing = null;
let timelineOf = null;

const lastMoment = () => data.runs[view.run].actions.length;

function goToMoment(wanted) {
  const run = data.runs[view.run];
  const moment = clamp(wanted, 0, lastMoment());
  const memory = policy?.progress.some((stage) => stage.memory === run.memories[moment]) ? run.memories[moment] : null;
  const progress = policy && run.sampled ? { plan: run.plan, mode: run.modes[moment], memory, step: moment } : {};
  const flags = range(slots.length).filter((slot) => slots[slot].kind === "bool");
  const companions = grid ? companionSlots(mapped(), run.states[moment]) : [];
  select(run.states[moment], { moment, showRun: true, ...progress }, grid ? [...flags, ...steadySlots()] : [], companions);
}

function pause() {
  clearInterval(playing);
  playing = null;
  byId("play").textContent = "Play";
}

function play() {
  const interval = clamp(LONGEST_PLAY_MS / (lastMoment() + 1), FASTEST_STEP_MS, SLOWEST_STEP_MS);
  const leap = Math.max(1, Math.round((lastMoment() * interval) / LONGEST_PLAY_MS));
  if (view.moment === null || view.moment === lastMoment()) goToMoment(0);
  playing = setInterval(() => goToMoment(view.moment + leap), interval);
  byId("play").textContent = "Pause";
}

function describeMoment(run) {
  const last = lastMoment();
  if (view.moment === null) return `${showCount(last)} step${last === 1 ? "" : "s"}${run.ended ? "" : " shown"}`;
  if (view.moment === last) return `Step ${last} of ${last}: the run ${run.ended ? "ends" : "goes on"}`;
  const payments = accountsOf(run).map(({ name, paid }) => `${run.expected ? "expected " : ""}${name} ${showPaid(paid[view.moment])}`);
  const odds = run.sampled && drawnStep() === Math.min(view.step, policy.settles) ? byAction(shown.decisions.drawsIn(view.selected)) : [];
  const drawn = odds.length > 1 && odds.find(({ action }) => action === run.actions[view.moment]);
  const action = data.actions[run.actions[view.moment]] + (drawn ? ` (drawn with chance ${showOdds(odds, drawn)})` : "");
  return `Step ${view.moment} of ${last}: ${[action, ...payments].join(", ")}`;
}

function describeTotals(run) {
  const accounts = accountsOf(run);
  const total = ({ name, paid }) => [
    `Total ${totalName(run, name)}${run.ended ? "" : " of the steps shown"}: `,
    html("b", {}, showPaid(runningTotals(paid, data.discount).at(-1))),
    data.discount < 1 ? `, or ${showPaid(runningTotals(paid, 1).at(-1))} without the discount. ` : ". ",
  ];
  const mean = ({ name, paid }) => [`Mean ${totalName(run, name)} per step shown: `, html("b", {}, showPaid(runningMeans(paid).at(-1))), ". "];
  const sample = run.ended ? "The run has ended, so in the long run it is paid 0 per step. " : "The run goes on for ever, and this part of it may be far from its long-run average. ";
  const doubt = "The states and actions of this run do not determine what it is paid, so these are expectations.";
  return [accounts.map(longRun ? mean : total), Boolean(longRun) && accounts.length > 0 && sample, run.expected && accounts.length > 0 && doubt];
}

function drawPlayer() {
  const run = data.runs[view.run];
  if (view.moment === null || view.moment === lastMoment()) pause();
  if (timelineOf !== run) {
    drawTimeline((timelineOf = run));
    refill(byId("totals"), describeTotals(run));
  }
  const x = view.moment === null ? -run.states.length : view.moment + 0.5;
  for (const cursor of byId("timeline").querySelectorAll("line")) furnish(cursor, { x1: x, x2: x }, []);
  Object.assign(byId("moment"), { max: lastMoment(), value: view.moment ?? 0 });
  byId("moment-text").value = describeMoment(run);
  byId("show-run").checked = view.showRun;
  byId("show-run").parentElement.hidden = !onBoard();
}

function listenToPlayer() {
  const paused = (move) => () => {
    pause();
    move();
  };
  refill(byId("run"), data.runs.map(({ caption }) => html("option", {}, caption)));
  byId("run").onchange = paused(() => update({ run: byId("run").selectedIndex, moment: null, showRun: true }));
  byId("play").onclick = () => (playing ? pause() : play());
  byId("step-back").onclick = paused(() => goToMoment((view.moment ?? 0) - 1));
  byId("step-on").onclick = paused(() => goToMoment((view.moment ?? -1) + 1));
  byId("moment").oninput = paused(() => goToMoment(byId("moment").valueAsNumber));
  byId("show-run").onchange = () => update({ showRun: byId("show-run").checked });
}
