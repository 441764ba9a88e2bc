"""A PRISM property as the lines of a spec, whose one named figure is the answer."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from fractions import Fraction

from mdplang.diagnostics import fault
from mdplang.interop.prism import syntax as p
from mdplang.interop.prism.mistakes import unsupported
from mdplang.interop.prism.model import INIT, Model
from mdplang.interop.prism.printing import Printer, unique
from mdplang.interop.prism.starts import Starts

_EACH_STEP = p.Rewards("steps", (p.Reward(None, p.TRUE, p.whole(1)),))
_OTHER: dict[p.Direction, p.Direction] = {"min": "max", "max": "min"}
_OF_ONE_STATE = ("state", "first", "sum", "range", "print", "printall")
_FILTERS = ("min", "max", "avg", "forall", "exists", *_OF_ONE_STATE)


@dataclass(frozen=True)
class Payment:
    """A reward structure, paid into an account or as the reward."""

    structure: p.Rewards
    account: str | None
    sign: int = 1
    condition: p.Expr = p.TRUE


@dataclass(frozen=True)
class Counter:
    """A variable that adds up a reward structure, times a scale that makes it whole, as far as a cap."""

    name: p.Text
    structure: p.Rewards
    scale: int
    cap: p.Expr


@dataclass
class Question:
    starts: Starts
    begun: p.Text | None = None  # if a first step chooses the initial state
    kind: str = "probability"  # of the figure
    payments: list[Payment] = field(default_factory=list)
    counters: list[Counter] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)


def translate(asked: p.Expr, name: str, model: Model, printer: Printer, accounts: list[Payment]) -> Question:
    """`accounts` are those of the model's reward structures."""
    over, starts = None, Starts.of(model)
    if isinstance(asked, p.Filter):
        over, starts, asked = asked.operator, _filtered(asked, model, starts), asked.operand
    translation = _Translation(model, printer, accounts, name, Question(starts))
    if isinstance(asked, p.Multi):
        if starts.free:
            raise unsupported(
                "`multi` from several initial states", asked, 'pick one with `filter(state, ..., "init" & ...)`'
            )
        translation.multi(asked)
    else:
        translation.single(translation.as_query(asked), over)
    return translation.question


def _filtered(asked: p.Filter, model: Model, starts: Starts) -> Starts:
    if asked.operator.name not in _FILTERS:
        raise unsupported(f"the filter `{asked.operator.name}`", asked.operator, "use min, max, avg, forall or exists")
    states = asked.states or p.TRUE
    among = p.connect("&", [each for each in p.parts_of("&", states) if each != INIT])
    model.scope.expect(among, "bool", "a filter's set of states")
    every_state = len(starts.free) == len(model.variables) and not starts.conditions
    if not every_state and INIT not in p.parts_of("&", states):
        hint = 'write `"init"`, or `"init" & ...`, as its last argument'
        raise unsupported("a filter over other states than the initial ones", asked.states or asked, hint)
    return Starts.of(model, among)


