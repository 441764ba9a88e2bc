"""From two RDDL files to pyRDDLGym's checked, lifted model. What cannot be converted is refused here by name."""

import io
import math
import re
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

from mdplang.diagnostics import Span, SpecError, fault
from mdplang.limits import Limit

GROUND_TERMS = Limit("rddl_terms", 1_000_000, "terms once its objects are filled in")
SMALLER = "convert a smaller instance"

_NO_NON_FLUENTS = "non-fluents none { domain = none; }"  # the library needs one; a later one replaces it
_INSTANCE = re.compile(r"\s*instance\s")
_COLOUR = re.compile(r"\x1b\[\d+m")


def unsupported(what: str) -> SpecError:
    hint = "only finite, fully observed problems can be converted: boolean and enumerated fluents, discrete draws"
    return fault(f"cannot convert {what}", hint=hint)


def read_problem(domain: Path, instance: Path) -> Any:
    """The old `state-action-constraints` join the preconditions, and a horizon of `pos-inf` becomes None.

    The model gains `breaks_invariant_at_start`.
    """
    files = {path: _read(path) for path in (domain, instance)}
    # The library prints and warns about matters of style.
    with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        try:
            from pyRDDLGym.core.compiler.model import RDDLLiftedModel
            from pyRDDLGym.core.simulator import RDDLSimulator
        except ImportError:
            hint = 'in the folder of mdplang, run: pip install ".[rddl]"'
            raise fault("reading RDDL needs pyRDDLGym, which is not installed", hint=hint) from None
        try:
            tree = _parse(files)
            _verify_convertible(tree)
            horizon, tree.instance.horizon = tree.instance.horizon, 1
            tree.domain.preconds = [*tree.domain.preconds, *tree.domain.constraints]
            problem = RDDLLiftedModel(tree)
            simulator = RDDLSimulator(problem)  # it checks names, arguments and cycles as it is made
            simulator.reset()
            problem.breaks_invariant_at_start = not simulator.check_state_invariants(silent=True)
        except SpecError:
            raise
        except Exception as error:  # the library's errors have no common root
            message = f"pyRDDLGym cannot use {domain} with {instance}: {_COLOUR.sub('', str(error)).strip()}"
            raise fault(message, hint="correct the RDDL, and check that the instance is one of this domain") from error
    problem.horizon = None if horizon == "pos-inf" else horizon
    return problem


def _read(path: Path) -> list[str]:
    try:
        return path.read_text("utf-8-sig", errors="replace").split("\n")
    except OSError as error:
        raise fault(f"cannot read {path}: {error.strerror}", hint="check the path") from error


class _Stumble(Exception):
    """Holds the token that the lexer or the parser could not take, or None at the end of the text."""


def _stumble(self: Any, token: Any) -> NoReturn:
    raise _Stumble(token)


@cache
def _parser() -> Any:
    from ply.yacc import NullLogger
    from pyRDDLGym.core.parser.parser import RDDLlex, RDDLParser

    class Lexer(RDDLlex):
        t_error = _stumble  # the library would skip the character

    class Parser(RDDLParser):
        p_error = _stumble

    parser = Parser()
    parser.lexer = Lexer()
    parser.build(debug=False, write_tables=False, errorlog=NullLogger())
    return parser


def _parse(files: dict[Path, list[str]]) -> Any:
    lines = [(path, number, line) for path, lines in files.items() for number, line in enumerate(lines, 1)]
    if sum(bool(_INSTANCE.match(line)) for _, _, line in lines) > 1:
        raise fault(f"{' and '.join(map(str, files))} hold several instances", hint="keep one instance in a file")
    lines.insert(0, (Path(), 0, _NO_NON_FLUENTS))
    text = "\n".join(line for _, _, line in lines)
    _parser().lexer.build()  # which starts its count of lines again
    try:
        return _parser().parse(text)
    except _Stumble as stumble:
        raise _syntax_error(stumble.args[0], text, lines) from None
    except KeyError as missing:
        message = f"{' and '.join(map(str, files))} hold no `{missing.args[0]}` block"
        raise fault(message, hint="give a domain file, then one of its instance files") from None


def _syntax_error(token: Any, text: str, lines: Sequence[tuple[Path, int, str]]) -> SpecError:
    if token is None:
        return fault(f"{lines[-1][0]} ends inside a block", hint="look for a missing `}`")
    path, number, line = lines[text.count("\n", 0, token.lexpos)]
    word = token.value[0] if token.type == "error" else str(token.value)
    span = Span(str(path), number, token.lexpos - text.rfind("\n", 0, token.lexpos), len(word), line)
    return fault(f"RDDL does not allow {word!r} here", span, "look for a missing `;` or bracket just before it")


def _verify_convertible(tree: Any) -> None:
    for fluent in tree.domain.pvariables:
        if fluent.fluent_type == "observ-fluent":
            raise unsupported(f"the observ-fluent `{fluent.name}`")
        if fluent.fluent_type in ("state-fluent", "action-fluent") and fluent.range in ("int", "real"):
            raise unsupported(f"the {fluent.range} {fluent.fluent_type} `{fluent.name}`")
    horizon, discount = tree.instance.horizon, tree.instance.discount
    if horizon != "pos-inf" and not (isinstance(horizon, int) and horizon > 0):
        hint = "give a number of steps or `pos-inf`, and put any condition in the domain's `termination` block"
        raise fault(f"cannot convert {'`horizon = 0`' if horizon == 0 else '`terminate-when`'}", hint=hint)
    if not 0 < discount <= 1:
        raise fault(f"cannot convert `discount = {discount}`", hint="give a number above 0 and at most 1")
    sizes = {name: len(members) for name, members in (*tree.domain.types, *filter(None, tree.non_fluents.objects))}
    count = sum(math.prod(sizes.get(name, 1) for name in fluent.param_types or ()) for fluent in tree.domain.pvariables)
    GROUND_TERMS.verify(count, "the problem", advice=SMALLER)
