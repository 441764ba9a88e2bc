"""Runs the grammar over a PRISM file, and makes its syntax tree."""

from fractions import Fraction
from functools import cache
from typing import Any, cast

from lark import Lark, Token, Tree, UnexpectedInput

from mdplang.diagnostics import fault
from mdplang.interop.prism import syntax as p
from mdplang.interop.prism.mistakes import explain
from mdplang.language.limits import DIGITS, WORDS, verify_depth
from mdplang.language.text.parser import load_grammar
from mdplang.language.text.source import Extent, Source

_CHAINS = (
    "implication",
    "equivalence",
    "disjunction",
    "conjunction",
    "equality",
    "relation",
    "sum",
    "product",
    "power",
)
_JOINED = ("&", "|", "+", "*")


def parse(source: Source, start: str) -> list[p.Declaration]:
    """`start` is `model` or `properties`."""
    parser, read = _grammar().parse_interactive(source.text, start), list[Token]()
    try:
        for token in parser.lexer_thread.lex(parser.parser_state):
            parser.feed_token(token)
            read.append(token)
            if len(read) > WORDS.value:
                raise WORDS.error(source.name, source.span(token.start_pos or 0, token.end_pos or 0))
        tree = parser.feed_token(Token("$END", "", start_pos=len(source.text)))
    except UnexpectedInput as error:
        position = len(source.text) if error.pos_in_stream is None else error.pos_in_stream
        raise explain(_grammar(), source, position, read, parser.accepts()) from None
    built: dict[int, tuple[Any, int]] = {}
    for node in tree.iter_subtrees():
        parts = [built.pop(id(each)) if isinstance(each, Tree) else (each, 0) for each in node.children]
        extent = Extent(source, *((0, 0) if node.meta.empty else (node.meta.start_pos, node.meta.end_pos)))
        is_flat = node.data not in _CHAINS or {word for word, _ in parts[1::2]} <= {*_JOINED, "-"}
        depth = max((depth for _, depth in parts), default=0) + (1 if is_flat else len(parts) // 2)
        verify_depth(depth, extent.span)
        built[id(node)] = _node(str(node.data), [part for part, _ in parts], extent), depth
    return built[id(tree)][0]


@cache
def _grammar() -> Lark:
    return load_grammar("prism", start=["model", "properties"])


def _node(rule: str, parts: list[Any], extent: Extent) -> Any:
    if rule in _CHAINS:
        return _chain(parts, extent)
    for make in (_expression, _query, _declaration):
        if (node := make(rule, parts, extent)) is not NotImplemented:
            return node
    return parts


def _chain(parts: list[Any], extent: Extent) -> p.Expr:
    operator, operands = "", [parts[0]]
    for word, operand in zip(parts[1::2], parts[2::2], strict=True):
        if word == "-":
            word, operand = "+", p.Apply("neg", (operand,), extent=operand.extent)
        if operator and (word != operator or word not in _JOINED):
            operands = [p.Apply(operator, tuple(operands), extent=extent)]
        operator = {"^": "pow", "%": "mod"}.get(word, word)
        operands.append(operand)
    return p.Apply(operator, tuple(operands), extent=extent)


def _expression(rule: str, parts: list[Any], extent: Extent) -> Any:
    match rule:
        case "word" | "direction" | "unranged":
            return str(parts[0])
        case "name" | "string":
            return p.Name(str(parts[0]), extent=extent)
        case "quoted" | "structure":
            return parts[0]
        case "true" | "false":
            return p.Value(rule == "true", "bool", extent=extent)
        case "number":
            digits, _, exponent = parts[0].lower().partition("e")
            DIGITS.verify(len(digits) + abs(float(exponent or 0)), "this number", extent.span)
            is_whole = parts[0].isdigit()
            return p.Value(
                int(parts[0]) if is_whole else Fraction(parts[0]), "int" if is_whole else "double", extent=extent
            )
        case "unary":
            return p.Apply("neg" if parts[0] == "-" else "!", (parts[1],), extent=extent)
        case "conditional":
            return p.Apply("?", tuple(parts), extent=extent)
        case "call":
            return p.Apply(str(parts[0]), tuple(parts[1:]), extent=extent)
    return NotImplemented


def _query(rule: str, parts: list[Any], extent: Extent) -> Any:
    match rule:
        case "window":
            if parts[0] == "!=":
                raise fault("a bound cannot use `!=`", extent.span, "write `<=`, `>=` or an interval")
            return [p.Bound(parts[0], parts[1], extent=extent)]
        case "interval":
            return [
                p.Bound(relation, limit, extent=extent) for relation, limit in zip((">=", "<="), parts, strict=True)
            ]
        case "paid_window":
            return [p.Bound(each.relation, each.limit, parts[0], extent=extent) for each in parts[1]]
        case "bounds":
            return tuple(bound for window in parts for bound in window)
        case "prefixed":
            return p.Temporal(parts[0], (parts[2],), parts[1], extent=extent)
        case "until":
            return p.Temporal(parts[1], (parts[0], parts[3]), parts[2], extent=extent)
        case "asked":
            return p.Bound(parts[0], parts[1], extent=extent) if parts else None
        case "span":
            if parts[0] in ("I", "Cdiscount") or parts[1] not in (None, "<=") or (parts[1] and parts[0] != "C"):
                kind = {"I": "an instantaneous reward (`I`)", "Cdiscount": "a discounted reward (`Cdiscount`)"}
                what = kind.get(parts[0], f"`{extent.text}`")
                return p.Unsupported(what, "a reward takes `F`, `C`, `C<=k` or `S`", extent=extent)
            return p.Apply("C" if parts[0] == "C" else "S", tuple(parts[2:] if parts[1] else ()), extent=extent)
        case "query":
            word, structure, direction, threshold, path, (states, *operators) = *parts[:5], parts[5] or [None]
            operator = word.removesuffix("min").removesuffix("max")
            direction = direction or word.removeprefix(operator) or None
            query = p.Query(operator.replace("LRA", "S"), structure, direction, threshold, path, extent=extent)
            name = "range" if len(operators) > 1 else operators[0] if operators else "state"
            return p.Filter(p.Name(name, extent=extent), query, states, extent=extent) if states else query
        case "quantified":
            return p.Unsupported(f"the path quantifier `{parts[0]}`", "ask for a probability with `P`", extent=extent)
        case "multi":
            return p.Multi(tuple(parts), extent=extent)
        case "filter":
            operator = p.Name(str(parts[0]), extent=extent._replace(start=parts[0].start_pos, end=parts[0].end_pos))
            return p.Filter(operator, parts[1], parts[2], extent=extent)
        case "property":
            return p.Property(parts[0] and parts[0].name.strip('"'), parts[1], extent=extent)
    return NotImplemented


def _declaration(rule: str, parts: list[Any], extent: Extent) -> Any:
    match rule:
        case "model_type":
            return p.ModelType(parts[0] in ("dtmc", "probabilistic"), extent=extent)
        case "constant_type":
            return {"const": "int", "rate": "double", "prob": "double"}.get(parts[-1], str(parts[-1]))
        case "constant":
            return p.Definition("constant", parts[1], parts[2], parts[0], extent=extent)
        case "formula" | "label":
            return p.Definition(cast("Any", rule), parts[0], parts[1], extent=extent)
        case "init":
            return p.Init(parts[0], extent=extent)
        case "variable":
            is_ranged = isinstance(parts[1], list)
            kind, ends = ("int", tuple(parts[1])) if is_ranged else (parts[1], None)
            return p.Variable(parts[0], cast("p.Type", kind), ends, parts[2], extent=extent)
        case "module":
            variables = [each for each in parts if isinstance(each, p.Variable)]
            commands = [each for each in parts if isinstance(each, p.Command)]
            return p.Module(parts[0], tuple(variables), tuple(commands), extent=extent)
        case "renamed":
            return p.Renamed(parts[0], parts[1], tuple(map(tuple, parts[2:])), extent=extent)
        case "action":
            return parts[0].name if parts[0] else ""
        case "assignment":
            name = parts[0].rstrip("'").strip()
            at = extent._replace(start=parts[0].start_pos, end=parts[0].start_pos + len(name))
            return p.Name(name, extent=at), parts[1]
        case "certain":
            return p.Branch(p.whole(1), tuple(parts[0]), extent=extent)
        case "branch":
            return p.Branch(parts[0], tuple(parts[1]), extent=extent)
        case "command":
            return p.Command(parts[0], parts[1], tuple(parts[2:]), extent=extent)
        case "reward":
            return p.Reward(*parts, extent=extent)
        case "rewards":
            return p.Rewards(parts[0] and parts[0].name.strip('"'), tuple(parts[1:]), extent=extent)
    return NotImplemented
