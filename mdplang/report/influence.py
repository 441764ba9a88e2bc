"""Which variables feed which over one step: the dynamic Bayes net, read off the program."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import assert_never

from mdplang.language import ir, walk
from mdplang.report.shapes import Diagram, Drawing, Kind, Link, Node, text_size
from mdplang.scene.wording import wording

# Brackets keep these apart from any variable's name.
ACTION, CHANCE = "(action)", "(chance)"
_MOST_VARIABLES = 24
_ROW, _BETWEEN_COLUMNS = 42, 150

Sources = frozenset[str]


@dataclass
class _Flow:
    """What each variable, local and account depends on, at one point in a step."""

    sources: dict[str, Sources]
    locals: dict[int, Sources] = field(default_factory=dict)

    def copy(self) -> _Flow:
        return _Flow(dict(self.sources), dict(self.locals))

    def read(self, expr: ir.Expr) -> Sources:
        found: set[str] = set()
        for node in (expr, *walk(expr)):
            match node:
                case ir.Read():
                    found |= {node.variable.name} if node.old else self.sources[node.variable.name]
                case ir.Local():
                    found |= self.locals.get(node.number, set())
                case ir.Doing():
                    found.add(ACTION)
                case ir.Sample() | ir.Draw():
                    found.add(CHANCE)
        return frozenset(found)

    def run(self, block: ir.Block, deciding: Sources = frozenset()) -> None:
        for statement in block:
            match statement:
                case ir.Assign(variable, index, value):
                    rest = self.sources[variable.name] | self.read(index) if index else frozenset()
                    self.sources[variable.name] = deciding | rest | self.read(value)
                case ir.Let(local, value):
                    self.locals[local.number] = self.read(value)
                case ir.Pay(amount, account):
                    self.sources[_account(account)] |= deciding | self.read(amount)
                case ir.If(condition, then, otherwise):
                    other, inner = self.copy(), deciding | self.read(condition)
                    self.run(then, inner)
                    other.run(otherwise, inner)
                    self.join(other)
                case ir.Verify() | ir.Settle() | ir.Sort():
                    pass
                case _:
                    assert_never(statement)

    def join(self, other: _Flow) -> None:
        self.sources = {name: sources | other.sources[name] for name, sources in self.sources.items()}


def influences(program: ir.Program) -> dict[str, Sources]:
    """For each variable after a step, and each account: the variables before it, ACTION and CHANCE that it reads."""
    accounts: dict[str, Sources] = {_account(account): frozenset() for account in (None, *program.accounts)}
    before = _Flow({variable.name: frozenset([variable.name]) for variable in program.variables} | accounts)
    before.run(program.before)
    flows = [before.copy() for _ in program.rules]
    for flow, rule in zip(flows, program.rules, strict=True):
        flow.locals |= {argument.number: frozenset([ACTION]) for argument in rule.arguments}
        flow.run(rule.body, frozenset([ACTION] if len(program.rules) > 1 else []))
    for flow in flows[1:]:
        flows[0].join(flow)
    flows[0].run(program.after)
    return flows[0].sources


def influence_diagram(program: ir.Program) -> Drawing | None:
    heading = "Which variables feed which"
    if len(program.variables) > _MOST_VARIABLES:
        reason = f"The dynamic Bayes net is left out, since the spec has more than {_MOST_VARIABLES} variables."
        return Drawing(heading, None, [reason])
    caption = ["The dynamic Bayes net, read off the spec.", "A dashed ring also depends on chance."]
    return Drawing(heading, _bayes_net(program), caption) if program.variables else None


def _bayes_net(program: ir.Program) -> Diagram:
    targets = {name: sources for name, sources in influences(program).items() if sources or name[0] != "("}
    names = {variable.name: wording(variable).label for variable in program.variables}

    def label(name: str) -> str:
        return names.get(name, name.strip("()"))

    size = max((text_size(label(name), 14) for name in [*targets, "next step"]), key=abs)
    column = 2 * size.real + _BETWEEN_COLUMNS
    diagram = Diagram([Node(-34j + x, text, "heading", size) for x, text in ((0, "this step"), (column, "next step"))])
    left = {
        name: Node(row * _ROW * 1j, label(name), "action" if name == ACTION else "variable", size)
        for row, name in enumerate([*names, ACTION])
    }
    diagram.nodes.extend(left.values())
    for row, (name, sources) in enumerate(targets.items()):
        kind: Kind = "payment" if name not in left else "random" if CHANCE in sources else "variable"
        node = Node(column + row * _ROW * 1j, label(name), kind, size)
        diagram.nodes.append(node)
        feeding = [source for source in left if source in sources]
        for rank, source in enumerate(feeding):
            start = left[source].centre + size.real
            end = node.centre - size.real + (rank - (len(feeding) - 1) / 2) * min(7, 18 / len(feeding)) * 1j
            tooltip, tone = f"{label(source)} feeds {label(name)}", 1 if source == ACTION else None
            diagram.links.append(Link((start, start + 70, end - 70, end), tooltip, tone=tone))
    return diagram


def _account(name: str | None) -> str:
    return "(reward)" if name is None else f"(cost {name})"
