// The words that say what the picture shows, and what it does not.

const MOST_NAMES = 8;
const actionsOfPlans = [];

function actionsOf(plan) {
  const taken = new Uint8Array(data.actions.length);
  const { first, changes } = policy.plans[plan];
  for (const actions of [first, changes[2]]) for (const action of actions) if (action >= 0) taken[action] = 1;
  return range(taken.length).filter((action) => taken[action]);
}

function unshownActions() {
  const names = (actionsOfPlans[view.plan] ??= actionsOf(view.plan)).filter((action) => !shown.tally.counts[action]).map((action) => data.actions[action]);
  const more = names.length > MOST_NAMES ? ` and ${showCount(names.length - MOST_NAMES)} more` : "";
  return names.length > 0 && `Outside this view, ${planName()} also takes ${names.slice(0, MOST_NAMES).join(", ")}${more}.`;
}

function sharingInWords() {
  if (!grid) return "Where several states match, the most visited is shown.";
  if (heldSlots().length) return "Where several states match, a cell shows the first that a run can reach, or else the most visited.";
  return "Each cell shows the state in which a run from the start can first reach it.";
}

function caption() {
  const { filled, shared } = shown.sheet;
  const sentences = [
    !filled && "The page holds no state with these values.",
    onBoard() ? shown.layer.caption : hasValues && `${shown.values.name} is ${shown.values.meaning}.`,
    view.layer === "Value" && grid?.places.some(({ reward, terminal }) => reward && !terminal) && "A cell's value leaves out the reward for arriving there.",
    grid && policy && `Arrows are the actions of ${planName()}.`,
    shown.tally.fallsBack && `${onBoard() ? "Faint marks" : "Hollow dots"} are its fallback, where the plan never comes with this progress.`,
    shared && sharingInWords(),
    view.memory === null && (shared && grid ? "It has the earliest progress possible there." : "Each state is shown with the earliest progress that it can have."),
    policy?.steps && `The policy is drawn as it is at step ${drawnStep()}.`,
    policy && unshownActions(),
    policy && onBoard() && isCrowded() && "Where there is no room to mark every cell, rare actions are marked first.",
    grid?.frame && `A cell is ${showNumber(grid.frame[2])} m wide.`,
  ];
  return sentences.filter(Boolean).join(" ");
}

// What the controls say, for whoever cannot see them.
function viewInWords() {
  const stage = policy?.progress.length > 1 && policy.progress.find(({ memory }) => memory === view.memory);
  const parts = [
    policy?.plans.length > 1 && planName(),
    policy && lastStep > 0 && stepName(),
    ...heldSlots().map((slot) => `${slots[slot].name} = ${showStored(slots[slot], view.fixed[slot])}`),
    stage && showProgress(stage),
  ].filter(Boolean);
  return parts.length ? `Shown for ${parts.join(", ")}.` : "";
}

function drawCaption() {
  byId("caption").textContent = caption() + (onBoard() && canZoom() ? " Double-click or Ctrl-scroll to zoom, and drag to pan." : "");
}
