"""Expression contexts: what an expression may read depends on where it stands."""

from dataclasses import dataclass

from mdplang.diagnostics import Diagnostic, Span, SpecError, fault
from mdplang.language import ir
from mdplang.language.ground.terms import LARGEST_FLOAT, Term
from mdplang.language.traversal import walk


@dataclass(frozen=True)
class Context:
    name: str  # completes "... cannot be used in"
    allows: frozenset[str] = frozenset()


FORMULA = Context("a formula", frozenset({"do", "ended"}))
AVERAGE = Context("`average`", frozenset({"do", "ended"}))
GUARD = Context("a guard")
TERMINAL = Context("`terminal when`")
WHERE = Context("`where`")
PAYMENT = Context("a top-level `reward` or `cost`", frozenset({"do"}))
SLIP = Context("`slip`", frozenset({"do"}))
DOOR = Context("a door's condition", frozenset({"do"}))
PLACE_REWARD = Context("a place's reward", frozenset({"do", "old"}))
DURATION = Context("`takes`", frozenset({"do", "random"}))
FINAL_PAYMENT = Context("a payment `when ended`")
POLICY = Context("a policy")
START_BLOCK = Context("the `start` block", frozenset({"random"}))
STEP_BLOCK = Context("a block", frozenset({"do", "old", "random"}))

_ADVICE = {
    "do": "no action has been chosen at that point; have the action set a variable, and test that",
    "ended": "`ended` belongs in `require` and `measure` lines, and in a top-level `reward e when ended [and c]`",
    "old": "`old` belongs in an action's block or in `every step`; elsewhere, write the expression itself",
    "random": "random functions belong in blocks; draw there, and pay there or keep the result in a variable",
    "total": "a total is expected over all runs, as in `require total(energy) <= 30`; count within one run in a `var`",
    "average": "an average is over whole runs, and stands in lines such as `require average(queue) <= 3`",
}


def _feature(node: ir.Node) -> tuple[str, str] | None:
    """What is special about a node, and the word that it was written with."""
    match node:
        case ir.Doing(actions):
            return ("ended", "ended") if ir.NO_ACTION in actions else ("do", "do")
        case ir.Read(old=True):
            return "old", "old"
        case ir.Sample():
            return "random", node.distribution
        case ir.Draw():
            return "random", "draw"
        case ir.AccountTotal(_, kind):
            return kind, kind
    return None


def fits(term: Term, context: Context) -> bool:
    return all(feature[0] in context.allows for feature in map(_feature, walk(term.expr)) if feature)


def verify_fits(term: Term, context: Context, span: Span) -> None:
    for node in walk(term.expr):
        if isinstance(node, ir.Const) and not -LARGEST_FLOAT <= node.value <= LARGEST_FLOAT:
            raise fault("a number here is too large for a 64-bit float", span, "keep it below 1e308")
        feature = _feature(node)
        if isinstance(node, ir.Sample) and node.type == "float":
            hint = f"round it, as in `rounded({node.distribution}(...), 0, 40)`, which gives the tails to the two ends"
            raise fault(f"`{node.distribution}` is continuous, and a model has only whole numbers", node.span, hint)
        if feature and feature[0] not in context.allows:
            # If it came by way of a `let`, show both lines. A draw is out of place where it is written.
            origin = node.span or span
            places = [origin] if (origin.file, origin.line) == (span.file, span.line) else [span, origin]
            first, *others = places[::-1] if feature[0] == "random" else places
            message = f"`{feature[1]}` cannot be used in {context.name}"
            raise SpecError(Diagnostic(message, first, _ADVICE[feature[0]], related=tuple(others)))


def why_not_constant(term: Term) -> str:
    for node in walk(term.expr):
        if isinstance(node, ir.Read):
            return f"it reads the variable `{node.variable.name}`"
        if feature := _feature(node):
            return f"it uses `{feature[1]}`"
    return "it is not known until the step runs"
