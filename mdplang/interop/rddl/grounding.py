"""From RDDL's lifted expressions to terms: objects filled in, non-fluents folded, aggregations written out."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from mdplang.diagnostics import fault
from mdplang.interop.rddl.fluents import Fluents
from mdplang.interop.rddl.reading import GROUND_TERMS, SMALLER, unsupported
from mdplang.interop.rddl.terms import (
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Ground,
    apply,
    as_number,
    constant,
    first_that_holds,
    substitute,
)

Scope = Mapping[str, str]  # the object that each `?x` stands for

_DISCRETE_SLACK = constant(1.001e-5)  # how far pyRDDLGym lets the weights of `Discrete` be from adding up to 1
_DECIDED_BY = {"^": (FALSE, FALSE), "&": (FALSE, FALSE), "=>": (FALSE, TRUE), "|": (TRUE, TRUE)}  # left side, result


class Grounding:
    def __init__(self, problem: Any, fluents: Fluents) -> None:
        self.definitions: dict[str, Ground] = {}  # intermediate and next-state (`name'`) fluents, each before its uses
        self.inlined: set[str] = set()  # definitions that are written out where they are read
        self._problem = problem
        self._fluents = fluents
        self._defined: dict[tuple[str, ...], Ground] = {}
        self._terms_left = GROUND_TERMS.value
        self._subject = ""
        # Intermediate fluents come first, so that they read the state before any of it changes.
        for name in sorted(problem.cpfs, key=lambda name: name.endswith("'")):
            for objects in fluents.objects_of(problem.variable_params[name]):
                self._fluent(name, objects)

    def ground(self, expr: Any, subject: str, scope: Scope | None = None) -> Ground:
        outer, self._subject = self._subject, subject
        term = self._term(expr, scope or {})
        self._subject = outer
        return term

    def _term(self, expr: Any, scope: Scope) -> Ground:
        self._terms_left -= 1
        if self._terms_left < 0:
            raise GROUND_TERMS.error("the problem", advice=SMALLER)
        if isinstance(expr, str):
            return self._fluents.members[scope.get(expr, expr.lstrip("@"))]
        kind, operator = expr.etype
        match kind, operator:
            case "constant", _:
                return constant(expr.args)
            case "pvar", name if name not in self._problem.variable_types:
                return self._term(name, scope)
            case "pvar", name:
                return self._indexed(name, [self._once(self._term(each, scope)) for each in expr.args[1] or ()])
            case "control", "if":
                condition = self._term(expr.args[0], scope)
                if condition in (TRUE, FALSE):
                    return self._term(expr.args[1 if condition == TRUE else 2], scope)
                return apply("if", condition, *(self._term(branch, scope) for branch in expr.args[1:]))
            case "control", "switch":
                return self._switch(expr.args, scope)
            case "aggregation", _:
                return self._aggregate(operator, expr.args[:-1], expr.args[-1], scope)
            case "randomvar", _ if "Discrete" in operator:
                return self._discrete(operator, expr.args, scope)
            case "func", _ if operator in TRANSLATED or operator in ON_CONSTANTS:
                return self._call(operator, [self._term(each, scope) for each in expr.args])
            case "arithmetic", "*":
                return self._product(expr.args, scope)
            case "arithmetic" | "boolean" | "relational" | "randomvar", _ if operator in TRANSLATED:
                first = self._term(expr.args[0], scope)
                if operator in _DECIDED_BY and first == _DECIDED_BY[operator][0]:
                    return _DECIDED_BY[operator][1]
                return TRANSLATED[operator](first, *(self._term(each, scope) for each in expr.args[1:]))
        raise unsupported(f"`{operator}` in {self._subject}")

    def _fluent(self, name: str, objects: Sequence[str]) -> Ground:
        if name not in self._problem.cpfs:
            return self._fluents.read(name, objects)
        if (name, *objects) not in self._defined:
            self._defined[name, *objects] = self._define(name, objects)
        return self._defined[name, *objects]

    def _define(self, name: str, objects: Sequence[str]) -> Ground:
        parameters, expr = self._problem.cpfs[name]
        kind = self._problem.variable_ranges[name]
        scope = {variable: each for (variable, _), each in zip(parameters, objects, strict=True)}
        term = self.ground(expr, f"`{name}`", scope)
        term = term if kind == "bool" else as_number(term)
        if name.endswith("'"):
            before = self._fluents.read(name[:-1], objects)
            return before if term == before else self._named(f"{before.leaf}'", term)
        return term if term.is_known else self._intermediate(self._fluents.names.claim(name, *objects), term)

    def _intermediate(self, name: str, term: Ground) -> Ground:
        """One that may lack a value is evaluated only where it is read. As a label, it is false without one."""
        if term.is_random or not self._may_fail(term):
            return self._named(name, term)
        self.definitions[name] = apply("and", term.has_value, term) if term.is_truth else term
        self.inlined.add(name)
        return term

    def _may_fail(self, term: Ground) -> bool:
        return substitute(term.has_value, self._fluents.params) != TRUE

    def _product(self, parts: Sequence[Any], scope: Scope) -> Ground:
        """pyRDDLGym skips one factor if the other is 0. It begins with the second if that is a fluent or a constant."""
        factors = [self._term(part, scope) for part in parts]
        early, late = factors[::-1] if parts[1].etype[0] in ("constant", "pvar") else factors
        if not self._may_fail(late):
            return apply("*", *factors)
        early = self._once(early)
        return apply("if", apply("==", early, ZERO), ZERO, apply("*", early, late))

    def _named(self, name: str, term: Ground) -> Ground:
        self.definitions[name] = term
        return Ground("name", leaf=name, is_truth=term.is_truth)

    def _once(self, term: Ground) -> Ground:
        """For a term that will be written twice: each copy of a draw would be a new draw."""
        return self._shared("drawn", term) if term.is_random else term

    def _shared(self, word: str, term: Ground) -> Ground:
        return term if term.is_known else self._named(self._fluents.names.claim(f"{word}{len(self.definitions)}"), term)

    def _indexed(self, name: str, arguments: Sequence[Ground]) -> Ground:
        """An argument that is itself a fluent gives a case for each object that it could be."""
        for position, argument in enumerate(arguments):
            if not argument.is_known:
                before, after = arguments[:position], arguments[position + 1 :]
                *cases, (_, last) = (
                    (apply("==", argument, member), self._indexed(name, [*before, member, *after]))
                    for member in self._fluents.values_of(self._problem.variable_params[name][position])
                )
                return first_that_holds(cases, last)
        return self._fluent(name, [self._fluents.objects[argument.leaf] for argument in arguments])

    def _switch(self, parts: Sequence[Any], scope: Scope) -> Ground:
        subject = self._once(self._term(parts[0], scope))
        cases = [
            (apply("==", subject, self._term(case[0], scope)), self._term(case[1], scope))
            for label, case in parts[1:]
            if label == "case"
        ]
        defaults = [self._term(case, scope) for label, case in parts[1:] if label == "default"]
        return first_that_holds(cases, defaults[0]) if defaults else first_that_holds(cases[:-1], cases[-1][1])

    def _scopes(self, variables: Sequence[Any], scope: Scope) -> Iterator[Scope]:
        names, kinds = zip(*(typed for _, typed in variables), strict=True)
        for objects in self._fluents.objects_of(kinds):
            yield {**scope, **dict(zip(names, objects, strict=True))}

    def _aggregate(self, operator: str, variables: Sequence[Any], body: Any, scope: Scope) -> Ground:
        terms = [self._term(body, inner) for inner in self._scopes(variables, scope)]
        if operator in TRANSLATED:
            return TRANSLATED[operator](*terms)
        terms = [self._once(term) for term in terms]
        best = apply(operator.removeprefix("arg"), *terms)
        *members, last = self._fluents.values_of(variables[0][1][1])
        return first_that_holds(zip((apply("==", term, best) for term in terms), members, strict=False), last)

    def _discrete(self, operator: str, parts: Sequence[Any], scope: Scope) -> Ground:
        if operator.endswith("(p)"):
            values = self._fluents.values_of(parts[0][1][1])
            weights = [self._term(parts[-1][0], inner) for inner in self._scopes(parts[:-1], scope)]
        else:
            values, weights = ([self._term(case[side], scope) for _, case in parts[1:]] for side in (0, 1))
        weights = [self._once(weight) for weight in weights]
        total = apply("+", *weights) if operator.startswith("Unnorm") else self._scale(weights)
        return apply("draw", *values, *(apply("/", weight, total) for weight in weights))

    def _scale(self, weights: Sequence[Ground]) -> Ground:
        """What to divide the weights of `Discrete` by. A total that pyRDDLGym refuses is left to be a fault."""
        total = apply("+", *weights)
        if _are_shares(weights) or substitute(total, self._fluents.params) == ONE:
            return ONE
        if self._may_fail(total):  # a definition is evaluated even where the draw is not
            total = apply("if", total.has_value, total, ONE)
        total = self._shared("weights", total)
        is_near = apply("<=", apply("abs", _minus(total, ONE)), _DISCRETE_SLACK)
        return self._shared("scale", apply("if", is_near, total, ONE))

    def _call(self, function: str, arguments: Sequence[Ground]) -> Ground:
        if len(arguments) != argument_count(function):
            message = f"`{function}` has {len(arguments)} arguments in {self._subject}"
            raise fault(message, hint=f"give it {argument_count(function)}")
        if function in ("round", "div", "mod"):
            arguments = [self._once(argument) for argument in arguments]
        if function in TRANSLATED:
            return TRANSLATED[function](*arguments)
        argument = self._fluents.without_params(arguments[0])
        if not argument.is_known:
            raise unsupported(f"`{function}` of a fluent in {self._subject}")
        try:
            return constant(ON_CONSTANTS[function](float(argument.leaf)))
        except (ValueError, OverflowError):
            message = f"`{function}[{float(argument.leaf):g}]` in {self._subject} has no finite value"
            raise fault(message, hint="correct its argument") from None


def _are_shares(weights: Sequence[Ground]) -> bool:
    """Whether they are `a / (a + b)`, `b / (a + b)` and so on, which add up to 1."""
    if any(weight.operator != "/" for weight in weights):
        return False
    total = apply("+", *(weight.operands[0] for weight in weights))
    return all(weight.operands[1] == total for weight in weights)


def _minus(*operands: Ground) -> Ground:
    return apply("+", *operands[:-1], apply("*", constant(-1), operands[-1]))


def _mean(*operands: Ground) -> Ground:
    return apply("/", apply("+", *operands), constant(len(operands)))


def _round(number: Ground) -> Ground:
    """A half goes to the even neighbour."""
    half, two = constant(0.5), constant(2)
    above = apply("floor", apply("+", number, half))
    return _minus(above, apply("==", apply("%", number, two), half))


def _whole(operator: str, number: Ground, divisor: Ground) -> Ground:
    """NumPy gives 0 where a whole number is divided by 0."""
    return apply("if", apply("==", divisor, ZERO), ZERO, apply(operator, number, divisor))


def _hypot(*sides: Ground) -> Ground:
    return apply("sqrt", apply("+", *(apply("**", side, constant(2)) for side in sides)))


_RENAMED = {
    **{same: same for same in ("+", "*", "/", "==", "<", "<=", ">", ">=")},
    **{same: same for same in ("abs", "floor", "ceil", "exp", "sqrt", "min", "max")},
    **{"^": "and", "&": "and", "|": "or", "~": "not", "~=": "!=", "<=>": "=="},
    **{"sgn": "sign", "ln": "log", "fmod": "%", "pow": "**"},
    **{"sum": "+", "prod": "*", "minimum": "min", "maximum": "max", "forall": "and", "exists": "or"},
    **{"Bernoulli": "chance", "Binomial": "binomial"},
}
TRANSLATED: dict[str, Callable[..., Ground]] = {
    **{theirs: partial(apply, ours) for theirs, ours in _RENAMED.items()},
    "-": _minus,
    "=>": lambda premise, conclusion: apply("or", apply("not", premise), conclusion),
    "avg": _mean,
    "round": _round,
    "div": partial(_whole, "//"),
    "mod": partial(_whole, "%"),
    "log": lambda number, base: apply("/", apply("log", number), apply("log", base)),
    "hypot": _hypot,
    "KronDelta": lambda value: value,
    "DiracDelta": lambda value: value,
}
# A spec has no word for these, so their argument must be a constant.
ON_CONSTANTS: dict[str, Callable[[float], float]] = {
    **{name: getattr(math, name) for name in ("cos", "sin", "tan", "acos", "asin", "atan", "cosh", "sinh", "tanh")},
    "gamma": math.gamma,
    "lngamma": math.lgamma,
}


def argument_count(function: str) -> int:
    return 2 if function in ("min", "max", "div", "mod", "fmod", "pow", "log", "hypot") else 1
