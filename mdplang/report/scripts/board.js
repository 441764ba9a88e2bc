// The canvas: its size, zoom and pan, and what the pointer and the keyboard do on it.

const board = byId("board");
const LARGEST_CELL = 96;
const TALLEST_BOARD = 600;
const NARROW = matchMedia("screen and (max-width: 820px)"); // as in explorer.css: the inspector needs room below
const camera = { zoom: 1, x: 0.5, y: 0.5 }; // the centre, as shares of the sheet
let frame;

function measureFrame() {
  const { width: columns, height: rows, up } = shown.sheet;
  const [left, top] = [26 + Math.min(up.labelWidth, MOST_MARGIN * byId("stage").clientWidth), 10];
  const tallest = Math.min(TALLEST_BOARD, NARROW.matches ? 0.5 * innerHeight : Infinity);
  const room = byId("stage").clientWidth - left - 12;
  let [cellWidth, cellHeight] = [Math.min(room / columns, 1.4 * LARGEST_CELL), Math.min((0.8 * tallest) / rows, 64)];
  if (grid) cellWidth = cellHeight = Math.min(room / columns, tallest / rows, LARGEST_CELL);
  camera.zoom = clamp(camera.zoom, 1, Math.max(1, LARGEST_CELL / Math.min(cellWidth, cellHeight)));
  const zoomed = (cell, most) => (grid ? cell * camera.zoom : Math.min(cell * camera.zoom, Math.max(cell, most)));
  [cellWidth, cellHeight] = [zoomed(cellWidth, LARGEST_CELL), zoomed(cellHeight, 64)];
  const [fullWidth, fullHeight] = [cellWidth * columns, cellHeight * rows];
  const [width, height] = [Math.min(room, fullWidth), Math.min(tallest, fullHeight)];
  camera.x = clamp(camera.x, width / fullWidth / 2, 1 - width / fullWidth / 2);
  camera.y = clamp(camera.y, height / fullHeight / 2, 1 - height / fullHeight / 2);
  const [x, y] = [left + width / 2 - camera.x * fullWidth, top + height / 2 - camera.y * fullHeight];
  return { left, top, width, height, cellWidth, cellHeight, fullWidth, fullHeight, x, y };
}

const canZoom = () => camera.zoom > 1 || Math.min(frame.cellWidth, frame.cellHeight) < (grid ? LEAST_TEXT : 20);
const isCrowded = () => Math.min(frame.cellWidth, frame.cellHeight) < (grid ? LEAST_MARK : LEAST_SPOT) * camera.zoom;

function drawBoard() {
  board.hidden = byId("board-tools").hidden = !onBoard();
  if (!onBoard()) return;
  frame = measureFrame();
  const sharpness = Math.max(2, devicePixelRatio); // enough for print
  const [width, height] = [Math.ceil(frame.left + frame.width + 12), Math.ceil(frame.top + frame.height + 38)];
  [board.width, board.height] = [width * sharpness, height * sharpness];
  Object.assign(board.style, { width: `${width}px`, height: `${height}px` });
  board.classList.toggle("zoomed", camera.zoom > 1);
  for (const id of ["zoom-out", "zoom-fit"]) enable(byId(id), camera.zoom > 1);
  const pen = board.getContext("2d");
  pen.scale(sharpness, sharpness);
  paintSheet(pen, frame);
}

// The point of the sheet under (x, y) stays where it is.
function zoomBy(factor, x, y) {
  const [shareX, shareY] = [(x - frame.x) / frame.fullWidth, (y - frame.y) / frame.fullHeight];
  camera.zoom *= factor;
  const next = measureFrame();
  camera.x = shareX + (next.left + next.width / 2 - x) / next.fullWidth;
  camera.y = shareY + (next.top + next.height / 2 - y) / next.fullHeight;
  drawBoard();
}

function zoomAtSelection(factor) {
  const [x, y] = centreOf(frame, selectedCell());
  zoomBy(factor, ...(isInside(frame, x, y) ? [x, y] : [frame.left + frame.width / 2, frame.top + frame.height / 2]));
}

let followed = view.selected;
function keepSelectionInSight() {
  if (!onBoard() || !frame || followed === view.selected) return;
  followed = view.selected;
  const [x, y] = centreOf(frame, selectedCell());
  if (!isInside(frame, x, y)) [camera.x, camera.y] = [(x - frame.x) / frame.fullWidth, (y - frame.y) / frame.fullHeight];
}

function stateAt(column, row) {
  const { width, height, cells } = shown.sheet;
  return column >= 0 && column < width && row >= 0 && row < height ? cells[row * width + column] : null;
}

function moveSelection(dx, dy) {
  const cell = selectedCell();
  let [column, row, state] = [cell % shown.sheet.width, Math.floor(cell / shown.sheet.width), -1];
  while (state === -1) state = stateAt((column += dx), (row += dy));
  if (state !== null) select(state);
}

function listenToBoard() {
  let travelled = 0;
  board.onpointerdown = (event) => {
    travelled = 0;
    board.setPointerCapture(event.pointerId);
  };
  board.onpointermove = (event) => {
    if (!event.buttons || camera.zoom === 1) return;
    travelled += Math.hypot(event.movementX, event.movementY);
    camera.x -= event.movementX / frame.fullWidth;
    camera.y -= event.movementY / frame.fullHeight;
    drawBoard();
  };
  board.onclick = ({ offsetX: x, offsetY: y }) => {
    const [column, row] = [Math.floor((x - frame.x) / frame.cellWidth), Math.floor((y - frame.y) / frame.cellHeight)];
    if (travelled < 5 && isInside(frame, x, y) && stateAt(column, row) !== null) selectCell(row * shown.sheet.width + column);
  };
  board.ondblclick = (event) => zoomBy(event.shiftKey ? 1 / 3 : 3, event.offsetX, event.offsetY);
  const onWheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoomBy(Math.exp(-clamp(event.deltaY, -40, 40) / 100), event.offsetX, event.offsetY);
  };
  board.addEventListener("wheel", onWheel, { passive: false });
  const commands = {
    ArrowLeft: () => moveSelection(-1, 0),
    ArrowRight: () => moveSelection(1, 0),
    ArrowUp: () => moveSelection(0, -1),
    ArrowDown: () => moveSelection(0, 1),
    "+": () => zoomAtSelection(2),
    "=": () => zoomAtSelection(2),
    "-": () => zoomAtSelection(1 / 2),
    0: () => zoomAtSelection(0),
  };
  board.onkeydown = (event) => {
    if (!commands[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    commands[event.key]();
  };
  byId("zoom-in").onclick = commands["+"];
  byId("zoom-out").onclick = commands["-"];
  byId("zoom-fit").onclick = commands[0];
  byId("save-picture").onclick = savePicture;
}
