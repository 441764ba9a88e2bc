// From a search to a test of states. It reads states as the page and the command line write them.

const COMPARISONS = {
  "=": (a, b) => a === b,
  "!=": (a, b) => a !== b,
  "<": (a, b) => a < b,
  "<=": (a, b) => a <= b,
  ">": (a, b) => a > b,
  ">=": (a, b) => a >= b,
};
const PLAIN_SIGNS = { "−": "-", "≤": "<=", "≥": ">=", "≠": "!=", "==": "=", "∞": "Infinity" };
const NUMBER = /^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|Infinity)$/;

class SearchError extends Error {}

function refuse(message) {
  throw new SearchError(message);
}

const quoted = (text) => `“${shorten(text, 40)}”`;
const someOf = (names) => names.slice(0, MOST_NAMES).join(", ") + (names.length > MOST_NAMES ? ", …" : "");
const withoutSpaces = (text) => text.replace(/\s/g, "");

// The parts of a text between the separators that no bracket encloses.
function splitOutside(text, separator) {
  const parts = [""];
  let depth = 0;
  for (const character of text) {
    depth += "([{".includes(character) - ")]}".includes(character);
    if (depth <= 0 && separator.test(character)) parts.push("");
    else parts[parts.length - 1] += character;
  }
  return parts.filter(Boolean);
}

function storedCell(name, text) {
  const [x, y] = text.match(/^[[(](\d+),(\d+)[\])]$/)?.slice(1).map(Number) ?? [];
  return x < grid.width && y < grid.height ? y * grid.width + x : refuse(`${name} is a cell of the map, such as (0, 0), and ${quoted(text)} is not.`);
}

function storedValue({ key, name = key, words, kind }, text) {
  if (kind === "cell") return storedCell(name, text);
  const word = text.replace(/^(["'])(.*)\1$/, "$2");
  if (!words) return NUMBER.test(word) ? Number(word) : refuse(`${name} is a number, and ${quoted(text)} is not.`);
  if (kind === "bool" && /^(0|1|true|false)$/i.test(word)) return Number(/1|true/i.test(word));
  const stored = words.findIndex((each) => withoutSpaces(each) === word);
  return stored >= 0 ? stored : refuse(`${name} cannot be ${quoted(text)}. It is one of ${someOf(words)}.`);
}

// A figure that is printed rounded equals whatever rounds to the digits given.
function comparison(column, sign, text) {
  if (column.kind === "cell" && sign !== "=" && sign !== "!=") refuse(`${column.name} is a cell, so give = or !=.`);
  const wanted = storedValue(column, text);
  const given = text.replace(/e.*|\D/g, "").replace(/^0+/, "").length;
  const rounded = (state) => Number(column.read(state).toPrecision(clamp(given, column.fewestDigits, 17)));
  const read = column.fewestDigits && (sign === "=" || sign === "!=") ? rounded : column.read;
  return (state) => COMPARISONS[sign](read(state), wanted);
}

// The elements of an array that is written with a list or a mapping for each index. A part that does not fit gives none.
function elementsOf(text, [axis, ...inner]) {
  if (!axis) return [text];
  let parts = splitOutside(text.match(/^[[({](.*)[\])}]$/)?.[1] ?? text, /,/);
  if (parts.length !== axis.size) return [];
  if (text.startsWith("{")) {
    const given = new Map(parts.map((part) => part.split(/:(.*)/, 2)));
    parts = (axis.members ?? []).flatMap((member) => given.get(withoutSpaces(member)) ?? []);
  }
  return parts.flatMap((part) => elementsOf(part, inner));
}

function listComparison(columns, sign, text, shape) {
  const items = elementsOf(text, shape);
  if (items.length !== columns.length || !["=", "!="].includes(sign)) {
    refuse(`Give = and a list of ${columns.length} values, or name one element, such as ${columns[0].name}.`);
  }
  const tests = columns.map((column, at) => comparison(column, "=", items[at]));
  return (state) => tests.every((test) => test(state)) === (sign === "=");
}

function bareTerm(term, columns) {
  if (grid && /^\(\d+,\d+\)$/.test(term)) {
    const [x, y] = term.match(/\d+/g).map(Number);
    return (state) => x < grid.width && cellOfMarker(mapped(), state) === y * grid.width + x;
  }
  const flag = columns.find(({ name, kind }) => kind === "bool" && name === term.replace(/^!/, ""));
  if (flag) return comparison(flag, "=", String(!term.startsWith("!")));
  const isNamed = (word) => withoutSpaces(word) === term;
  const fits = columns.some(({ words }) => words?.some(isNamed)) ? isNamed : (word) => withoutSpaces(word).includes(term);
  const tests = columns.flatMap(({ read, words, kind }) => {
    if (NUMBER.test(term)) return words || kind === "cell" ? [] : [(state) => read(state) === Number(term)];
    const fitting = words?.map(fits);
    return fitting?.includes(true) ? [(state) => fitting[read(state)]] : [];
  });
  if (!tests.length) refuse(`${quoted(term)} is not understood. Write a state as in ${quoted(showState(data.start))}, or name an action.`);
  return (state) => tests.some((test) => test(state));
}

function parseTerm(term, columns) {
  const [, name, sign, wanted] = term.match(/^([^=!<>]+)(!=|<=|>=|=|<|>)(.*)$/) ?? [];
  if (name === undefined) return bareTerm(term, columns);
  if (!wanted) refuse(`Give a value after ${quoted(term)}.`);
  const elements = columns.filter((column) => column.variable === name && column.name !== name);
  if (elements.length) return listComparison(elements, sign, wanted, variableNamed(name).shape);
  const column = columns.find((each) => withoutSpaces(each.name ?? "") === name || each.key === name || joined(each.name) === name);
  if (!column) refuse(`There is no ${quoted(name)}. Search by ${someOf([...new Set(columns.map((each) => each.variable ?? each.key))])}.`);
  return comparison(column, sign, wanted);
}

// A name with spaces, as only a hidden variable has, becomes one word that no variable of the spec's can be.
const joined = (name) => name?.replaceAll(" ", "·");

// A hidden variable's phrase, such as "3 steps left", becomes a comparison.
function withoutPhrases(query) {
  let plain = query;
  for (const { name, phrases } of variables.filter((each) => each.name.includes(" "))) {
    plain = plain.replace(new RegExp(`${name}(?=\\s*[!=<>])`), joined(name));
    for (const phrase of phrases ?? []) {
      const pattern = new RegExp(phrase.replace("{}", "(?<value>[^\\s,;()]+(?:\\(\\S*\\))?)"));
      plain = plain.replace(pattern, `${joined(name)}=${phrase.includes("{}") ? "$<value>" : 1}`);
    }
  }
  return plain;
}

// Terms are apart by commas, spaces or `and`, outside brackets. Throws a SearchError that says what is wrong.
function parseSearch(query, columns) {
  const signed = query.replace(/[−≤≥≠∞]|==/g, (sign) => PLAIN_SIGNS[sign]);
  const plain = withoutPhrases(signed).replace(/\s*(!=|[=<>]+)\s*/g, "$1").replace(ONLY_STATE, "");
  const terms = splitOutside(plain, /[\s,;]/).map(withoutSpaces).filter((term) => term !== "and");
  const stray = terms.slice(1).find((term) => NUMBER.test(term));
  if (stray) refuse(`Say what ${quoted(stray)} is the value of, and write numbers without commas.`);
  const tests = terms.map((term) => parseTerm(term, columns));
  return (state) => tests.every((test) => test(state));
}
