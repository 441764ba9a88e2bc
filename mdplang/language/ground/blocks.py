"""The statements of a block."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self, assert_never

from mdplang.diagnostics import SpecError, fault, warning
from mdplang.language import ir
from mdplang.language.ground.arrays import checked_index
from mdplang.language.ground.contexts import START_BLOCK, STEP_BLOCK
from mdplang.language.ground.declarations import declared_variable, for_each_slot, storable
from mdplang.language.ground.formulas import misplaced
from mdplang.language.ground.grounder import BlockBuilder
from mdplang.language.ground.moves import mover_of
from mdplang.language.ground.names import unknown_name, verify_names
from mdplang.language.ground.terms import TRUE, Term, apply, as_float_if_huge, constant, negate, read
from mdplang.language.ground.values import TOP, Formula, Scope, Symbol, map_terms, show_members
from mdplang.language.ground.world import world_of
from mdplang.language.numbers import show
from mdplang.language.text import syntax as s
from mdplang.language.traversal import walk
from mdplang.variables import Variable

Element = tuple[str, int]

_UNASSIGNABLE: dict[type, str] = {s.Param: "a param", s.Let: "a `let`", s.Function: "a `let`", s.Place: "a place"}


@dataclass(frozen=True)
class BlockGrounder(BlockBuilder):
    def block(self, steps: s.Block, scope: Scope = TOP) -> Self:
        for step in steps:
            self.grounder.spend(1, step.span)
            with self.grounder.noting_faults():
                match step:
                    case s.Let():
                        try:
                            scope = self._let(step, scope)
                        except SpecError as error:
                            scope = scope.plus(step.name.name, error)
                            raise
                    case s.Assign():
                        self._assign(step, scope)
                    case s.Pay():
                        self.pay(step, scope)
                    case s.Branch():
                        self._branch(step, scope)
                    case s.Loop():
                        self._loop(step, scope)
                    case s.Move():
                        mover_of(world_of(self.grounder, s.Name("move", extent=step.extent))).move(self, step)
                    case _:
                        assert_never(step)
        return self

    def _let(self, step: s.Let, scope: Scope) -> Scope:
        value = self.grounder.value(step.value, scope)
        if isinstance(value, Formula):
            raise misplaced(value, step.value.span)
        return scope.plus(step.name.name, map_terms(value, lambda term: self.keep(self.finished(term, step))))

    def _branch(self, step: s.Branch, scope: Scope) -> None:
        grounder = self.grounder
        unknown = grounder.new_local(TRUE)  # stands in for a faulty condition, so that the arms are checked too
        condition = grounder.attempt(
            lambda: grounder.condition(step.condition, self.context, scope, self.certain), unknown
        )
        then = self.under(condition).block(step.then, scope)
        self.write_if(condition, then, self.under(negate(condition)).block(step.otherwise, scope), step)

    def pay(self, step: s.Pay, scope: Scope = TOP) -> None:
        if self.context is START_BLOCK:
            raise fault("the `start` block may not pay rewards or costs", step.span, "pay in an action or `every step`")
        grounder = self.grounder
        condition = grounder.condition(step.condition, self.context, scope, self.certain) if step.condition else TRUE
        inner = self.under(condition)
        amount = inner.finished(as_float_if_huge(grounder.number(step.amount, scope)), step.amount)
        if step.account and inner.live and (amount.constant or 0) < 0:
            message = f"the cost `{step.account.name}` is {show(amount.constant or 0)}, but a cost may not be negative"
            raise fault(message, step.amount.span, "write what is spent as a positive amount")
        if inner.live and amount.constant != 0:
            source = grounder.payments.setdefault(step, len(grounder.payments))
            inner.out.append(ir.Pay(amount.expr, step.account.name if step.account else None, source, span=step.span))
        self.write_if(condition, inner, node=step)

    def _loop(self, step: s.Loop, scope: Scope) -> None:
        passes = self.grounder.passes(step.range, scope)
        if not passes:
            verify_names(self.grounder, step, set(scope.locals))
        written: set[Element] = set()
        for each in passes:
            begun = len(self.out)
            self.block(step.body, scope.plus(step.counter.name, constant(each, step.counter.span)))
            nodes = list(walk(self.out[begun:]))
            writes = {_element(node) for node in nodes if isinstance(node, ir.Assign)}
            # An element that this pass writes too is a running total, which is meant.
            stale = (node for node in nodes if isinstance(node, ir.Read) and not node.old)
            if found := next(
                (node for node in stale if _element(node) in written and _element(node) not in writes), None
            ):
                name = found.variable.name
                message = f"this `for` loop reads an element of `{name}` that an earlier pass wrote"
                hint = f"to read it as it was before the step, write `old({name}[...])`"
                if self.context is STEP_BLOCK:
                    self.grounder.warnings[warning(message, found.span or step.span, hint)] = None
            written |= {element for element in writes if element}

    def _assign(self, step: s.Assign, scope: Scope) -> None:
        grounder, span = self.grounder, step.span
        variable = self._target(step.target, scope)
        value, word = grounder.value(step.value, scope), step.operator.word
        if word != "=" and variable.kind != "int":
            raise fault(f"`{word}` needs a number, which `{variable.name}` is not", step.operator.span, "use `=`")
        if variable.first_index is None and step.index:
            raise fault(f"`{variable.name}` is not an array", step.index.span, "leave out the index")
        indices: list[Term | None] = [None]
        if step.index:
            index = grounder.number(step.index, scope)
            index = checked_index(
                index, variable.name, variable.first_index or 0, len(variable.initial), step.index.span
            )
            index = self.finished(index, step.index)
            indices, terms = [self.keep(index) if index.random else index], [storable(variable, value, step.value)]
        elif variable.first_index is None:
            terms = [storable(variable, value, step.value)]
        else:
            indices = [constant(variable.first_index + offset) for offset in range(len(variable.initial))]
            value = map_terms(value, lambda term: self.keep(self.finished(term, step.value)))
            terms = for_each_slot(variable, len(indices), value, step.value)
        for position, term in zip(indices, terms, strict=True):
            if word != "=":
                term = apply("+" if word == "+=" else "-", [read(variable, position, span), term], span)
            term = self.finished(term, step.value)
            if variable.kind == "enum" and not (
                isinstance(value, Symbol) and set(value.members) <= set(variable.members)
            ):
                term = self.keep(term)
                message = f"`{variable.name}` is given a value that is not one of {show_members(variable.members)}"
                self.out.append(ir.Verify(apply(">=", [term, constant(0)]).expr, message, "test it first", span=span))
            self.out.append(ir.Assign(variable, position and position.expr, term.expr, span=span))

    def _target(self, name: s.Name, scope: Scope) -> Variable:
        grounder, word = self.grounder, name.name
        definition = grounder.names.get(word)
        if word in scope.locals:
            hint = "an argument, a counter or a `let` keeps its value; name the new one with another `let`"
            raise fault(f"`{word}` is not a variable, so it cannot be assigned", name.span, hint)
        if isinstance(definition, s.Var):
            return declared_variable(grounder, definition, name)
        if word in ("x", "y") and "grid" in grounder.settings:
            return world_of(grounder, name).axes["xy".index(word)]
        if definition is None and word not in ("width", "height"):
            raise unknown_name(grounder, name, [])
        what = _UNASSIGNABLE.get(type(definition), "a constant")
        raise fault(f"`{word}` is {what}, so it cannot be assigned", name.span, "only what `var` declares can change")


def _element(node: ir.Read | ir.Assign) -> Element | None:
    return (node.variable.name, int(node.index.value)) if isinstance(node.index, ir.Const) else None
