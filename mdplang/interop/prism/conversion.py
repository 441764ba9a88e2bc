"""The steps of a conversion, and its result."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mdplang.diagnostics import did_you_mean, fault
from mdplang.interop.names import identifiers
from mdplang.interop.prism import syntax as p
from mdplang.interop.prism.actions import Composition, Taken
from mdplang.interop.prism.model import Model, check
from mdplang.interop.prism.parser import parse
from mdplang.interop.prism.printing import Printer, comment, commented, unique
from mdplang.interop.prism.properties import Payment, Question, translate
from mdplang.interop.prism.starts import Starts, domain
from mdplang.language import format_source, parse_program
from mdplang.language.files import Files
from mdplang.language.text.source import Source
from mdplang.storage import PathLike


@dataclass(frozen=True, repr=False)
class Conversion:
    text: str
    name: str | None  # of the requirement or measure whose figure is the answer
    kind: str | None  # of that figure: "probability", "total" or "average"
    variables: Mapping[str, str]  # the spec's name for each of the model's
    assumptions: tuple[str, ...]

    def __repr__(self) -> str:
        return f"Conversion({len(self.variables)} variables, asking for {self.name})"


def convert(
    model: PathLike,
    properties: PathLike | None = None,
    property: str | None = None,
    constants: Mapping[str, Any] | None = None,
) -> Conversion:
    """`property` is a name or a number in the file of properties, or a property's text. By default it is the first."""
    files = Files()
    lines = parse(Source(str(model), files.text(Path(model)), Path()), "model")
    if properties:
        lines += parse(Source(str(properties), files.text(Path(properties)), Path()), "properties")
    asked, assumptions = _chosen([each for each in lines if isinstance(each, p.Property)], property, properties)
    checked = check(lines, constants or {}, str(model))
    writer = _Writer(checked, asked)
    text = format_source("\n".join([comment(f"Converted from {Path(model).name}."), *writer.lines()]))
    parse_program(text, name=f"{model} (converted)")
    names = {each.name.name: writer.printer.names[each.name.name] for each in checked.variables}
    kind = writer.question.kind if asked else None
    return Conversion(text, writer.name, kind, names, (*assumptions, *writer.assumptions))


def _chosen(
    known: Sequence[p.Property], wanted: str | None, file: PathLike | None
) -> tuple[p.Property | None, list[str]]:
    names = [each.name or str(number) for number, each in enumerate(known, 1)]
    keys = dict(zip(reversed(names), reversed(known), strict=True))  # the first of a name stands
    if wanted is None:
        if file and not known:
            raise fault(f"{file} has no property", hint="add one, or leave the file out")
        first, *others = names or [""]
        note = f"the property is `{first}`, the first of {len(known)}; `--property` picks another: {', '.join(others)}"
        return keys.get(first), [note] * bool(others)
    keys = {str(number): each for number, each in enumerate(known, 1)} | keys
    if (key := wanted.strip().strip('"')) in keys:
        return keys[key], []
    if "[" not in wanted:
        listing = f"there are {', '.join(names)}"
        otherwise = listing if known else "name a file of properties, or write one out, as in `Pmax=? [ F x=1 ]`"
        raise fault(f"there is no property `{key}`", hint=did_you_mean(key, keys) or otherwise)
    lines = parse(Source("--property", wanted, Path()), "properties")
    if len(lines) != 1 or not isinstance(lines[0], p.Property):
        raise fault("`--property` takes one property", hint="put definitions in a file of properties")
    return lines[0], []


