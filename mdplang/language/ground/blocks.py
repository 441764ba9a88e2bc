"""The statements of a block."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import product
from typing import Self, TypeVar, assert_never, cast

from mdplang.diagnostics import SpecError, fault, warning
from mdplang.language import ir
from mdplang.language.ground.arrays import flat_index, variable_index
from mdplang.language.ground.contexts import START_BLOCK, STEP_BLOCK
from mdplang.language.ground.declarations import declared_variable
from mdplang.language.ground.domains import entries, listed, spread, stored_as
from mdplang.language.ground.formulas import misplaced
from mdplang.language.ground.grounder import BlockBuilder
from mdplang.language.ground.moves import mover_of
from mdplang.language.ground.terms import TRUE, Term, apply, as_float_if_huge, constant, negate, read
from mdplang.language.ground.values import TOP, Formula, Scope, Symbol, Value, map_terms, show_members
from mdplang.language.ground.world import world_of
from mdplang.language.text import syntax as s
from mdplang.language.traversal import walk
from mdplang.variables import BOOL, Variable

Element = tuple[str, int]
Kept = TypeVar("Kept", bound=Value)


@dataclass(frozen=True)
class BlockGrounder(BlockBuilder):
    def block(self, steps: s.Block, scope: Scope = TOP) -> Self:
        scope = replace(scope, in_step=self.context is STEP_BLOCK)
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
                        self.pay(step, scope=scope)
                    case s.Branch():
                        self._branch(step, scope)
                    case s.Loop():
                        self._loop(step, scope)
                    case s.Move():
                        mover_of(world_of(self.grounder, s.Name("move", extent=step.extent))).move(self, step, scope)
                    case _:
                        assert_never(step)
        return self

    def _let(self, step: s.Let, scope: Scope) -> Scope:
        value = self.grounder.value(step.value, scope)
        if isinstance(value, Formula):
            raise misplaced(value, step.value.span)
        return scope.plus(step.name.name, self._kept(value, step))

    def _kept(self, value: Kept, node: s.Node) -> Kept:
        """Its value as of now."""
        return cast("Kept", map_terms(value, lambda term: self.keep(self.finished(term, node))))

    def _branch(self, step: s.Branch, scope: Scope) -> None:
        grounder = self.grounder
        unknown = grounder.new_local(TRUE)  # stands in for a faulty condition, so that the arms are checked too
        condition = grounder.attempt(
            lambda: grounder.condition(step.condition, self.context, scope, self.certain), unknown
        )
        then = self.under(condition).block(step.then, scope)
        self.write_if(condition, then, self.under(negate(condition)).block(step.otherwise, scope), step)

    def pay(self, step: s.Pay, condition: Term | None = None, scope: Scope = TOP) -> None:
        """`condition` stands in for the line's own."""
        if self.context is START_BLOCK:
            raise fault("the `start` block may not pay rewards or costs", step.span, "pay in an action or `every step`")
        grounder = self.grounder
        if condition is None:
            condition = (
                grounder.condition(step.condition, self.context, scope, self.certain) if step.condition else TRUE
            )
        inner = self.under(condition)
        amount = inner.finished(as_float_if_huge(grounder.number(step.amount, scope)), step.amount)
        if inner.live and amount.constant != 0:
            source = grounder.payments.setdefault(step, len(grounder.payments))
            inner.out.append(ir.Pay(amount.expr, step.account.name if step.account else None, source, span=step.span))
        self.write_if(condition, inner, node=step)

    def _loop(self, step: s.Loop, scope: Scope) -> None:
        written: set[Element] = set()
        source = step.clause.source
        for value, kept in entries(self.grounder, self._kept(listed(self.grounder, source, scope), step), source):
            begun = len(self.out)
            self.write_if(kept, self.under(kept).block(step.body, scope.plus(step.clause.counter.name, value)))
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
        grounder, word = self.grounder, step.operator.word
        definition, value = grounder.definition(step.target), grounder.value(step.value, scope)
        if isinstance(definition, s.Var):
            variable = declared_variable(grounder, definition, step.target)
        else:
            world = world_of(grounder, step.target)
            grounder.verify_agent(world.position[0].expr, step.target.span)
            if step.target.name == "here" and word == "=" and not step.indices:
                mover_of(world).put(self, self._cell(value, step), step.span)
                return
            variable = (
                world.axes["xy".index(step.target.name)] if step.target.name != "here" else Variable.over("here", BOOL)
            )
        if word != "=" and variable.kind != "int":
            raise fault(f"`{word}` needs a number, which `{variable.name}` is not", step.operator.span, "use `=`")
        if extra := step.indices[len(variable.shape) :]:
            count = (
                f"has {len(variable.shape)} {'index' if len(variable.shape) == 1 else 'indices'}"
                if variable.shape
                else "is not an array"
            )
            raise fault(f"`{variable.name}` {count}", extra[0].span, "leave out the index")
        given = [
            self.finished(variable_index(grounder, variable, position, grounder.value(index, scope), index.span), index)
            for position, index in enumerate(step.indices)
        ]
        rest = variable.shape[len(given) :]
        if rest:  # every element is read before any is written
            value = self._kept(value, step.value)
        given = [self.keep(index) if rest or index.random else index for index in given]
        values = spread(grounder, rest, variable.domain, variable.name, value, step.value)
        grounder.spend(len(values), step.span)
        for indices, each in zip(product(*(axis.stored for axis in rest)), values, strict=True):
            self._store(variable, flat_index(variable, [*given, *map(constant, indices)]), each, step)

    def _store(self, variable: Variable, index: Term | None, value: Value, step: s.Assign) -> None:
        span, word = step.span, step.operator.word
        if variable.kind == "cell":
            term = self._cell(value, step)
        else:
            term = stored_as(variable.domain, variable.name, value, step.value)
            if word != "=":
                term = apply("+" if word == "+=" else "-", [read(variable, index, span), term], span)
            term = self.finished(term, step.value)
        if isinstance(value, Symbol) and not set(value.members) <= set(variable.members):
            term = self.keep(term)
            message = f"`{variable.name}` is given a value that is not one of {show_members(variable.members)}"
            self.out.append(ir.Verify(apply(">=", [term, constant(0)]).expr, message, "test it first", span=span))
        self.out.append(ir.Assign(variable, index and index.expr, term.expr, span=span))

    def _cell(self, value: Value, step: s.Assign) -> Term:
        """The number of an open cell."""
        world = world_of(self.grounder, step.target)
        cell = world.as_cell(value, step.value)
        number = self.finished(cell.number, step.value)
        if cell.is_open:
            return number
        if number.constant is not None and self.certain:
            world.verify_open(int(number.constant), step.value)
        number, hint = (
            self.keep(number),
            "test it with `wall(...)` first, or use `moved` or `ahead`, which stop at walls",
        )
        message = f"`{step.target.name}` is given a cell that is a wall or off the map"
        self.out.append(ir.Verify(world.is_open(number).expr, message, hint, span=step.span))
        return number


def _element(node: ir.Read | ir.Assign) -> Element | None:
    return (node.variable.name, int(node.index.value)) if isinstance(node.index, ir.Const) else None
