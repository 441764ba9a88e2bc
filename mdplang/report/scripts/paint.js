// Paints the sheet on a canvas. `frame` says where: its box, a cell's size, and the position of cell (0, 0).

const AXIS_INK = "#7a8291"; // reads on light and dark pages, and in print
const LEAST_MARK = 13;
const LEAST_TEXT = 40;
const LEAST_SPOT = 3;
const LEAST_PIE = 4; // its radius
const ARROW = new Path2D("M-.5 -.075H.08V-.27L.52 0L.08 .27V.075H-.5Z");
const DOT = new Path2D("M-.2 0a.2 .2 0 1 0 .4 0a.2 .2 0 1 0 -.4 0");
const oneRule = new Set(data.actions.map((name) => name.split("(")[0])).size === 1;
const shortActions = briefActions.map((name) => (oneRule ? (name.match(/\((.*)\)/)?.[1] ?? name) : name));
const mapStride = () => (grid && mapped() === markers[0] ? grid.stride : 1); // only the first marker's cells are thinned
let raster = {};

// One pixel for each cell. Areas are tinted here while the cells are too small to hatch.
function rasterOf(sheet, layer, tinted) {
  const spent = String(places.map((place) => isSpent(place, 0)));
  if (raster.layer === layer && raster.tinted === tinted && raster.spent === spent) return raster.canvas;
  const { width, height } = sheet;
  const image = new ImageData(width, height);
  const [floor, wall, stride] = [toRgb(colours.floor), toRgb(colours.wall), mapStride()];
  for (let cell = 0; cell < width * height; cell++) {
    const nearby = stride === 1 ? cell : cell - ((cell % width) % stride) - (Math.floor(cell / width) % stride) * width;
    const rgb = grid?.walls[cell] ? wall : (layer.colour(cell) ?? layer.colour(nearby) ?? floor);
    for (let channel = 0; channel < 3; channel++) image.data[4 * cell + channel] = rgb[channel];
    image.data[4 * cell + 3] = 255;
  }
  for (const place of places.filter((each) => tinted && isArea(each) && !isSpent(each, 0))) {
    toRgb(place.colour).forEach((part, channel) => {
      for (const cell of place.cells) image.data[4 * cell + channel] = 0.3 * image.data[4 * cell + channel] + 0.7 * part;
    });
  }
  raster = { layer, tinted, spent, canvas: html("canvas", { width, height }) };
  raster.canvas.getContext("2d").putImageData(image, 0, 0);
  return raster.canvas;
}

function eachVisibleCell(frame, every, visit) {
  const { width, height } = shown.sheet;
  const span = (origin, size, start, length, count) => {
    const first = Math.floor((start - origin) / size / every) * every + Math.floor(every / 2 / mapStride()) * mapStride();
    return [Math.max(first, first % every, 0), Math.min(count, (start + length - origin) / size)];
  };
  const [firstColumn, endColumn] = span(frame.x, frame.cellWidth, frame.left, frame.width, width);
  const [firstRow, endRow] = span(frame.y, frame.cellHeight, frame.top, frame.height, height);
  for (let row = firstRow; row < endRow; row += every) {
    for (let column = firstColumn; column < endColumn; column += every) {
      visit(row * width + column, frame.x + column * frame.cellWidth, frame.y + row * frame.cellHeight, column, row);
    }
  }
}

function centreOf(frame, cell) {
  const { width } = shown.sheet;
  return [frame.x + ((cell % width) + 0.5) * frame.cellWidth, frame.y + (Math.floor(cell / width) + 0.5) * frame.cellHeight];
}

function paintSheet(pen, frame) {
  const { sheet, layer } = shown;
  const size = Math.min(frame.cellWidth, frame.cellHeight);
  pen.save();
  pen.beginPath();
  pen.rect(frame.left, frame.top, frame.width, frame.height);
  pen.save();
  pen.clip();
  pen.imageSmoothingEnabled = size < 1;
  pen.drawImage(rasterOf(sheet, layer, size < 8), frame.x, frame.y, sheet.width * frame.cellWidth, sheet.height * frame.cellHeight);
  if (size >= 8) paintBorders(pen, frame, size);
  if (size < LEAST_SPOT && view.layer === "Action") paintRareSpots(pen, frame);
  if (view.showRun) paintRun(pen, frame, size);
  paintMarks(pen, frame, size);
  paintThinWalls(pen, frame);
  pen.restore();
  paintSymbols(pen, frame, size);
  paintOdds(pen, frame, size);
  paintSelection(pen, frame, size);
  paintMarkers(pen, frame, size);
  pen.restore();
  paintAxes(pen, frame);
}