class _Writer:
    def __init__(self, model: Model, asked: p.Property | None) -> None:
        self._model, self.printer = model, Printer(model.scope)
        wanted = [each.name or f"reward {number}" for number, each in enumerate(model.rewards, 1)]
        accounts = unique(wanted, "paid", self.printer.names.values())
        self._payments = [Payment(each, accounts[name]) for each, name in zip(model.rewards, wanted, strict=True)]
        self._composition = Composition(model, self.printer)
        self._asked, self.name = asked, None
        if asked:
            (self.name,) = identifiers([asked.name or "property"], "property").values()
            self.question = translate(asked.expr, self.name, model, self.printer, self._payments)
        else:
            self.question = Question(Starts.of(model))

    @property
    def assumptions(self) -> Iterator[str]:
        if self.question.starts.free and not self._asked:
            yield "every initial state is equally likely"
        if fixed := self._model.scope.fixed:
            yield f"the values of {', '.join(sorted(fixed))} are fixed, since the form of the spec depends on them"
        if places := dict.fromkeys(str(each.span.line) for each in self._composition.rescaled if each.span):
            yield f"rounded probabilities are scaled to add up to 1, on line {', '.join(places)}"

    def lines(self) -> Iterator[str]:
        question, printer = self.question, self.printer
        actions, taken = self._composition.write(question.begun or p.TRUE, self._in_step)
        start = self._start()
        definitions = self._model.scope.definitions()
        yield from self._define(each for each in definitions if each.kind == "constant")
        yield ""
        for variable in self._model.variables:
            first = printer.text(question.starts.values[variable.name.name])
            line = f"var {printer.text(variable.name)}: {domain(variable, printer)} = {first}"
            yield from commented([line], variable)
        yield from (f"var {printer.text(each.name)}: 0..{printer.text(each.cap)} = 0" for each in question.counters)
        yield from self._define(each for each in definitions if each.kind != "constant")
        yield ""
        yield from start
        yield from actions
        if taken:
            yield from ["", *self._pay(self._payments, taken, question.begun or p.TRUE)]
        if self._asked and (written := self._asked.expr.extent):
            text = " ".join(written.source.text[written.start : written.end].split())
            yield from ["", *commented([comment(text)], self._asked)]
        if taken:
            yield from self._pay(question.payments, taken, question.begun or p.TRUE)
            if counts := list(self._count(taken, question.begun or p.TRUE)):
                yield from ["every step {", *counts, "}"]
        yield from question.lines

    def _start(self) -> list[str]:
        starts, begun = self.question.starts, self.question.begun
        if begun:
            return starts.write_choice(self.printer, self._composition.begin, begun)
        return starts.write_draw(self.printer) if starts.free else []

    def _define(self, definitions: Iterable[p.Definition]) -> Iterator[str]:
        fixed = self._model.scope.fixed
        yield ""
        for each in definitions:
            keyword, value = (
                "param" if each.kind == "constant" and each.name.name not in fixed else "let",
                self.printer.wrapped(each.value or p.TRUE),
            )
            yield from commented([f"{keyword} {self.printer.text(each.name)} = {value}"], each)

    def _in_step(self, taken: Taken) -> list[str]:
        return [*self._pay([*self._payments, *self.question.payments], taken, p.TRUE), *self._count(taken, p.TRUE)]

    def _pay(self, payments: Iterable[Payment], taken: Taken, begun: p.Expr) -> Iterator[str]:
        for payment in payments:
            for item in payment.structure.items or [p.Reward(None, p.TRUE, p.whole(0))]:
                condition = p.connect("&", [begun, payment.condition, _is_paid(item, taken)])
                amount = self.printer.text(p.apply("neg", item.amount) if payment.sign < 0 else item.amount)
                line = f"cost {payment.account}: {amount}" if payment.account else f"reward {amount}"
                line += f" when {self.printer.wrapped(condition)}" * (condition != p.TRUE)
                yield from commented([line], item) if payment.account else [line]

    def _count(self, taken: Taken, begun: p.Expr) -> Iterator[str]:
        for counter in self.question.counters:
            terms = []
            for item in counter.structure.items:
                amount = p.apply("*", p.whole(counter.scale), item.amount) if counter.scale > 1 else item.amount
                condition = p.connect("&", [begun, _is_paid(item, taken)])
                terms.append(amount if condition == p.TRUE else p.apply("?", condition, amount, p.whole(0)))
            name, paid = counter.name.text, f"old({self.printer.text(p.Apply('+', tuple(terms or [p.whole(0)])))})"
            added = f"min({name} + {paid}, {self.printer.text(counter.cap)})"
            if any(self._model.scope.value(item.amount) is None for item in counter.structure.items):
                yield "# A negative reward is a fault, since the count stops at its cap."
                added = f"if {paid} < 0 then -1 else {added}"
            yield f"{name} = {added}"


def _is_paid(item: p.Reward, taken: Taken) -> p.Expr:
    return p.connect("&", [p.TRUE if item.action is None else taken(item.action), item.guard])
