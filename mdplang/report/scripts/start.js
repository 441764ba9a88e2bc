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
update({
  ...openingView(),
  layer: (grid ? [GAIN, VALUE, "Time spent"] : ["Action", VALUE]).find((layer) => LAYERS.has(layer)) ?? null,
  showRun: data.runs.length > 0 && Boolean(!policy || tooFineForArrows),
});

let stageWidth = byId("stage").clientWidth;
new ResizeObserver(() => {
  if (stageWidth === byId("stage").clientWidth) return;
  stageWidth = byId("stage").clientWidth;
  requestAnimationFrame(() => update());
}).observe(byId("stage"));
document.body.dataset.ready = "true";
