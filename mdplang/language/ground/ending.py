"""What time adds to a step: the clock's tick, and the payments that are made once, `when ended`."""

from __future__ import annotations

from dataclasses import replace

from mdplang.language import ir
from mdplang.language.evaluate import evaluate
from mdplang.language.ground.blocks import BlockGrounder
from mdplang.language.ground.contexts import FINAL_PAYMENT
from mdplang.language.ground.grounder import Grounder
from mdplang.language.ground.progress import at_end
from mdplang.language.ground.terms import FALSE, TRUE, Term, apply, choose, connect, constant, made_of, negate, read
from mdplang.language.ground.timing import CLOCK, clock
from mdplang.language.resolve.symbols import BuiltIn
from mdplang.language.text import syntax as s
from mdplang.language.traversal import rewritten, walk
from mdplang.variables import BOOL, Variable


def is_final(grounder: Grounder, line: s.Pay) -> bool:
    return any(_is_ended(grounder, part) for part in _conjuncts(line.condition))


def final_payments(grounder: Grounder, lines: list[s.Pay]) -> ir.Block:
    """What the last state pays."""
    block = BlockGrounder(grounder, FINAL_PAYMENT, [], certain=False)
    for line in lines:
        with grounder.noting_faults():
            others = [part for part in _conjuncts(line.condition) if not _is_ended(grounder, part)]
            block.pay(line, connect("and", [grounder.condition(each, FINAL_PAYMENT, certain=False) for each in others]))
    if block.out and "horizon" in grounder.settings:  # the last step must know that it is
        clock(grounder, s.Name("ended", extent=lines[0].extent))
    return at_end(grounder, tuple(block.out))


def with_clock(program: ir.Program, time: Variable) -> ir.Program:
    is_over = apply(">=", [read(time), constant(time.high)])
    tick = ir.Assign(time, None, apply("+", [read(time), constant(1)]).expr)
    return replace(
        program, after=(*program.after, tick), terminal=connect("or", [is_over, _term(program.terminal)]).expr
    )


def with_ending(grounder: Grounder, program: ir.Program, final: ir.Block) -> ir.Program:
    """A step that ends the run pays for its last state too, discounted once more."""
    if time := grounder.done(CLOCK):
        program = with_clock(program, time)
    if not final:
        return program

    def discounted(node: ir.Node) -> ir.Node:
        if not isinstance(node, ir.Pay) or program.discount == 1:
            return node
        return replace(node, amount=apply("*", [constant(program.discount), _term(node.amount)]).expr)

    program = replace(
        program, after=(*program.after, ir.Settle(), ir.If(program.terminal, rewritten(final, discounted)))
    )
    return _paying_at_start(grounder, program, final) if _may_start_ended(program) else program


def _may_start_ended(program: ir.Program) -> bool:
    changed = {
        node.variable for node in walk(program.start) if isinstance(node, ir.Assign) and node.value != _initial(node)
    }
    if any(isinstance(node, ir.Read) and node.variable in changed for node in walk(program.terminal)):
        return True
    row = [value for variable in sorted(program.variables, key=lambda each: each.slot) for value in variable.initial]
    return bool(evaluate(program.terminal, program.variables, [row], needed=0)[0])


def _initial(assignment: ir.Assign) -> ir.Const | None:
    return None if assignment.index else ir.Const("int", assignment.variable.initial[0])


def _paying_at_start(grounder: Grounder, program: ir.Program, final: ir.Block) -> ir.Program:
    """A run that has ended from the start takes one step to be paid, which formulas see as its last state repeating."""
    variable = grounder.place(replace(Variable.over(ir.UNPAID, BOOL), role="hidden"))
    unpaid = read(variable)

    def as_ended(node: ir.Node) -> ir.Node:
        if not isinstance(node, ir.Doing):
            return node
        is_ended = ir.NO_ACTION in node.actions
        return connect(
            "or" if is_ended else "and", [unpaid if is_ended else negate(unpaid), _term(node)], node.span
        ).expr

    def unless_unpaid(block: ir.Block, instead: ir.Block = ()) -> ir.Block:
        return (ir.If(unpaid.expr, instead, block),)

    def any_action(policy: ir.NamedPolicy) -> ir.NamedPolicy:
        """Its rule need not make sense in a last state."""
        family, code = (
            choose(unpaid, constant(first), _term(own)).expr
            for first, own in ((0, policy.family), ((program.actions.families[0].codes or (0,))[0], policy.code))
        )
        return replace(policy, family=family, code=code)

    rules = (
        replace(rule, guard=connect("or", [unpaid, _term(rule.guard)]).expr, body=unless_unpaid(rule.body))
        for rule in program.rules
    )
    return replace(
        program,
        variables=(*program.variables, variable),
        start=(*program.start, ir.Settle(), ir.If(program.terminal, (ir.Assign(variable, None, TRUE.expr),))),
        terminal=connect("and", [negate(unpaid), _term(program.terminal)]).expr,
        before=unless_unpaid(program.before),
        rules=tuple(rules),
        after=unless_unpaid(program.after, (*final, ir.Assign(variable, None, FALSE.expr))),
        policies=tuple(map(any_action, program.policies)),
        requirements=rewritten(program.requirements, as_ended),
        measures=rewritten(program.measures, as_ended),
    )


def _term(expr: ir.Expr) -> Term:
    return made_of(expr, [])


def _conjuncts(condition: s.Expr | None) -> list[s.Expr]:
    match condition:
        case s.Group(inner):
            return _conjuncts(inner)
        case s.Chain(operands, (s.Word("and"), *_)):
            return [part for operand in operands for part in _conjuncts(operand)]
    return [condition] if condition else []


def _is_ended(grounder: Grounder, expr: s.Expr) -> bool:
    return isinstance(expr, s.Name) and grounder.resolved.definitions.get(expr) == BuiltIn("ended")
