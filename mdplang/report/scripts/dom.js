// The files of this folder are joined into one module, in the order that document.py gives.
// This one builds elements and formats numbers. Text only ever enters the page as text nodes.

const byId = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const netSum = (a, b) => (Math.abs(a + b) < 1e-10 * Math.abs(a) ? 0 : a + b); // amounts that cancel leave only rounding
const sum = (values) => values.reduce((total, value) => total + value, 0);
const range = (count) => Array.from({ length: count }, (_, index) => index);

function furnish(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child !== false && child != null);
const html = (tag, attributes = {}, ...children) => furnish(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Keyboard focus passes to a new element in sight with the same `data-key`, or else to the first that has one.
function refill(element, ...children) {
  const key = element.contains(document.activeElement) ? document.activeElement.dataset.key : undefined;
  element.replaceChildren(...present(children));
  if (key === undefined) return;
  const keyed = [...element.querySelectorAll("[data-key]:not(details:not([open]) > ul *)")];
  (keyed.find((each) => each.dataset.key === key) ?? keyed[0])?.focus({ preventScroll: true });
}

// A button that is `disabled` would drop the keyboard focus.
const enable = (button, enabled) => button.setAttribute("aria-disabled", String(!enabled));

const onActivation = (act) => (event) => {
  if (event.key !== "Enter" && event.key !== " ") return;
  event.preventDefault();
  act();
};

// For sorting, with whatever is not a number last.
const descending = (a, b) => Number.isNaN(a) - Number.isNaN(b) || b - a || 0;

// No zero stands in for a digit: the whole part is written out if that many digits are `known`, or else there is an exponent.
function showNumber(value, digits = 4, known = 12) {
  if (value == null || Number.isNaN(value)) return "–";
  const size = Math.abs(value);
  if (size === Infinity) return value < 0 ? "−∞" : "∞";
  const plain = size === 0 || (size >= 1e-4 && size < 10 ** known);
  const short = Number(value.toPrecision(plain ? Math.max(digits, String(Math.floor(size)).length) : digits));
  return (plain ? String(short) : short.toExponential().replace("+", "")).replaceAll("-", "−");
}

// Only a certainty is shown as 1. The chance of the `rest` keeps the digits that one near 1 has lost.
const showChance = (chance, rest = 1 - chance) => (rest > 0 && showNumber(chance, 3) === "1" ? `1 − ${showNumber(rest, 2)}` : showNumber(chance, 3));
const showCount = (count) => count.toLocaleString("en");

// In the middle, since names that begin alike differ at their ends.
const shorten = (text, most) => (text.length <= most ? text : `${text.slice(0, most >> 1)}…${text.slice(text.length - ((most - 1) >> 1))}`);

const FONT = getComputedStyle(document.body).fontFamily;
const ruler = html("canvas").getContext("2d");

function widestText(texts, size) {
  ruler.font = `${size}px ${FONT}`;
  return Math.max(0, ...texts.map((text) => ruler.measureText(text).width));
}

function shortenToFit(text, room, size) {
  let most = text.length;
  while (most > 3 && widestText([shorten(text, most)], size) > room) most--;
  return shorten(text, most);
}

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least);
}
