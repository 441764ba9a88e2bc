"""What a spec's questions and policies can see of a state and of a choice."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property

from mdplang import work
from mdplang.diagnostics import LimitError
from mdplang.diagrams import Diagram, Semiring
from mdplang.dynamics import reads_action
from mdplang.language import ir, walk
from mdplang.symbolic.execution import Fault
from mdplang.symbolic.model import Rule, SymbolicModel
from mdplang.symbolic.sets import StateSpace

_COUNTING = 3_000_000_000  # work


class Observation:
    """Each diagram has elements of the field as its leaves, so equal numbers have equal leaves."""

    def __init__(self, model: SymbolicModel) -> None:
        program, self.model = model.program, model
        self._faults: list[tuple[ir.Expr, list[Fault], Rule | None]] = []
        formulas = tuple(each.subject for each in program.questions if not isinstance(each.subject, ir.Total))
        atoms = (node.condition for node in walk(formulas) if isinstance(node, ir.Atom))
        exprs = list(dict.fromkeys([*atoms, *program.averaged.values()]))
        # A running policy works these out from the state that stands for its own.
        hidden = [ir.Read("int", each) for each in program.variables if each.role == "hidden"]
        self.by_state = [self._value(each, None) for each in (*exprs, *hidden)]
        self.by_choice = [
            [
                *(rule.paid(account, Semiring.FIELD) for account in (None, *program.accounts)),
                *(self._value(each, rule) for each in exprs if reads_action(each)),
                *(self.chosen(line, rule) for line in program.policies),
            ]
            for rule in model.rules
        ]

    @cached_property
    def space(self) -> StateSpace:
        return self.space_with([])

    @cached_property
    def state_count(self) -> int | None:
        """Over all slots. None if that would take long, as it may for slots that cannot matter."""
        with suppress(LimitError, work.OverBudgetError), work.metered(work.Meter(_COUNTING)):
            return self.space.size_of(self.space.whole, self.model.encoding.slots)
        return None

    @property
    def faults(self) -> list[Diagram]:
        """The states in which something has no value."""
        where = self.model.where
        return [where(faults).exists(rule.levels if rule else ()) for _, faults, rule in self._faults]

    def space_with(self, more: list[Diagram]) -> StateSpace:
        """Raises any fault that a run can meet."""
        by_choice = (each for own in self.by_choice for each in own)
        space = StateSpace(self.model, [*self.by_state, *by_choice, *self.faults, *more])
        for expr, faults, rule in self._faults:
            space.verify(expr, faults, rule)
        return space

    def chosen(self, line: ir.NamedPolicy, rule: Rule) -> Diagram:
        """The states and actions in which the line picks that action."""
        model, actions = self.model, self.model.program.actions
        places = [
            (which, position if family.codes is None else family.codes[position])
            for which, family in enumerate(actions.families)
            if actions.firsts[which] in rule.numbers
            for position in range(family.size)
        ]
        agreeing = model.manager.one
        for expr, own in zip((line.family, line.code), zip(*places, strict=True), strict=True):
            term, faults = model.value(expr)
            agreeing &= model.terms.apply("==", term, rule.by_action(own))[0].diagram.without(model.where(faults))
        return agreeing

    def _value(self, expr: ir.Expr, rule: Rule | None) -> Diagram:
        term, faults = self.model.value(expr, rule)
        self._faults += [(expr, faults, rule)] * bool(faults)
        return self.model.terms.weights(term, Semiring.FIELD).without(self.model.where(faults))
