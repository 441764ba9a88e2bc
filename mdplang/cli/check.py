"""`mdplang check`: the faults and the size of a spec, without solving it."""

import math
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from mdplang.actions import ACTIONS
from mdplang.cli import options
from mdplang.cli.output import Exit, counted, exit_code, print_json, printable, say, styled, tell, warn, worst
from mdplang.diagnostics import Diagnostic, warning
from mdplang.language import ir
from mdplang.language.traversal import estimate_size, walk
from mdplang.limits import Limit
from mdplang.results import as_spec_error, failure_json, status_of
from mdplang.storage import RESULT_FORMAT_VERSION
from mdplang.variables import WHOLE
from mdplang.workspace.finding import find_bases, find_specs

if TYPE_CHECKING:
    from mdplang.dynamics import Built

LARGEST_SPELT_OUT = 10**15

# Paths of the step that are run: for every spec, and for one whose ranges would let it pass a limit.
_FIRST_PATHS = 300
_MORE_PATHS = 20_000


def declare_check(parser: ArgumentParser) -> None:
    options.add(parser, "paths", "--set", "--json")


def run_check(arguments: Namespace) -> Exit:
    specs = find_specs(arguments.paths)
    bases = cache(lambda: find_bases(specs))
    codes = []
    for spec in specs:
        try:
            _check(spec, arguments)
        except BrokenPipeError:
            raise
        except Exception as exception:
            error = as_spec_error(exception)
            if spec in bases():
                tell(f"{spec} is only a base for other specs")
                continue
            codes.append(exit_code(status_of(error)))
            tell(f"{error}\n")
            if arguments.json:
                print_json(failure_json(str(spec), error))
    return worst(codes)


def _check(spec: Path, arguments: Namespace) -> None:
    from mdplang.language import read_program

    program = read_program(spec, arguments.params)
    size, warnings = estimate_size(program), (*program.warnings, *_look_ahead(program))
    warn(warnings)
    if arguments.json:
        print_json(
            {
                "format_version": RESULT_FORMAT_VERSION,
                "spec": str(spec),
                "status": "ok",
                "states_at_most": size if size < LARGEST_SPELT_OUT else None,
                "actions": len(program.actions),
                "warnings": [found.to_json() for found in warnings],
                "errors": [],
            }
        )
        return
    states = counted(size, "state") if size < LARGEST_SPELT_OUT else f"{_roughly(size)} states"
    is_unbounded = size >= WHOLE.size and program.has_unbounded_int
    facts = [
        styled("ok", "green"),
        "no declared bound on its states" if is_unbounded else f"at most {states}",
        counted(len(program.actions), "action"),
    ]
    facts += [counted(len(program.requirements), "requirement")] if program.requirements else []
    say(f"{styled(printable(str(spec)), 'bold')}: {', '.join(facts)}")


def _look_ahead(program: ir.Program) -> list[Diagnostic]:
    """Raises the faults that `compile` would meet at once, and warns of the limits that it is likely to pass."""
    from mdplang.dynamics.preview import preview
    from mdplang.language.evaluate import evaluate
    from mdplang.language.progression.monitor import MONITOR_STATES
    from mdplang.logic import Monitor
    from mdplang.problem.definition import counts_endless_runs
    from mdplang.simulation.branching import seems_too_wide

    first, warnings = preview(program, _FIRST_PATHS), []
    endless = program.horizon is None and (program.discount < 1 or counts_endless_runs(program))
    for expr in program.averaged.values():
        evaluate(expr, program.variables, first.rows)
    for question in program.questions:
        if not isinstance(question.subject, ir.Total):
            monitor = Monitor(question.subject, question.name, endless=endless and question in program.requirements)
            for atom in monitor.atoms:
                evaluate(atom.condition, program.variables, first.rows)
            if (states := _monitor_states(question.subject, program.horizon)) > MONITOR_STATES.value:
                subject, advice = f"the monitor of `{question.name}`", "start nested windows at 0, or shorten them"
                warnings.append(replace(_likely(MONITOR_STATES, states, subject, advice), span=question.span))
    if program.discount == 1 and program.horizon is None:
        _verify_can_end(program, first.built)
    if not program.actions.is_listed:
        message = f"the spec has more than {ACTIONS.value:,} actions, which is too many for `compile` to list"
        warnings.append(warning(message, hint="`simulate --policy` and Gymnasium need no list"))
    elif not first.built and seems_too_wide(program):
        message = "one step seems to have too many outcomes for `compile` to list"
        warnings.append(warning(message, hint="`simulate --policy` and Gymnasium need no list"))
    elif _limit_passed(program, estimate_size(program), first.transitions_per_state):
        more = first if first.built else preview(program, _MORE_PATHS)
        if passed := _limit_passed(program, more.likely_states(), more.transitions_per_state):
            limit, _, subject, advice = passed
            if more.built and _counted_steps(program):
                raise limit.error(subject, advice=advice)
            found = _likely(*passed)
            is_listed = subject != "the model" or limit.value < limit.default
            hint = f"`compile` then tries symmetry and decision diagrams; if they do not help, {found.hint}"
            warnings.append(found if is_listed else replace(found, hint=hint))
    return warnings