function paintBorders(pen, frame, size) {
  const { width, height } = shown.sheet;
  const { group } = shown.layer;
  const [thin, thick] = [new Path2D(), new Path2D()];
  eachVisibleCell(frame, 1, (cell, x, y, column, row) => {
    if (grid?.walls[cell]) return;
    const between = (other) => (group && group(other) !== group(cell) && group(other) >= 0 && group(cell) >= 0 ? thick : thin);
    if (column) between(cell - 1).rect(x, y, 0, frame.cellHeight);
    if (row) between(cell - width).rect(x, y, frame.cellWidth, 0);
  });
  [pen.strokeStyle, pen.lineWidth] = [`rgb(255 255 255 / ${clamp(size / 70, 0.15, 0.7)})`, 1];
  pen.stroke(thin);
  [pen.strokeStyle, pen.lineWidth] = [colours.ink, 1.5];
  pen.stroke(thick);
  for (const place of places.filter(isArea)) {
    const spent = isSpent(place, 0);
    eachVisibleCell(frame, 1, (cell, x, y, column, row) => {
      if (!place.holds[cell]) return;
      const neighbours = [row && cell - width, column < width - 1 && cell + 1, row < height - 1 && cell + width, column && cell - 1];
      const inside = [row > 0, column < width - 1, row < height - 1, column > 0];
      const edges = neighbours.map((other, side) => !inside[side] || !place.holds[other]);
      drawArea(pen, place, x, y, size, edges, spent);
    });
  }
}

function paintRareSpots(pen, frame) {
  const [width, height] = [Math.max(frame.cellWidth, LEAST_SPOT), Math.max(frame.cellHeight, LEAST_SPOT)];
  eachVisibleCell(frame, 1, (cell, left, top) => {
    if (!shown.tally.rare[actionInCell(cell)]) return;
    pen.fillStyle = toCss(shown.layer.colour(cell));
    pen.fillRect(left + (frame.cellWidth - width) / 2, top + (frame.cellHeight - height) / 2, width, height);
  });
}

const actionInCell = (cell) => (shown.sheet.cells[cell] < 0 ? -1 : shown.decisions.actions[shown.sheet.cells[cell]]);

// One cell in each block of so many each way. A rare action takes its block, and so does one that would not be seen.
function eachMarkedCell(frame, every, visit) {
  if (every === 1) return eachVisibleCell(frame, 1, visit);
  const [marks, seen] = [new Map(), new Set([-1])];
  const blockOf = (column, row) => Math.floor(row / every) * shown.sheet.width + Math.floor(column / every);
  eachVisibleCell(frame, every, (cell, left, top, column, row) => {
    marks.set(blockOf(column, row), [cell, left, top]);
    seen.add(actionInCell(cell));
  });
  const wanted = shown.tally.rare.map((rare, action) => rare || !seen.has(action));
  const extras = new Map();
  eachVisibleCell(frame, 1, (cell, left, top, column, row) => {
    const action = actionInCell(cell);
    if (action < 0 || !wanted[action]) return;
    marks.delete(blockOf(column, row));
    extras.set(blockOf(column, row) * wanted.length + action, [cell, left, top]);
  });
  return [...marks.values(), ...extras.values()].forEach((mark) => visit(...mark));
}

function paintMarks(pen, frame, size) {
  const { sheet, layer, decisions } = shown;
  const stride = mapStride();
  const every = size >= LEAST_MARK || !grid ? 1 : Math.ceil(24 / size / stride) * stride;
  if (!grid && size < LEAST_MARK) return;
  const roomy = frame.cellWidth >= LEAST_TEXT && frame.cellHeight >= (grid ? LEAST_TEXT : 32);
  [pen.textAlign, pen.textBaseline] = ["center", "middle"];
  eachMarkedCell(frame, every, (cell, left, top) => {
    const state = sheet.cells[cell];
    const [x, y] = [left + frame.cellWidth / 2, top + frame.cellHeight / 2];
    const text = every === 1 && (roomy || (!grid && frame.cellWidth >= LEAST_TEXT)) ? layer.text(cell) : "";
    const action = state < 0 || (text && !roomy) ? -1 : decisions.actions[state];
    pen.fillStyle = isDark(layer.colour(cell) ?? [255, 255, 255]) ? "white" : colours.ink;
    pen.globalAlpha = 0.85;
    pen.font = `${clamp(size / 6, 10, 13)}px ${FONT}`;
    if (text) paintCellText(pen, cell, text, x, action < 0 && !grid ? y : y + Math.max(8, frame.cellHeight * 0.31), frame.cellWidth - 4);
    if (action < 0) return;
    pen.globalAlpha = decisions.memories[state] < 0 ? 0.28 : every > 1 && !shown.tally.rare[action] ? 0.5 : 0.9;
    const length = every > 1 ? 10 : Math.min(size * (roomy ? 0.42 : 0.62), 36);
    paintAction(pen, action, state, x, text ? y - Math.max(grid ? 0 : 6, size * 0.04) : y, length, frame.cellWidth * every);
  });
  pen.globalAlpha = 1;
}

