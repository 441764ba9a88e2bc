"""`mdplang simulate`: seeded runs of the solved policy, a saved one or a named one."""

from __future__ import annotations

import math
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from mdplang import digits
from mdplang.cli import options
from mdplang.cli.output import Exit, counted, exit_code, print_result, say, table, tell
from mdplang.diagnostics import LimitError
from mdplang.report.verdict import achieved
from mdplang.results import Result
from mdplang.scene.wording import describe

if TYPE_CHECKING:
    from mdplang.answer import Figure, Score
    from mdplang.api import Model, Solution
    from mdplang.policy.files import SolvedPolicy
    from mdplang.simulation.statistics import Mean, Statistics, Trace


def declare_simulate(parser: ArgumentParser) -> None:
    options.add(parser, "spec", *options.MODEL, *options.SOLVING)
    parser.add_argument(
        "--policy",
        metavar="FILE|NAME",
        help="a policy.npz, one that the spec names, or `random` (default: solve the spec)",
    )
    help = "how many runs; one is shown step by step, and more as statistics (default: 1)"
    parser.add_argument("--episodes", type=options.whole_number(), default=1, metavar="N", help=help)
    parser.add_argument("--seed", type=options.whole_number(0), default=0, metavar="N", help="(default: 0)")
    help = "cut each run after this many steps (default: once more steps seem to add nothing, or 100,000)"
    help += "; an average is over the second half"
    parser.add_argument("--steps", type=options.whole_number(), metavar="N", help=help)
    parser.add_argument("--gif", type=Path, metavar="FILE", help="animate one run")


def run_simulate(arguments: Namespace) -> Exit:
    options.verify_output(arguments.gif, "an animation", ".gif")
    model = options.load_model(arguments)
    exact: Solution | Score | None
    if arguments.policy:
        policy = options.policy_of(model, arguments.policy)
        exact, status = _evaluate(model, policy, arguments.tolerance, arguments.engine), None
    else:
        exact = options.solve_model(model, arguments)
        status = exact.status
        if exact.policy is None:
            tell(f"{arguments.spec} is {status}, so there is no policy to run")
            tell(f"hint: `mdplang compile {arguments.spec}` says why")
            if arguments.json:
                print_result(arguments, {"status": status, "episodes": 0})
            return exit_code(status)
        policy = exact.policy

    several = arguments.episodes > 1
    trace = model.trace(policy, arguments.seed, arguments.steps) if arguments.gif or not several else None
    if trace and arguments.gif:
        _animate(model, trace, arguments.gif)
    result: Result = {"status": status, "episodes": arguments.episodes, "seed": arguments.seed}
    if trace and not several:
        result["run"], lines = _trace_json(trace), _trace_lines(trace, exact, model.program.is_average)
    else:
        statistics = model.simulate(policy, arguments.episodes, arguments.seed, arguments.steps)
        result, lines = result | _statistics_json(statistics, exact), _statistics_lines(statistics, exact)
    if arguments.json:
        print_result(arguments, result)
    else:
        say("\n".join(lines) + (f"\nwrote {arguments.gif}" if arguments.gif else ""))
    return exit_code(status) if status else Exit.OK


def _evaluate(model: Model, policy: SolvedPolicy | str, tolerance: float, engine: str) -> Score | None:
    """A model that is too large to solve can still be sampled."""
    from mdplang.policy.lifted import LiftedPolicy
    from mdplang.simulation.branching import seems_too_wide

    reason = "one step seems to have too many outcomes to list"
    try:
        if engine == "symbolic" or isinstance(policy, LiftedPolicy) or not seems_too_wide(model.program):
            return model.evaluate(policy, tolerance, engine=engine)
    except LimitError as error:
        reason = error.diagnostics[0].message
    tell(f"there are no exact figures to compare with: {reason}")
    return None


def _animate(model: Model, trace: Trace, path: Path) -> None:
    from mdplang.interop.picture import write_gif

    rows = [tuple(row) for row in trace.states.rows.tolist()]
    ending = "the end" if trace.ended else "cut short"
    captions = [f"step {step}: {action}" for step, action in enumerate((*trace.actions, ending))]
    write_gif(path, model.program, rows, captions)


def _trace_json(trace: Trace) -> Result:
    steps = [
        {"state": state, "action": action, "reward": reward}
        for state, action, reward in zip(trace.states, (*trace.actions, None), (*trace.rewards, None), strict=True)
    ]
    formulas = {name: {"holds": holds, "decided_at": step} for name, (holds, step) in trace.verdicts.items()}
    result = {"steps": steps, "value": trace.value, "costs": trace.costs, "ended": trace.ended, "formulas": formulas}
    return result if trace.warm_up is None else result | {"averages": trace.averages, "warm_up": trace.warm_up}