def _counted_steps(program: ir.Program) -> int | None:
    """That planning goes through one by one. With a clock, the states already count them."""
    return None if program.has_clock else program.horizon


def _likely(limit: Limit, amount: int, subject: str, advice: str) -> Diagnostic:
    message = f"{subject} is likely to have about {_roughly(amount)} {limit.unit}, and the limit is {limit.value:,}"
    return warning(message, hint=limit.error(subject, advice=advice).diagnostics[0].hint)


def _limit_passed(program: ir.Program, states: int, transitions_per_state: float) -> tuple[Limit, int, str, str] | None:
    """The first that a model of this size passes: with the amount, what has it, and advice."""
    from mdplang.dynamics.explorer import SMALLER, STATE_VALUES, STATES, TRANSITIONS

    transitions = states * round(1000 * transitions_per_state) // 1000
    slots = sum(len(variable.slots) for variable in program.variables)
    sizes = [(STATES, states), (TRANSITIONS, transitions), (STATE_VALUES, states * slots)]
    amounts = [(limit, amount, "the model", SMALLER) for limit, amount in sizes]
    deadlines = [node.high or 0 for node in walk(program.requirements) if isinstance(node, ir.Temporal)]
    if steps := _counted_steps(program) or max(deadlines, default=0):
        from mdplang.checker.induction import TIMED_WORK

        amounts.append((TIMED_WORK, steps * transitions, "planning over time", "shorten the horizon or the deadlines"))
    return next((each for each in amounts if each[1] > each[0].value), None)


def _monitor_states(formula: ir.Formula, horizon: int | None, open_for: float = 0) -> int:
    """A window that may open at many steps needs a bit for each step of its delay, and a counter for the rest."""
    if isinstance(formula, ir.Atom):
        return 1
    own = 1
    if isinstance(formula, ir.Temporal) and formula.operator != "X":
        steps = min(math.inf if formula.high is None else formula.high, horizon or math.inf)
        if open_for and formula.high is not None:
            own = 2 ** int(min(formula.low, open_for, steps, 600)) + int(steps)
        open_for += max(0, steps - formula.low)
    return max(own, *(_monitor_states(operand, horizon, open_for) for operand in formula.operands))


def _verify_can_end(program: ir.Program, built: "Built | None") -> None:
    """`built` is the whole model, if it is small."""
    from mdplang.mdp.graph import almost_surely_reach

    start = None
    if built and built.mdp.terminal.any():
        endless = (built.mdp.start > 0) & ~almost_surely_reach(built.mdp, built.mdp.terminal)[0]
        if not endless.any():
            return
        start = built.states.show(int(endless.argmax()))
    elif not built and program.terminal != ir.Const("bool", False):
        return
    from mdplang.problem.definition import counts_endless_runs, never_ends

    if not counts_endless_runs(program) and not program.is_reachability:
        raise never_ends(program, start)


def _roughly(number: int) -> str:
    if number >= LARGEST_SPELT_OUT:
        return f"1e{math.ceil(math.log10(number))}"
    return f"{round(number, 2 - len(str(number))):,}"
