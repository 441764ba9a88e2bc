"""Arguments that several commands share."""

from __future__ import annotations

import math
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mdplang.cli.output import tell, warn
from mdplang.diagnostics import did_you_mean, fault

if TYPE_CHECKING:
    from mdplang.api import Model, Solution
    from mdplang.policy.files import SolvedPolicy
    from mdplang.workspace.outputs import FileSet, Outputs
    from mdplang.workspace.settings import Settings


def whole_number(least: int = 1) -> Callable[[str], int]:
    def read(text: str) -> int:
        number = _number(text)
        if not (number.is_integer() and number >= least):
            raise ArgumentTypeError(f"`{text}` is not a whole number of at least {least}")
        return int(text) if text.isdecimal() else int(number)

    return read


def positive_number(text: str) -> float:
    if not 0 < _number(text) < math.inf:
        raise ArgumentTypeError(f"`{text}` is not a number above 0")
    return float(text)


def ratio(text: str) -> Fraction:
    try:
        return Fraction(text if "/" in text else repr(float(text)))
    except (ValueError, ZeroDivisionError):
        raise ArgumentTypeError(f"`{text}` is not a number") from None


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def split_assignment(text: str, option: str, example: str) -> tuple[str, str]:
    name, _, value = (part.strip() for part in text.partition("="))
    if not name or not value:
        raise fault(f"`{option} {text}` needs a name and a value", hint=f"write it like `{option} {example}`")
    return name, value


class _SetParam(Action):
    def __call__(self, parser: ArgumentParser, arguments: Namespace, text: Any, option: str | None = None) -> None:
        from mdplang.language import parse_value

        name, value = split_assignment(text, "--set", "slip=0.2")
        arguments.params = {**arguments.params, name: parse_value(value)}


SHARED: dict[str, dict[str, Any]] = {
    "spec": {"type": Path, "metavar": "SPEC", "help": "a .mdp file"},
    "paths": {"type": Path, "nargs": "+", "metavar": "PATH", "help": "a .mdp file, or a folder of them"},
    "--set": {
        "dest": "params",
        "action": _SetParam,
        "default": {},
        "metavar": "NAME=VALUE",
        "help": "replace a param; may be repeated",
    },
    "--json": {"action": "store_true", "help": "print the results as JSON"},
    "--max-states": {"type": whole_number(), "metavar": "N", "help": "move the limit on a model's states"},
    "-o --output": {
        "type": Path,
        "default": Path("build"),
        "metavar": "DIR",
        "help": "where the results go (default: build)",
    },
    "--no-report": {"dest": "report", "action": "store_false", "help": "write no HTML report"},
    "--open": {"action": "store_true", "help": "open the report in a browser"},
    "-j --jobs": {"type": whole_number(), "metavar": "N", "help": "how many processes (default: one for each core)"},
    "--tolerance": {
        "type": positive_number,
        "default": 1e-6,
        "metavar": "T",
        "help": "how close the proven bounds must be, relative to the figure (default: 1e-6)",
    },
    "--no-refine": {"dest": "refine", "action": "store_false", "help": "deliver the abstraction's policy, as it is"},
    "--deterministic": {"action": "store_true", "help": "deliver a single plan, with no coin toss"},
    "--engine": {
        "choices": ("auto", "explicit", "symbolic"),
        "default": "auto",
        "help": "`explicit` lists every state, and `symbolic` works on decision diagrams (default: auto)",
    },
    "--discount": {
        "type": ratio,
        "metavar": "C",
        "help": "of the distance, such as 0.5 or 1/3 (default: the spec's if below 1, else 0.9)",
    },
}
MODEL = "--set", "--max-states", "--json"
SOLVING = "--tolerance", "--no-refine", "--deterministic", "--engine"
REPORTING = "-o --output", "--no-report", "--open"


def add(parser: ArgumentParser, *names: str) -> None:
    for name in names:
        parser.add_argument(*name.split(), **SHARED[name])


def settings_of(arguments: Namespace) -> Settings:
    """For a command that takes the options of `MODEL` and `SOLVING`."""
    from mdplang.workspace.settings import Settings, moved_limits

    solving = arguments.tolerance, arguments.refine, arguments.deterministic, arguments.engine
    return Settings(arguments.params, *solving, limits=moved_limits(arguments.max_states))


def verify_output(path: Path | None, what: str, suffix: str) -> None:
    """Before the work, which may be long."""
    from mdplang.storage import verify_replaceable

    if path and path.suffix.lower() != suffix:
        raise fault(f"cannot write {what} to {path}", hint=f"give a name that ends in {suffix}")
    if path:
        verify_replaceable(path)


def outputs_of(arguments: Namespace, file_set: FileSet) -> Outputs:
    """For a command that takes one spec and the options of `REPORTING`."""
    from mdplang.workspace.outputs import Outputs

    return Outputs(arguments.output, folders_for(arguments.output, [arguments.spec])[arguments.spec], file_set)


def folders_for(root: Path, specs: Sequence[Path]) -> dict[Path, str]:
    from mdplang.workspace.finding import output_names
    from mdplang.workspace.outputs import folder_names

    names = folder_names(root, specs)
    for spec, usual in output_names(specs, {}).items():
        if names[spec] != usual and (root / usual).exists() and spec.exists():
            tell(f"warning: {root / usual} holds the outputs of another spec, so {spec} has {root / names[spec]}")
    return names


def warn_of_outdated(outputs: Outputs) -> None:
    """Another command's files may have taken hours to make, so they are named and not removed."""
    if files := outputs.outdated_neighbours():
        tell(f"warning: made from an earlier version of this spec: {', '.join(map(str, files))}")


def open_page(page: Path) -> None:
    import webbrowser

    if not webbrowser.open(page.resolve().as_uri()):
        tell(f"found no browser to open {page} with")


def load_model(arguments: Namespace, path: Path | None = None) -> Model:
    from mdplang.api import load

    model = load(path or arguments.spec, **arguments.params)
    warn(model.program.warnings)
    return model


def policy_of(model: Model, text: str) -> SolvedPolicy | str:
    """What `--policy` gives: a file's policy, or a name that the model knows."""
    from mdplang.policy.files import load_policy
    from mdplang.policy.uniform import RANDOM
    from mdplang.storage import kind_of

    names = list(dict.fromkeys([*model.policies, RANDOM]))
    if text in names:
        if kind_of(text) == "policy":
            hint = f"write `--policy ./{text}` for the file; for the other, rename the file or run from another folder"
            raise fault(f"`{text}` is both the name of a policy and a policy file", hint=hint)
        return text
    if text.isidentifier() and not Path(text).exists():
        hint = did_you_mean(text, names) or f"give a policy.npz, or one of the names {', '.join(names)}"
        raise fault(f"`{text}` is neither the name of a policy nor a file", hint=hint)
    return load_policy(text)


def solve_model(model: Model, arguments: Namespace) -> Solution:
    solution = settings_of(arguments).solve(model)
    warn(warning for warning in solution.warnings if warning not in model.program.warnings)
    return solution