def _trace_lines(trace: Trace, exact: Solution | Score | None, is_average: bool) -> Iterator[str]:
    rows = [["step", "state", "action", "reward", ""]]
    for step, action in enumerate((*trace.actions, "")):
        decided = [
            f"{name} {'holds' if holds else 'fails'}" for name, (holds, at) in trace.verdicts.items() if at == step
        ]
        reward = digits.number(trace.rewards[step], 7) if action else ""
        rows.append(
            [
                str(step),
                describe(trace.states.variables, trace.states.rows[step].tolist()),
                action,
                reward,
                ", ".join(decided),
            ]
        )
    yield table(rows)
    facts = [f"value {digits.number(trace.value)}{' a step' * is_average} (expected: {_expected(exact)})"]
    facts += [f"{account} {digits.number(total)}" for account, total in trace.costs.items()]
    facts += [f"average({account}) {digits.number(mean)}" for account, mean in trace.averages.items()]
    facts += [f"{name} undecided" for name, (holds, _) in trace.verdicts.items() if holds is None]
    yield f"\n{'ended' if trace.ended else 'cut short'} after {counted(len(trace.rewards), 'step')}: {', '.join(facts)}"
    yield from _about_averages(trace.warm_up, int(trace.ended), int(not trace.ended), exact)


def _about_averages(warm_up: int | None, ended: int, cut: int, exact: Solution | Score | None) -> Iterator[str]:
    if warm_up is None:
        return
    if cut:
        yield f"averages leave out the first {counted(warm_up, 'step')}, but a slower start still shows in them"
    if cut and (alternation := getattr(exact, "alternation", None)):
        yield f"the policy alternates in rounds of about {alternation:,.0f} steps, which shorter runs cannot show"
    if ended:
        yield "a run that ends repeats its last state for nothing, and that alone gives its averages"


def _expected(exact: Solution | Score | None) -> str:
    return digits.value(exact.value, getattr(exact, "policy_bounds", exact.bounds)) if exact else digits.MISSING


def _figures(
    statistics: Statistics, exact: Solution | Score | None, group: str
) -> Iterator[tuple[str, Mean, Figure | None]]:
    for name, sampled in getattr(statistics, group).items():
        yield name, sampled, getattr(exact, group)[name] if exact else None


def _statistics_json(statistics: Statistics, exact: Solution | Score | None) -> Result:
    result = asdict(statistics)
    result["value"]["exact"] = exact.value if exact else None
    for group in ("requirements", "measures"):
        for name, _, figure in _figures(statistics, exact, group):
            result[group][name]["exact"] = figure.estimate if figure else None
    return result


def _statistics_lines(statistics: Statistics, exact: Solution | Score | None) -> Iterator[str]:
    from mdplang.simulation.statistics import CONFIDENCE

    figures = [("value", statistics.value, _expected(exact))]
    for group in ("requirements", "measures"):
        figures += [
            (name, sampled, achieved(figure) if figure else digits.MISSING)
            for name, sampled, figure in _figures(statistics, exact, group)
        ]
    for name, sides in statistics.sides.items():
        known = {side.text: achieved(side) for side in exact.requirements[name].sides} if exact else {}
        figures += [(f"{name}: {text}", each, known.get(text, digits.MISSING)) for text, each in sides.items()]
    figures.append(("steps", statistics.steps, ""))
    rows = [["", "sampled", f"{CONFIDENCE:.0%} interval", "exact"]]
    for name, sampled, figure in figures:
        interval = " to ".join(digits.number(end, 5) for end in sampled.interval or ())
        is_unknown = statistics.inconclusive.get(name) and math.isnan(sampled.mean)
        rows.append([name, "unknown" if is_unknown else digits.number(sampled.mean, 5), interval, figure])
    yield counted(statistics.episodes, "run")
    yield table(rows)
    if statistics.cut_short:
        still_open = [f"`{name}` open in {count:,}" for name, count in statistics.undecided.items() if count]
        leaving = f", leaving {' and '.join(still_open)}" if still_open else ""
        yield f"{statistics.cut_short:,} had not ended when they were cut{leaving} (see --steps)"
    for name in (name for name, count in statistics.inconclusive.items() if count):
        yield f"a run that is cut cannot tell whether `{name}` holds, which depends on what it does for ever"
    cut = statistics.cut_short
    yield from _about_averages(statistics.warm_up, statistics.episodes - cut, cut, exact)
