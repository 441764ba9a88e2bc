// Wires the parts together and draws the opening view.

byId("explorer").hidden = false;
listeners.push(refreshLayer, keepSelectionInSight, drawBoard, drawLines, drawLegends, drawCaption, drawControls, drawInspector, drawTable);
listenToBoard();
listenToTable();
if (data.runs.length) {
  listeners.push(drawPlayer);
  listenToPlayer();
}
if (!grid) listeners.push(drawNeighbourhood);

const tooFineForArrows = grid && Math.max(grid.width, grid.height) * LEAST_MARK > TALLEST_BOARD;
// An average's relative values ignore any requirements, while its shares of time are the policy's own.
const firstLayers = !grid ? ["Action", VALUE] : longRun && policy && !data.attainsOptimum ? ["Time spent"] : [GAIN, VALUE, "Time spent"];
update({
  ...openingView(),
  layer: firstLayers.find((layer) => LAYERS.has(layer)) ?? null,
  showRun: data.runs.length > 0 && Boolean(!policy || tooFineForArrows),
});

let stageWidth = byId("stage").clientWidth;
new ResizeObserver(() => {
  if (stageWidth === byId("stage").clientWidth) return;
  stageWidth = byId("stage").clientWidth;
  requestAnimationFrame(() => update());
}).observe(byId("stage"));
document.body.dataset.ready = "true";