// The likeliest wedge is dark. None is too thin to see.
function paintPie(pen, chances, x, y, radius) {
  const widths = chances.map((chance) => Math.max(chance, 0.1));
  let angle = -Math.PI / 2;
  [pen.strokeStyle, pen.lineWidth] = [colours.ink, 1];
  widths.forEach((width, rank) => {
    pen.beginPath();
    pen.moveTo(x, y);
    pen.arc(x, y, radius, angle, (angle += (2 * Math.PI * width) / sum(widths)));
    pen.closePath();
    pen.fillStyle = rank ? "white" : colours.ink;
    pen.fill();
    pen.stroke();
  });
}

// In a corner that no symbol takes first. Of pies that would overlap, one is painted.
function paintOdds(pen, frame, size) {
  const radius = clamp(size / 8, LEAST_PIE, 9);
  const [inset, apart] = [size < LEAST_MARK ? 0 : radius + 2, size < LEAST_MARK ? 6 * radius : 1];
  const taken = new Set();
  for (const cell of shown.tally.drawing) {
    const [x, y] = centreOf(frame, cell);
    const block = Math.floor(y / apart) * 1e5 + Math.floor(x / apart);
    if (!isInside(frame, x, y) || taken.has(block)) continue;
    taken.add(block);
    const chances = byAction(shown.decisions.drawsIn(shown.sheet.cells[cell])).map(({ chance }) => chance);
    paintPie(pen, chances, inset ? x + frame.cellWidth / 2 - inset : x, inset ? y - frame.cellHeight / 2 + inset : y, radius);
  }
}

// A run that crossed the text would hide its decimal point, so the cell's colour is put back around it.
function paintCellText(pen, cell, text, ...place) {
  const colour = view.showRun && shown.layer.colour(cell);
  if (colour) {
    [pen.strokeStyle, pen.lineWidth, pen.lineJoin, pen.globalAlpha] = [toCss(colour), 7, "round", 1];
    pen.strokeText(text, ...place);
  }
  pen.fillText(text, ...place);
}

function paintArrow(pen, [dx, dy], x, y, length) {
  pen.save();
  pen.translate(x, y);
  pen.rotate(Math.atan2(dy, dx));
  pen.scale(length, length);
  pen.fill(dx || dy ? ARROW : DOT);
  pen.restore();
}

function paintAction(pen, action, state, x, y, length, room) {
  const offset = grid ? arrowOf(mapped(), action, state) : [];
  if (offset.length) {
    paintArrow(pen, offset, x, y, length);
  } else {
    const height = clamp(length * 0.8, 9, 13);
    const fits = Math.floor(room / (0.62 * height));
    const name = shortActions[action].replace("-", "−");
    pen.font = `600 ${height}px ${FONT}`;
    if (grid || name.length <= Math.max(fits, 2) || fits > 6) pen.fillText(fits > 3 || name.length <= fits ? shorten(name, fits) : name.slice(0, 2), x, y, room - 4);
  }
}

function paintSymbols(pen, frame, size) {
  const taken = new Map();
  for (const place of places.filter((each) => !isArea(each))) {
    place.cells.forEach((cell, element) => {
      const [x, y] = centreOf(frame, cell);
      if (!isInside(frame, x, y)) return;
      const state = shown.sheet.cells[cell];
      const earlier = taken.get(cell) ?? 0;
      const cornered = size >= 24 && (earlier || (state >= 0 && shown.decisions.actions[state] >= 0) || shown.layer.text(cell));
      const shift = cornered ? size * 0.31 : 0;
      const side = cornered ? Math.max(11, size * 0.26) : clamp(size * 0.62, place.cells.length > 20 ? 6 : 16, 44);
      taken.set(cell, earlier + 1);
      drawSymbol(pen, place, x + (earlier % 2 ? shift : -shift), y - shift, side, isSpent(place, element));
    });
  }
}

// One line for each marker that moves, side by side so that none hides another.
function trails() {
  const { states } = data.runs[view.run];
  if (markers.length < 2) return [{ cellOf: shown.sheet.cellOf, colour: colours.run }];
  const all = markers.map((marker) => ({ cellOf: (state) => cellOfMarker(marker, state), colour: isAgent(marker) ? colours.run : marker.colour }));
  return all.filter(({ cellOf }) => states.some((state) => cellOf(state) !== cellOf(states[0])));
}

