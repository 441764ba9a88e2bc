// The symbols of a grid's places. Each is drawn in a unit square about the origin, so the legend can draw it too.

const SYMBOLS = {
  start: new Path2D("M-.34 0a.34 .34 0 1 0 .68 0a.34 .34 0 1 0 -.68 0"),
  goal: new Path2D("M0 -.48L.13 -.16L.47 -.13L.21 .09L.29 .42L0 .24L-.29 .42L-.21 .09L-.47 -.13L-.13 -.16Z"),
  flag: new Path2D("M-.3 .44V-.44L.42 -.17L-.19 .08V.44Z"),
  rock: new Path2D("M0 -.42L.4 0L0 .42L-.4 0Z"),
  hazard: new Path2D("M0 -.4L.42 .34H-.42Z"),
};
const MOST_SYMBOLS = 400;

const places = grid?.places ?? [];
const hasWalls = Boolean(grid?.walls.includes(1));
const isArea = (place) => place.kind === "region" || place.kind === "door" || place.cells.length > MOST_SYMBOLS;
for (const place of places) {
  place.holds = new Uint8Array(grid.width * grid.height);
  for (const cell of place.cells) place.holds[cell] = 1;
}

// A door is judged in the state that the map shows in it, unless a run is being followed or there is none.
function isOpen(door) {
  const { cells } = shown.sheet;
  const within = view.moment === null ? cells[door.cells.find((cell) => cells[cell] >= 0)] : undefined;
  const elsewhere = view.vacant === null ? undefined : cells.find((state) => state >= 0);
  return !door.shut[within ?? elsewhere ?? view.selected];
}

// Collected, or for a door, open.
function isSpent(place, element) {
  if (place.shut) return isOpen(place);
  if (place.kind !== "flag" && place.kind !== "rock") return false;
  const own = slotsOf(place.name);
  return view.fixed[slots.indexOf(own[place.kind === "rock" ? element : 0])] === 1;
}

function drawSymbol(pen, place, x, y, size, spent) {
  const path = SYMBOLS[place.kind === "rock" && place.reward < 0 ? "hazard" : place.kind];
  const hollow = spent || place.kind === "start";
  pen.save();
  pen.translate(x, y);
  pen.scale(size, size);
  pen.lineJoin = "round";
  [pen.strokeStyle, pen.lineWidth] = ["white", 0.2];
  if (!spent) pen.stroke(path);
  [pen.fillStyle, pen.strokeStyle] = [hollow ? "white" : place.colour, place.colour];
  [pen.lineWidth, pen.globalAlpha] = [place.kind === "start" ? 0.16 : 0.06, spent ? 0.6 : 1];
  pen.fill(path);
  if (hollow) pen.stroke(path);
  pen.restore();
}

// Hatching for a region, bars for a shut door, and an outline on each side that `edges` lists.
function drawArea(pen, place, x, y, size, edges, spent) {
  const line = (...ends) => {
    pen.moveTo(x + ends[0] * size, y + ends[1] * size);
    pen.lineTo(x + ends[2] * size, y + ends[3] * size);
  };
  pen.save();
  pen.strokeStyle = place.colour;
  [pen.globalAlpha, pen.lineWidth] = place.shut ? [0.8, size / 12] : [place.terminal ? 0.7 : 0.35, clamp(size / 30, 1, 2)];
  pen.beginPath();
  for (const at of spent ? [] : size < 18 ? [0.5, 1] : [0.25, 0.5, 0.75, 1]) {
    if (place.shut) line(at - 0.125, 0, at - 0.125, 1);
    else line(0, at, at, 0);
    if (!place.shut && at < 1) line(at, 1, 1, at);
  }
  pen.stroke();
  [pen.globalAlpha, pen.lineWidth, pen.lineCap] = [1, clamp(size / 20, 1, 2.5), "square"];
  pen.setLineDash(spent ? [2, 5] : []);
  pen.beginPath();
  const [near, far] = [pen.lineWidth / 2 / size, 1 - pen.lineWidth / 2 / size];
  const sides = [[near, near, far, near], [far, near, far, far], [near, far, far, far], [near, near, near, far]];
  sides.forEach((side, at) => edges[at] && line(...side));
  pen.stroke();
  pen.restore();
}
