"""`mdplang test`: checks `expect` lines, and reports as pytest does."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter

from mdplang.cli import options
from mdplang.cli.output import Exit, Style, print_json, printable, say, styled, warn, worst
from mdplang.diagnostics import SpecError, fault
from mdplang.storage import verify_replaceable
from mdplang.testing import Check, Outcome, Tested, check_spec, failure, write_junit
from mdplang.workers import in_order
from mdplang.workspace.finding import SUFFIX, find_bases, find_specs

_LOOKS: dict[Outcome, tuple[str, Style, Exit]] = {
    "failed": ("F", "red", Exit.NO),
    "error": ("E", "red", Exit.ERROR),
    "undecided": ("?", "yellow", Exit.LIMIT),
    "passed": (".", "green", Exit.OK),
    "skipped": ("s", "faint", Exit.OK),
}


def declare_test(parser: ArgumentParser) -> None:
    options.add(parser, "paths", *options.MODEL, *options.SOLVING, "-j --jobs")
    parser.add_argument("--junit", type=Path, metavar="FILE", help="also write the results as JUnit XML")
    parser.add_argument("-v", "--verbose", action="store_true", help="list every `expect` line")


def run_test(arguments: Namespace) -> Exit:
    began = perf_counter()
    if arguments.junit and arguments.junit.suffix.lower() == SUFFIX:
        hint = f"name the report first, as in `mdplang test --junit results.xml {arguments.junit}`"
        raise fault(f"`--junit` takes the file to write, and {arguments.junit} is a spec", hint=hint)
    if arguments.junit:
        verify_replaceable(arguments.junit)
    results = []
    for tested in _run(arguments):
        results.append(tested)
        if arguments.json:
            print_json(_to_json(tested))
        else:
            say(_progress(tested, arguments.verbose))
    warn(dict.fromkeys(warning for tested in results for warning in tested.warnings))
    counts = Counter(check.outcome for tested in results for check in tested.checks)
    if not arguments.json:
        for tested in results:
            _show_failures(tested)
        parts = (styled(f"{counts[name]:,} {name}", style) for name, (_, style, _) in _LOOKS.items() if counts[name])
        say(f"\n{', '.join(parts)} in {perf_counter() - began:.1f} s")
    if arguments.junit:
        write_junit(results, arguments.junit)
    return worst(_LOOKS[outcome][2] for outcome in counts)


def _run(arguments: Namespace) -> Iterator[Tested]:
    specs = find_specs(arguments.paths)
    bases = find_bases(specs)
    settings = options.settings_of(arguments)
    tasks = [(spec, settings) for spec in specs if spec not in bases]
    with in_order(check_spec, tasks, settings.limits, arguments.jobs) as outcomes:
        for spec in specs:
            if spec in bases:
                yield Tested(spec, (Check("only a base for other specs", "skipped"),))
            elif isinstance(outcome := next(outcomes), SpecError):
                yield Tested(spec, (failure("can be compiled", outcome),))
            else:
                yield outcome


def _progress(tested: Tested, verbose: bool) -> str:
    spec = printable(str(tested.spec))
    if verbose:
        return "\n".join(
            f"{spec}: {printable(check.name)}  {styled(check.outcome, _LOOKS[check.outcome][1])}"
            for check in tested.checks
        )
    return f"{spec} {''.join(styled(*_LOOKS[check.outcome][:2]) for check in tested.checks)}"


def _show_failures(tested: Tested) -> None:
    shown = set()  # a fault in the model fails each of its lines alike
    for check in tested.checks:
        if check.diagnostics:
            label = styled(check.outcome.upper(), _LOOKS[check.outcome][1])
            say(f"\n{label} {printable(f'{tested.spec}: {check.name}')}")
            if check.diagnostics not in shown:
                shown.add(check.diagnostics)
                say("\n\n".join(map(str, check.diagnostics)))


def _to_json(tested: Tested) -> dict[str, object]:
    checks = [
        {"name": check.name, "outcome": check.outcome, "errors": [found.to_json() for found in check.diagnostics]}
        for check in tested.checks
    ]
    return {"spec": str(tested.spec), "checks": checks}