function paintTrail(pen, frame, { cellOf, colour }, width, shift) {
  const { states } = data.runs[view.run];
  const trace = (end) => {
    pen.beginPath();
    for (const state of states.subarray(0, end)) pen.lineTo(...centreOf(frame, cellOf(state)).map((at) => at + shift));
  };
  const stroke = (ink, thickness, alpha) => {
    [pen.strokeStyle, pen.lineWidth, pen.globalAlpha] = [ink, thickness, alpha];
    pen.stroke();
  };
  pen.lineJoin = pen.lineCap = "round";
  trace(states.length);
  stroke("white", width + 2, 0.6);
  stroke(colour, width, view.moment === null ? 0.85 : 0.3);
  if (view.moment !== null) {
    trace(view.moment + 1);
    stroke(colour, width, 0.85);
  }
  pen.globalAlpha = 1;
}

function paintRun(pen, frame, size) {
  const { states } = data.runs[view.run];
  const all = trails();
  const width = clamp(size / (5 + 4 * all.length), all.length > 1 ? 1.5 : 2, 9);
  const gap = Math.min(width + 2, (0.7 * size) / all.length);
  all.forEach((trail, at) => paintTrail(pen, frame, trail, width, gap * (at - (all.length - 1) / 2)));
  for (const { holds, step } of data.runs[view.run].verdicts) {
    if (holds || step < 0) continue;
    paintCross(pen, ...centreOf(frame, shown.sheet.cellOf(states[step])), clamp(size / 5, 6, 14));
  }
}

function paintCross(pen, x, y, arm) {
  pen.lineCap = "round";
  pen.beginPath();
  for (const side of [-arm, arm]) pen.moveTo(x - arm, y + side), pen.lineTo(x + arm, y - side);
  for (const [colour, width] of [["white", arm / 2 + 4], [colours.places[0], arm / 2]]) {
    [pen.strokeStyle, pen.lineWidth] = [colour, width];
    pen.stroke();
  }
}

function paintSelection(pen, frame, size) {
  const [x, y] = centreOf(frame, selectedCell());
  if (!isInside(frame, x, y)) return;
  pen.beginPath();
  if (size < 8) pen.arc(x, y, 7, 0, 2 * Math.PI);
  else pen.roundRect(x - frame.cellWidth / 2 + 1.5, y - frame.cellHeight / 2 + 1.5, frame.cellWidth - 3, frame.cellHeight - 3, 2);
  [pen.strokeStyle, pen.lineWidth] = ["white", 4];
  pen.stroke();
  [pen.strokeStyle, pen.lineWidth] = [view.moment === null ? colours.ink : colours.run, view.moment === null ? 2 : 3];
  pen.stroke();
}

const isInside = (frame, x, y) => x >= frame.left && x <= frame.left + frame.width && y >= frame.top && y <= frame.top + frame.height;

function paintAxes(pen, frame) {
  const { across, up, turn } = shown.sheet;
  const every = (room) => roundStep(Math.max(1, room));
  [pen.fillStyle, pen.font, pen.textBaseline, pen.textAlign] = [AXIS_INK, `${TICK_SIZE}px ${FONT}`, "middle", "center"];
  const labelWidth = 14 + across.labelWidth;
  for (let place = 0; place < across.size; place += every(labelWidth / frame.cellWidth)) {
    const x = frame.x + (place + 0.5) * frame.cellWidth;
    if (isInside(frame, x, frame.top)) pen.fillText(shortenToFit(across.label(place), 2 * Math.min(x, frame.left + frame.width + 12 - x), TICK_SIZE), x, frame.top + frame.height + 12);
  }
  pen.textAlign = "right";
  for (let place = 0; place < up.size; place += every(22 / frame.cellHeight)) {
    const y = frame.y + (turn(place) + 0.5) * frame.cellHeight;
    if (isInside(frame, frame.left, y)) pen.fillText(shortenToFit(up.label(place), frame.left - 25, TICK_SIZE), frame.left - 7, y);
  }
  [pen.font, pen.textAlign] = [`600 12px ${FONT}`, "center"];
  pen.fillText(across.name, frame.left + frame.width / 2, frame.top + frame.height + 28);
  pen.translate(8, frame.top + frame.height / 2);
  pen.rotate(grid && up.name.length === 1 ? 0 : -Math.PI / 2);
  pen.fillText(up.name, 0, 0);
}
