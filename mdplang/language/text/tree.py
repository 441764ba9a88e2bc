"""Lark's parse tree to ours. Lark goes no further than this."""

import re
from typing import Any, cast
from unicodedata import normalize

from lark import Token, Tree

from mdplang.language.limits import SHALLOW, verify_depth
from mdplang.language.text import syntax as s
from mdplang.language.text.source import Extent, Source

_USUAL_SPELLING = {
    "!": "not", "~": "not", "&": "and", "&&": "and", "|": "or", "||": "or",
    "eventually": "F", "always": "G", "next": "X", "until": "U",
}  # fmt: skip

# Rules whose children are the fields of a node, in order.
_PLAIN: dict[str, Any] = {
    "group": s.Group, "range": s.Range, "comprehension": s.Comprehension, "unary": s.Prefix, "pair": s.Pair,
    "following": s.Prefix, "conditional": s.Conditional, "assign": s.Assign, "let": s.Let, "cost": s.Pay,
    "param": s.Param, "binding": s.Param, "terminal": s.Terminal, "rectangle": s.Rectangle,
    "clause": s.Clause, "filter": s.Filter, "membership": s.Membership, "type": s.TypeDefinition, "policy": s.Policy,
}  # fmt: skip
_TUPLES = {
    "start", "block", "names", "bindings", "arguments", "cell_list", "threshold", "axes", "subscripts", "generator",
    "key_columns",
}  # fmt: skip
_CHAINS = {"equivalence", "implication", "disjunction", "conjunction", "comparison", "sum", "product", "power"}


def convert(tree: Tree, source: Source, depth: int = 0) -> Any:
    extent = Extent(source, 0, 0) if tree.meta.empty else Extent(source, tree.meta.start_pos, tree.meta.end_pos)
    if depth > SHALLOW:
        verify_depth(depth, extent.span)
    parts = [convert(child, source, depth + 1) if isinstance(child, Tree) else child for child in tree.children]
    rule = str(tree.data)
    if rule in _PLAIN:
        return _PLAIN[rule](*parts, extent=extent)
    if rule in _TUPLES:
        return tuple(parts)
    if rule in _CHAINS:
        return s.Chain(tuple(parts[::2]), tuple(parts[1::2]), extent=extent)
    return (
        _expression(rule, parts, extent)
        or _collection(rule, parts, extent)
        or _statement(rule, parts, extent)
        or _setting(rule, parts, extent)
    )


def _expression(rule: str, parts: list[Any], extent: Extent) -> Any:
    match rule:
        case "name":
            return s.Name(normalize("NFC", str(parts[0])), extent=extent)
        case "word":
            word = " ".join(" ".join(parts).split())
            return s.Word(_USUAL_SPELLING.get(word, word), extent=extent)
        case "number":
            return s.Number(str(parts[0]), extent=extent)
        case "true" | "false":
            return s.Literal(rule == "true", extent=extent)
        case "string":
            inside = parts[0][1:-1]
            return s.Literal(re.sub(r'\\(["\\])', r"\1", inside) if parts[0][0] == '"' else inside, extent=extent)
        case "call":
            return s.Call(parts[0], tuple(parts[1:]), extent=extent)
        case "non_membership":
            membership = s.Membership(parts[0], parts[2], extent=extent)
            return s.Prefix(s.Word("not", extent=parts[1].extent), membership, extent=extent)
        case "temporal":
            return s.Prefix(parts[0], parts[2], parts[1], extent=extent)
        case "strong" | "weak":
            return s.Chain((parts[0], parts[-1]), (parts[1],), parts[2] if rule == "strong" else None, extent=extent)
    return None


def _collection(rule: str, parts: list[Any], extent: Extent) -> Any:
    match rule:
        case "list_of":
            return s.ListOf(tuple(parts), extent=extent)
        case "set_of":
            return s.SetOf(tuple(parts), extent=extent)
        case "index":
            return s.Index(parts[0], tuple(parts[1:]), extent=extent)
        case "outcome":
            return parts[0], parts[1] if parts[1:] else None
        case "mapping":
            return s.Mapping(tuple(parts), extent=extent)
        case "weighted":
            return s.Weighted(parts[0], tuple(parts[1:]), extent=extent)
        case "generated_list":
            return s.Comprehension(None, parts[0], parts[1], extent=extent)
        case "generated_mapping":
            return s.Mapping((parts[0],), parts[1], extent=extent)
        case "generated_weights":
            return s.Weighted(parts[0], (parts[1],), parts[2], extent=extent)
        case "domain" if isinstance(parts[0], s.SetOf) and all(isinstance(each, s.Name) for each in parts[0].items):
            return s.Members(cast("tuple[s.Name, ...]", parts[0].items), extent=extent)
        case "domain":
            return parts[0]
    return None


