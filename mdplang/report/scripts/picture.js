// The board as a PNG that can be read without the page: with its title, its legends and what it shows.

const PICTURE_MARGIN = 14;
const PICTURE_LINE = 24;
const NARROWEST_PICTURE = 480;
const RAMP_WIDTH = 150;

// A piece is { width, paint }, drawn from the left end of its line's middle.
function textPiece(pen, text, gap) {
  return { width: pen.measureText(text).width + gap, paint: () => pen.fillText(text, 0, 0) };
}

function entryPiece(pen, { text, paint, low, high, stops }) {
  const [before, after] = stops ? [`${text}  ${low}`, high] : ["", text];
  const left = before ? pen.measureText(before).width + 6 : 0;
  const right = left + (stops ? RAMP_WIDTH : SWATCH) + 6;
  const paintRamp = () => {
    pen.fillStyle = pen.createLinearGradient(0, 0, RAMP_WIDTH, 0);
    stops.forEach((stop, at) => pen.fillStyle.addColorStop(at / (stops.length - 1), stop));
    pen.fillRect(0, 5, RAMP_WIDTH, SWATCH - 10);
  };
  const paintAll = () => {
    pen.fillText(before, 0, 0);
    pen.fillText(after, right, 0);
    pen.translate(left, -SWATCH / 2);
    (paint ?? paintRamp)(pen);
  };
  return { width: right + pen.measureText(after).width + 16, paint: paintAll };
}

// Each paragraph begins a line. Gives every piece with its place, and the number of lines.
function flow(paragraphs, room) {
  const placed = [];
  let line = -1;
  for (const pieces of paragraphs) {
    let x = Infinity;
    for (const piece of pieces) {
      if (x + piece.width > room) [x, line] = [0, line + 1];
      placed.push({ ...piece, x, line });
      x += piece.width;
    }
  }
  return [placed, line + 1];
}

function savePicture() {
  const picture = html("canvas");
  const pen = picture.getContext("2d");
  const font = `13px ${FONT}`;
  const [boardWidth, boardHeight] = [board.clientWidth, board.clientHeight];
  const room = Math.max(boardWidth, NARROWEST_PICTURE);
  const words = (text) => text.split(" ").filter(Boolean).map((word) => textPiece(pen, word, 4));
  pen.font = font;
  const keys = legends().map((entries) => entries.map((entry) => entryPiece(pen, entry)));
  const [pieces, lines] = flow([...keys, words(`${document.title}. ${viewInWords()} ${caption()}`)], room);
  const sharpness = board.width / boardWidth;
  picture.width = sharpness * (room + 2 * PICTURE_MARGIN);
  picture.height = sharpness * (boardHeight + lines * PICTURE_LINE + 2 * PICTURE_MARGIN);
  pen.fillStyle = "white";
  pen.fillRect(0, 0, picture.width, picture.height);
  pen.scale(sharpness, sharpness);
  pen.translate(PICTURE_MARGIN, PICTURE_MARGIN);
  pen.drawImage(board, (room - boardWidth) / 2, 0, boardWidth, boardHeight);
  [pen.font, pen.fillStyle, pen.textBaseline] = [font, colours.ink, "middle"];
  for (const { paint, x, line } of pieces) {
    pen.save();
    pen.translate(x, boardHeight + (line + 0.5) * PICTURE_LINE);
    paint();
    pen.restore();
  }
  html("a", { href: picture.toDataURL(), download: "policy.png" }).click();
}