class _Translation:
    def __init__(self, model: Model, printer: Printer, accounts: list[Payment], name: str, question: Question) -> None:
        self._model, self._scope, self._printer, self._accounts = model, model.scope, printer, accounts
        self._name, self.question, self._lines = name, question, question.lines

    def as_query(self, expr: p.Expr) -> p.Query:
        if not isinstance(expr, p.Query):
            self._scope.type_of(expr)
            raise unsupported(
                "a property with no `P`, `R` or `S` around it", expr, "put it in one, as in `P=? [ F x=1 ]`"
            )
        if expr.structure and expr.operator != "R":
            raise fault(f"`{expr.operator}` takes no reward structure", expr.structure.span, "write `R`")
        if expr.threshold:
            self._scope.expect(expr.threshold.limit, "double", "a threshold", constant=True)
        if expr.threshold and expr.operator in "PS" and not 0 <= (self._scope.value(expr.threshold.limit) or 0) <= 1:
            raise fault("a probability lies in [0, 1]", expr.threshold.limit.span, "write one such as 0.3")
        return expr

    def single(self, query: p.Query, over: p.Name | None) -> None:
        direction = self._direction(query)
        if self.question.starts.free and (among := self._among_starts(query, over)):
            if direction == _OTHER[among]:
                what = f"the {among} over several initial states of a {direction} over schedulers"
                raise unsupported(
                    what, over or query, 'ask about one at a time, with `filter(state, ..., "init" & ...)`'
                )
            direction, self.question.begun = among, self._printer.fresh("begun", "bool")
        if query.operator == "P":
            formula, settled = self._path(query.path)
            self._ends("Nothing that follows can change the answer.", settled)
            asked = self._printer.text(p.Temporal("X", (formula,)) if self.question.begun else formula)
            self._lines.append(
                f"require {self._name}: {asked} with {direction} probability"
                if direction
                else f"measure {self._name}: {asked}"
            )
        else:
            self._expectation(query, direction)
        if query.threshold:
            limit = self._printer.text(query.threshold.limit)
            self._lines.append(f"expect {self.question.kind}({self._name}) {query.threshold.relation} {limit}")

    def multi(self, asked: p.Multi) -> None:
        queries = list(map(self.as_query, asked.queries))
        objectives = [each for each in queries if not each.threshold]
        if objectives[1:]:
            hint = "give all but one a threshold; `compile` draws the curve of each"
            raise unsupported("`multi` with several optimised objectives (a Pareto query)", objectives[1], hint)
        for number, query in enumerate(queries, 1):
            name = self._name if query is (objectives or queries)[0] else f"{self._name}_{number}"
            if query.threshold and query.threshold.relation in "<>":
                raise unsupported(
                    "a strict threshold in `multi`", query.threshold, f"write `{query.threshold.relation}=`"
                )
            limit = query.threshold and f"{query.threshold.relation} {self._printer.text(query.threshold.limit)}"
            goal = limit or self._direction(query) or "min"
            if query.operator == "P":
                kind, subject = "probability", self._printer.text(self._path(query.path)[0])
                goal = f"with probability {limit}" if limit else f"with {goal} probability"
            else:
                kind, subject = self._linear(query, name, wants_less=goal.startswith(("<", "min")))
                goal = limit or f"with {goal}"
            self._lines.append(f"require {name}: {subject} {goal}")
            self.question.kind = kind if name == self._name else self.question.kind

    # Which schedulers and which initial states

    def _direction(self, query: p.Query) -> p.Direction | None:
        """A threshold must hold under every scheduler."""
        if self._model.is_chain:
            return None
        if not query.direction and not query.threshold:
            hint = "write `min=?` or `max=?` in place of `=?`"
            raise fault("in an `mdp` this figure depends on the scheduler", query.span, hint)
        return query.direction or _worst_case(query)

    def _among_starts(self, query: p.Query, over: p.Name | None) -> p.Direction | None:
        """None for their mean."""
        operator = over.name if over else "forall" if query.threshold else "state"
        if operator in ("forall", "exists") and query.threshold:
            return _worst_case(query) if operator == "forall" else _OTHER[_worst_case(query)]
        if operator in ("min", "max", "avg") and not query.threshold:
            return "min" if operator == "min" else "max" if operator == "max" else None
        if operator in _OF_ONE_STATE[1:] and over:
            raise unsupported(
                f"the filter `{operator}` over several states", over, "use min, max, avg, forall or exists"
            )
        advice = "forall` or `exists" if query.threshold else "min`, `max` or `avg"
        hint = f'say which figure is meant: write `filter(OP, ..., "init")`, where OP is `{advice}`'
        raise fault("the model has several initial states, so this has no one answer", (over or query).span, hint)

    # Rewards

    def _expectation(self, query: p.Query, direction: p.Direction | None) -> None:
        structure, path = self._rewards_of(query)
        lines, name, account = self._lines, self._name, self._account(structure)
        self.question.kind = "average" if path.operator == "S" else "total"
        subject = f"{self.question.kind}({account})"
        if path.operator == "C" and not path.operands:
            lines.append(f"require {name}: {subject} with {direction}" if direction else f"measure {name}: {subject}")
            return
        if path.operator == "S":
            lines.append("criterion average")
        elif path.operator == "F":
            lines += ["# The total is infinite if the target may be missed."]
            lines += [f"criterion reachability_{'cost' if direction == 'min' else 'reward'}"]
            self._ends("", path.operands[0])
        elif self._steps(path.operands[0]) or self.question.begun:
            steps = p.apply("+", path.operands[0], p.whole(1)) if self.question.begun else path.operands[0]
            lines.append(f"horizon {self._printer.text(steps)}")
        else:
            self._scope.rely_on(path.operands[0])
            lines += ["horizon 1", f"measure {name}: 0 * {subject}"]
            return
        self.question.payments.append(Payment(structure, None, -1 if direction == "min" else 1))
        lines.append(f"measure {name}: {subject}")

    def _linear(self, query: p.Query, name: str, wants_less: bool) -> tuple[str, str]:
        """A total or an average that leaves the run as it is, for other objectives to judge."""
        structure, path = self._rewards_of(query)
        if path.operator == "S":
            self._lines += ["criterion average"] * ("criterion average" not in self._lines)
            return "average", f"average({self._account(structure)})"
        if not path.operands:
            return "total", f"total({self._account(structure)})"
        if path.operator == "C":
            self._steps(limit := path.operands[0])
            counts: p.Expr = p.apply("<", self._counter(f"{name}_steps", _EACH_STEP, limit), limit)
        elif wants_less:
            target = path.operands[0]
            seen = self._counter(f"{name}_seen", p.Rewards(None, (p.Reward(None, target, p.whole(1)),)), p.whole(1))
            counts = p.connect("&", [p.apply("=", seen, p.whole(0)), p.negate(target)])
            self._lines.append(f"require {name}_is_finite: {self._printer.text(p.Temporal('F', (target,)))}")
        else:
            raise unsupported(
                "in `multi`, a maximum or a lower bound of `R [ F ... ]`", query, "use `C` in place of `F`"
            )
        return "total", f"total({self._account(replace(structure, name=name), counts)})"

    def _rewards_of(self, query: p.Query) -> tuple[p.Rewards, p.Apply]:
        """With the operator `F`, `C` or `S`."""
        path = query.path
        if query.operator == "S":
            self._scope.expect(path, "bool", "the operand of `S`")
            return p.Rewards(self._name, (p.Reward(None, path, p.whole(1)),)), p.apply("S")
        structure = _EACH_STEP if query.operator == "T" else self._model.structure(query.structure, query)
        if isinstance(path, p.Unsupported):
            raise unsupported(path.what, path, path.hint)
        if isinstance(path, p.Apply) and path.operator in ("C", "S"):
            return structure, path
        if not isinstance(path, p.Temporal) or path.operator != "F" or path.bounds or _is_temporal(path.operands[0]):
            raise unsupported(
                "a reward for this kind of formula", path, "a reward takes `F target`, `C`, `C<=k` or `S`"
            )
        self._scope.expect(path.operands[0], "bool", "the target")
        return structure, p.apply("F", path.operands[0])

    def _account(self, structure: p.Rewards, condition: p.Expr = p.TRUE) -> str:
        payments = [*self._accounts, *self.question.payments]
        if known := next((each.account for each in payments if each.structure is structure), None):
            return known
        taken = [*self._printer.names.values(), *(each.account or "" for each in payments)]
        (account,) = unique([structure.name or ""], "paid", taken).values()
        self.question.payments.append(Payment(structure, account, 1, condition))
        return account

    def _counter(self, name: str, structure: p.Rewards, cap: p.Expr, scale: int = 1) -> p.Text:
        self.question.counters.append(Counter(self._printer.fresh(name), structure, scale, cap))
        return self.question.counters[-1].name

    # Path formulas

    def _path(self, path: p.Expr) -> tuple[p.Expr, p.Expr]:
        """The formula, and where its verdict is known."""
        if isinstance(path, p.Temporal) and any(each.structure for each in path.bounds):
            path, hopeless = self._reward_bounded(path)
        else:
            hopeless = p.FALSE
        formula = self._formula(path)
        if not isinstance(path, p.Temporal) or any(map(_is_temporal, path.operands)):
            return formula, p.FALSE
        is_at_once = not any(each.relation in (">=", ">", "=") for each in path.bounds)
        match path.operator, path.operands:
            case "F", (goal,) if is_at_once:
                return formula, p.connect("|", [goal, hopeless])
            case "G", (kept,) if is_at_once:
                return formula, p.negate(kept)
            case "U" | "W", (kept, goal) if is_at_once:
                return formula, p.connect("|", [goal, p.negate(kept), hopeless])
        return formula, p.FALSE

    def _formula(self, expr: p.Expr) -> p.Expr:
        """With only the spec's operators, and a window as its two ends."""
        if not _is_temporal(expr):
            self._scope.expect(expr, "bool", "a formula")
            return expr
        if isinstance(expr, p.Apply) and expr.operator in ("!", "&", "|", "=>", "<=>"):
            return replace(expr, operands=tuple(map(self._formula, expr.operands)))
        if not isinstance(expr, p.Temporal):
            self._scope.type_of(expr)
        assert isinstance(expr, p.Temporal)
        if paid := next((each for each in expr.bounds if each.structure), None):
            raise unsupported("a reward bound inside another formula", paid, "put it on the outermost `F` or `U`")
        if expr.operator == "X" and expr.bounds:
            raise fault("`X` takes no bound", expr.bounds[0].span, "write `F=k` for the step k")
        if expr.operator == "R" or (expr.operator == "W" and expr.bounds):
            left, right = map(p.negate, expr.operands)
            dual = (left, right) if expr.operator == "R" else (right, p.connect("&", [left, right]))
            return p.negate(self._formula(replace(expr, operator="U", operands=dual)))
        operands = tuple(map(self._formula, expr.operands))
        first, last = self._window(expr.bounds)
        if last is not None and self._steps(last, -1) < self._steps(first):
            self._scope.rely_on(p.apply("+", first, last))
            return p.TRUE if expr.operator == "G" else p.FALSE
        if last is None and first != p.whole(0):
            unbounded = p.Temporal(expr.operator, operands)
            return p.Temporal(expr.operator, (*operands[:-1], unbounded), (p.Bound("=", first),) * 2)
        return p.Temporal(expr.operator, operands, (p.Bound(">=", first), p.Bound("<=", last)) if last else ())

    def _window(self, bounds: tuple[p.Bound, ...]) -> tuple[p.Expr, p.Expr | None]:
        firsts, lasts = [], []
        for bound in bounds:
            self._steps(bound.limit)
            one = p.apply("neg", p.whole(1)) if bound.relation == "<" else p.whole(1)
            step = p.apply("+", bound.limit, one) if bound.relation in "<>" else bound.limit
            firsts += [step] * (bound.relation in (">=", ">", "="))
            lasts += [step] * (bound.relation in ("<=", "<", "="))
        return p.Apply("max", tuple(firsts)) if firsts else p.whole(0), p.Apply("min", tuple(lasts)) if lasts else None

    def _steps(self, expr: p.Expr, least: int = 0) -> int:
        self._scope.expect(expr, "int", "a number of steps", constant=True)
        if (steps := self._scope.value(expr)) is None or steps < least:
            raise fault(f"a number of steps cannot be {steps}", expr.span, "write 0 or more")
        return int(steps)

    def _reward_bounded(self, path: p.Temporal) -> tuple[p.Temporal, p.Expr]:
        """With a counter for each bound; and where one of them has passed its limit."""
        if path.operator not in ("F", "U") or any(map(_is_temporal, path.operands)):
            raise unsupported("a reward bound on this formula", path, "put it on `F target` or `a U target`")
        tests, passed = [], []
        for bound in (each for each in path.bounds if each.structure):
            structure = self._model.structure(bound.structure, bound)
            self._scope.expect(bound.limit, "double", "a reward bound", constant=True)
            scale = math.lcm(*(self._denominator(self._scope.expand(item.amount)) for item in structure.items))
            limit = p.apply("*", p.whole(scale), bound.limit) if scale > 1 else bound.limit
            cap = p.apply("+", limit if self._scope.type_of(limit) == "int" else p.apply("floor", limit), p.whole(1))
            cap = cap if (self._scope.value(limit) or 0) >= 0 else p.apply("max", cap, p.whole(0))
            spent = self._counter(f"{structure.name or 'reward'}_spent", structure, cap, scale)
            tests.append(p.apply(bound.relation, spent, limit))
            passed += [p.apply(">", spent, limit)] * (bound.relation in ("<=", "<", "="))
        goal = p.connect("&", [path.operands[-1], *tests])
        steps = tuple(each for each in path.bounds if not each.structure)
        return replace(path, operands=(*path.operands[:-1], goal), bounds=steps), p.connect("|", passed)

    def _denominator(self, amount: p.Expr) -> int:
        """A multiple of it is always whole."""
        if self._scope.type_of(amount) == "double" or self._scope.value(amount) is not None:
            self._scope.rely_on(amount)
        if (value := self._scope.value(amount)) is not None:
            if value < 0:
                raise unsupported("a bound on a negative reward", amount, "keep the rewards at 0 or more")
            return Fraction(value).denominator
        match amount:
            case _ if self._scope.type_of(amount) == "int":
                return 1
            case p.Apply("+" | "min" | "max" | "?" | "neg" | "*" as word, operands):
                parts = [
                    Fraction(value).denominator
                    if (value := self._scope.value(each)) is not None
                    else self._denominator(each)
                    for each in operands[word == "?" :]
                ]
                return math.prod(parts) if word == "*" else math.lcm(*parts)
            case p.Apply("/", (top, bottom)) if divisor := self._scope.value(bottom):
                return self._denominator(top) * abs(Fraction(divisor).numerator)
        raise unsupported("a bound on a reward with no fixed unit", amount, "round the reward with `floor`")

    def _ends(self, reason: str, condition: p.Expr) -> None:
        if condition != p.FALSE:
            when = p.connect("&", [self.question.begun or p.TRUE, condition])
            self._lines += [*[f"# {reason}"] * bool(reason), f"terminal when {self._printer.wrapped(when)}"]


def _worst_case(query: p.Query) -> p.Direction:
    assert query.threshold is not None
    return "min" if query.threshold.relation in (">", ">=") else "max"


def _is_temporal(expr: p.Expr) -> bool:
    return any(isinstance(node, p.Temporal) for node in p.walk(expr))
