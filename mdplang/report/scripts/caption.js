// The words that say what the picture shows, and what it does not.

const MOST_NAMES = 8;
const actionsOfPlans = [];

function unshownActions() {
  const unseen = (action) => !shown.tally.counts[action] && !shown.tally.drawn.has(action) && !(drawsMarkers && mapped().arrows[action] >= 0);
  const names = (actionsOfPlans[view.plan] ??= actionsOf(view.plan)).filter(unseen).map((action) => briefActions[action]);
  const more = names.length > MOST_NAMES ? ` and ${showCount(names.length - MOST_NAMES)} more` : "";
  return names.length > 0 && `Outside this view, ${planName()} also takes ${names.slice(0, MOST_NAMES).join(", ")}${more}.`;
}

function sharingInWords() {
  if (!mapped()?.opening) return "Where several states match, the most visited is shown.";
  const turned = policy && mapped().heading !== null && heldValues()[mapped().heading] === null ? ", after any turns on the spot" : "";
  if (heldSlots().length || markers.length > 1) return `Where several states match, a cell shows the first that a run can reach${turned}, or else the most visited.`;
  return `Each cell shows the state in which a run from the start can first reach it${turned}.`;
}

function caption() {
  const { filled, shared } = shown.sheet;
  const sentences = [
    !filled && "The page holds no state with these values.",
    markers.length > 1 && `Each cell stands for ${mapped().name} being there.`,
    onBoard() ? shown.layer.caption : hasValues && `${shown.values.name} is ${shown.values.meaning}.`,
    view.layer === VALUE && grid?.places.some(({ reward, terminal }) => reward && !terminal) && "A cell's value leaves out the reward for arriving there.",
    grid && policy && (markers.length > 1 ? `Arrows are where ${planName()} means to move it; other actions go by name.` : `Arrows are the actions of ${planName()}.`),
    shown.tally.drawing.length > 0 && (onBoard() ? "Where it draws its action, the likeliest is shown, and a pie gives the odds." : "Where it draws its action, rings give the odds."),
    modeCount(view.plan) > 1 && `It moves between ${modeCount(view.plan)} modes, beginning in mode 0, and this is mode ${view.mode}.`,
    drawsMarkers && `Markers${thinWalls.some(({ shut }) => shut) ? " and thin doors" : ""} are as in the selected state.`,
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
    modeCount(view.plan) > 1 && `mode ${view.mode}`,
    ...heldSlots().map((slot) => `${slots[slot].name} = ${showStored(slots[slot], view.fixed[slot])}`),
    stage && showProgress(stage),
  ].filter(Boolean);
  return parts.length ? `Shown for ${parts.join(", ")}.` : "";
}

function drawCaption() {
  byId("caption").textContent = caption() + (onBoard() && canZoom() ? " Double-click or Ctrl-scroll to zoom, and drag to pan." : "");
}