def _statement(rule: str, parts: list[Any], extent: Extent) -> Any:
    match rule:
        case "reward":
            return s.Pay(None, parts[0], parts[1], extent=extent)
        case "branch":
            otherwise = (parts[2],) if isinstance(parts[2], s.Branch) else parts[2] or ()
            return s.Branch(parts[0], parts[1], otherwise, extent=extent)
        case "loop":
            generator, body = parts
            for part in reversed(generator):
                if isinstance(part, s.Clause):
                    body = (s.Loop(part, body, extent=extent),)
                else:
                    body = (s.Branch(part.condition, body, (), extent=extent),)
            return body[0]
        case "move" | "move_to":
            return s.Move(parts[0], rule == "move_to", extent=extent)
        case "import_file":
            return s.Import(parts[0], parts[1] or (), extent=extent)
        case "function":
            return s.Function(parts[0], parts[1] or (), parts[2], extent=extent)
        case "table":
            return s.Table(parts[0], parts[1], parts[2] or (), parts[3], extent=extent)
        case "var":
            return s.Var(parts[0], parts[1] or (), parts[2], parts[3], extent=extent)
        case "argument":
            return s.Argument(parts[0], parts[1] or (), parts[2], extent=extent)
        case "action":
            return s.Action(parts[0], parts[1] or (), parts[2], parts[3], parts[4], extent=extent)
        case "mask":
            return (s.Mask(parts[0], extent=extent),)
        case "thin_wall":
            return s.ThinWall((parts[0], parts[1]), parts[2], extent=extent)
        case "every_step" | "start_block":
            return s.Hook(rule == "start_block", parts[0], extent=extent)
        case "where":
            return (s.Where(parts[0], extent=extent),)
        case "option" if parts[0] == "unknown":
            return s.Option("unknown free", (), extent=extent)
        case "option":
            values = parts[1] if parts[0] == "after" else parts[1:]
            return s.Option(str(parts[0]), tuple(values), extent=extent)
        case "wall":
            options = _options(when=parts[1])
            return s.Place("door" if options else "wall", _keyword("wall", extent), parts[0], options, extent=extent)
        case "start_place" | "goal":
            kind = rule.removesuffix("_place")
            return s.Place(kind, _keyword(kind, extent), parts[0], tuple(parts[1:]), extent=extent)
        case "named_place":
            return s.Place(parts[0].word, parts[1], parts[2], tuple(parts[3:]), extent=extent)
        case "extreme":
            return s.Word(str(parts[1]), extent=extent), None
        case "require":
            return s.Claim(True, parts[0], parts[1], *parts[2] or (), extent=extent)
        case "measure":
            return s.Claim(False, parts[0], parts[1], extent=extent)
        case "expect":
            figure, subject, relation, number, within, bindings = parts
            return s.Expect(figure, subject, relation, number, within, bindings or (), extent=extent)
    return None


def _setting(rule: str, parts: list[Any], extent: Extent) -> s.Setting:
    match rule:
        case "clusters":
            return s.Setting(rule, (parts[0],), options=_options(by=parts[1], seed=parts[2]), extent=extent)
        case "criterion":
            return s.Setting(rule, (), options=_options(by=parts[0]), extent=extent)
        case "minimize":
            return s.Setting(rule, (), options=_options(within=parts[0]), extent=extent)
        case "slip":
            return s.Setting(rule, (parts[0],), parts[1].word if parts[1] else "evenly", extent=extent)
        case "grid_size":
            return s.Setting("grid", tuple(parts), "size", extent=extent)
        case "grid_drawn":
            return s.Setting("grid", (_drawing(parts[0], extent),), "drawn", extent=extent)
        case "grid_file":
            return s.Setting("grid", (parts[0],), "file", tuple(parts[1:]), extent=extent)
    return s.Setting(rule, tuple(parts), extent=extent)


def _options(**given: s.Expr | None) -> tuple[s.Option, ...]:
    return tuple(s.Option(key, (value,), extent=value.extent) for key, value in given.items() if value)


def _keyword(word: str, statement: Extent) -> s.Name:
    return s.Name(word, extent=statement._replace(end=statement.start + len(word)))


def _drawing(token: Token, statement: Extent) -> s.Literal:
    return s.Literal(token[3:-3], extent=statement._replace(start=statement.end - len(token)))
