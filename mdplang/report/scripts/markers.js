// What stands on a map and between its cells: the markers with their headings, and thin walls.

const LEAST_RADIUS = 4;
const LEAST_LETTERED_RADIUS = 5.5;
const BODIES = {
  disc: new Path2D("M-1 0a1 1 0 1 0 2 0a1 1 0 1 0 -2 0"),
  square: new Path2D("M-.85 -.85H.85V.85H-.85Z"),
  point: new Path2D("M.55 -.8L1.65 0L.55 .8Z"),
};
const thinWalls = grid?.thinWalls ?? [];

// The selection already shows where a lone agent is.
const drawsMarkers = markers.length > 1 || markers.some((marker) => !isAgent(marker) || marker.heading !== null);

// The value that the view gives a slot, or null if it leaves it open.
const valueInView = (slot) => (view.vacant === null ? slots[slot].column[view.selected] : heldValues()[slot]);
const directionInView = (slot) => offsetOf(directionAt(slot).arrows[valueInView(slot)]);

function cellInView({ axes }) {
  const [across, up] = axes.map(valueInView);
  return across === null || up === null ? null : axes[0] === axes[1] ? across : up * grid.width + across;
}

function drawMarker(pen, marker, x, y, radius, [dx, dy] = []) {
  const body = marker.travels ? BODIES.disc : BODIES.square;
  const shape = new Path2D(body);
  if (dx || dy) shape.addPath(BODIES.point, new DOMMatrix().rotate((Math.atan2(dy, dx) * 180) / Math.PI));
  pen.save();
  pen.translate(x, y);
  pen.save();
  pen.scale(radius, radius);
  [pen.strokeStyle, pen.fillStyle, pen.lineWidth, pen.lineJoin] = ["white", marker.colour, 2.5 / radius, "round"];
  pen.stroke(shape);
  pen.fill(shape);
  pen.fill(body);
  pen.restore();
  if (radius >= LEAST_LETTERED_RADIUS && !isAgent(marker)) {
    [pen.fillStyle, pen.textAlign, pen.textBaseline] = ["white", "center", "middle"];
    pen.font = `700 ${radius * 1.25}px ${FONT}`;
    pen.fillText(marker.sign, 0, radius * 0.07, radius * 1.6);
  }
  pen.restore();
}

// Markers that share a cell stand in a ring, as in scene/markers.py. Unless a run is being followed, they keep to the
// cell's right edge if there is room, and leave its arrow and its value in sight.
function markerSpots(count, size) {
  if (view.moment === null && size >= LEAST_TEXT && count <= 2) {
    return range(count).map((at) => [size * 0.3, size * (0.36 * at - 0.3), size * 0.145]);
  }
  if (count === 1) return [[0, size >= LEAST_TEXT ? -0.05 * size : 0, Math.max(LEAST_RADIUS, size * 0.25)]];
  const radius = Math.max(LEAST_RADIUS, size * Math.min(0.2, 0.75 / count));
  const reach = Math.max(0.47 * size - radius, radius / Math.sin(Math.PI / count));
  const angle = (at) => 2 * Math.PI * (at / count + 0.625);
  return range(count).map((at) => [reach * Math.cos(angle(at)), reach * Math.sin(angle(at)), radius]);
}

function paintMarkers(pen, frame, size) {
  const groups = new Map();
  for (const marker of drawsMarkers ? markers : []) {
    const cell = cellInView(marker);
    if (cell !== null) groups.set(cell, [...(groups.get(cell) ?? []), marker]);
  }
  for (const [cell, group] of groups) {
    const [x, y] = centreOf(frame, cell);
    if (!isInside(frame, x, y)) continue;
    markerSpots(group.length, size).forEach(([right, down, radius], at) => {
      const { heading } = group[at];
      drawMarker(pen, group[at], x + right, y + down, radius, heading === null ? [] : directionInView(heading));
    });
  }
}

// A thin door is judged in the selected state, as the markers are.
const isShut = ({ shut }) => !shut || Boolean(shut[view.vacant === null ? view.selected : (shown.sheet.cells.find((state) => state >= 0) ?? view.selected)]);

// `lines` has the x and y of both ends of each, in cells.
function drawThinWall(pen, lines, x, y, size, isDoor, shut) {
  pen.save();
  pen.beginPath();
  for (let at = 0; at < lines.length; at += 4) {
    pen.moveTo(x + lines[at] * size, y + lines[at + 1] * size);
    pen.lineTo(x + lines[at + 2] * size, y + lines[at + 3] * size);
  }
  const width = clamp(size / 9, isDoor ? 3 : 1.5, 7);
  [pen.strokeStyle, pen.lineWidth, pen.lineCap] = ["white", width + 2, "butt"];
  if (isDoor) pen.stroke();
  [pen.strokeStyle, pen.lineWidth, pen.lineCap] = [isDoor ? colours.door : colours.wall, shut ? width : width / 2, isDoor ? "butt" : "square"];
  pen.setLineDash(shut ? [] : [width / 2, width]);
  pen.stroke();
  pen.restore();
}

// A fixed wall or a shut door hides an open one in the same place.
function paintThinWalls(pen, frame) {
  const rank = (wall) => isShut(wall) + !wall.shut;
  for (const wall of thinWalls.toSorted((a, b) => rank(a) - rank(b))) {
    drawThinWall(pen, wall.lines, frame.x, frame.y, frame.cellWidth, Boolean(wall.shut), isShut(wall));
  }
}

function markerEntries() {
  const middle = SWATCH / 2;
  const entry = (marker) => {
    const turns = marker.heading !== null;
    const paint = (pen) => drawMarker(pen, marker, middle - 2 * turns, middle, turns ? 6.5 : 8.5, turns ? [1, 0] : []);
    return { text: marker.name + (turns ? `, pointing along ${slots[marker.heading].name}` : ""), paint };
  };
  const compass = ({ name, slot }) => {
    const paint = (pen) => {
      square(colours.floor)(pen);
      pen.fillStyle = colours.ink;
      paintArrow(pen, directionInView(slot), middle, middle, SWATCH - 7);
    };
    return { text: `${name} = ${showStored(slots[slot], valueInView(slot))}`, paint };
  };
  const loose = (grid?.directions ?? []).filter(({ slot }) => valueInView(slot) !== null && !markers.some(({ heading }) => heading === slot));
  return [...(drawsMarkers ? markers.map(entry) : []), ...loose.slice(0, MOST_NAMES).map(compass)];
}

function thinWallEntries() {
  const entry = (text, isDoor, shut) => {
    const paint = (pen) => {
      square(colours.floor)(pen);
      drawThinWall(pen, [0, -0.2, 0, 0.2], SWATCH / 2, SWATCH / 2, 2 * (SWATCH - 4), isDoor, shut);
    };
    return { text, paint };
  };
  const doors = thinWalls.some(({ shut }) => shut) ? [entry("thin door, shut", true, true), entry("thin door, open", true, false)] : [];
  return [...(thinWalls.some(({ shut }) => !shut) ? [entry("thin wall", false, true)] : []), ...doors];
}
