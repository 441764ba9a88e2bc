// The legends. An entry is { text, paint }, which draws in a square of SWATCH, or a ramp { text, low, high, stops }.

const SWATCH = 20;

const square = (colour) => (pen) => {
  pen.fillStyle = colour;
  pen.fillRect(2, 2, SWATCH - 4, SWATCH - 4);
};

function placeEntries() {
  const area = (place, spent) => (pen) => {
    square(colours.floor)(pen);
    drawArea(pen, place, 2, 2, SWATCH - 4, [true, true, true, true], spent);
  };
  const symbol = (place, spent) => (pen) => drawSymbol(pen, place, SWATCH / 2, SWATCH / 2, SWATCH - 2, spent);
  const entries = new Map();
  for (const place of places) {
    const look = isArea(place) ? area : symbol;
    const reward = place.reward && `${place.reward > 0 ? "+" : ""}${showPaid(place.reward)}`;
    const notes = [reward, place.terminal && place.kind === "region" && "ends the run"].filter(Boolean).join(", ");
    entries.set(place.shut ? "shut door" : place.name + (notes && ` (${notes})`), look(place, false));
    if (place.shut) entries.set("open door", look(place, true));
    else if (slotsOf(place.name).some((_, element) => isSpent(place, element))) entries.set(`${place.name}, collected`, look(place, true));
  }
  if (hasWalls) entries.set("wall", square(colours.wall));
  return [...entries].map(([text, paint]) => ({ text, paint }));
}

function runEntries() {
  if (!view.showRun) return [];
  const { caption, verdicts } = data.runs[view.run];
  const line = (pen) => {
    trails().forEach(({ colour }, at, { length }) => {
      pen.fillStyle = colour;
      pen.fillRect(1 + ((SWATCH - 2) * at) / length, SWATCH / 2 - 2, (SWATCH - 2) / length, 4);
    });
  };
  const cross = (pen) => paintCross(pen, SWATCH / 2, SWATCH / 2, 6);
  const failed = verdicts.filter(({ holds, step }) => !holds && step >= 0).map(({ name }) => name);
  return [{ text: caption, paint: line }, ...(failed.length ? [{ text: `where it fails ${failed.join(", ")}`, paint: cross }] : [])];
}

const oddsEntries = () =>
  shown.tally.drawing.length ? [{ text: "draws its action", paint: (pen) => paintPie(pen, [0.7, 0.3], SWATCH / 2, SWATCH / 2, 7) }] : [];

const legends = () => (onBoard() ? [shown.layer.legend, [...markerEntries(), ...placeEntries(), ...thinWallEntries(), ...oddsEntries(), ...runEntries()]] : [[], []]);

function legendItem({ text, paint, low, high, stops }) {
  if (stops) {
    return html("li", {}, html("b", {}, text), low, html("span", { class: "ramp", style: `background: linear-gradient(90deg, ${stops})` }), high);
  }
  const canvas = html("canvas", { width: 3 * SWATCH, height: 3 * SWATCH, "aria-hidden": "true" });
  const pen = canvas.getContext("2d");
  pen.scale(3, 3);
  paint(pen);
  return html("li", {}, canvas, text);
}

function drawLegends() {
  const [scale, marks] = legends();
  refill(byId("scale"), scale.map(legendItem));
  refill(byId("places"), marks.map(legendItem));
}
