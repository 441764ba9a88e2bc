"""The typed core that every spec is lowered to.

Names are resolved, constants folded, `let` lines inlined, loops unrolled, and grid statements rewritten as
variables, tables and rules. Two specs that differ only in layout have equal programs.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from mdplang import digits
from mdplang.actions import ActionSpace
from mdplang.diagnostics import Diagnostic, Span
from mdplang.language.numbers import show
from mdplang.variables import WHOLE, Variable

if TYPE_CHECKING:
    from numpy.typing import NDArray

Type = Literal["bool", "int", "float"]  # a member of an enumeration is an int
NO_ACTION = -1  # what is "done" once the run has ended
UNDER_WAY = "action:under_way"  # the variable that names an action with `takes` from its second step on
UNPAID = "ended:unpaid"  # a run that has ended from the start is still owed its `when ended` payments
IDLE = "-"  # its value otherwise, which no action can be named
STEPS_LEFT = "action:steps_left"  # the variable that counts that action's steps, the present one included


@dataclass(frozen=True, slots=True)
class Node:
    span: Span | None = field(default=None, compare=False, repr=False, kw_only=True)


@dataclass(frozen=True, eq=False)
class Table:
    """A map layer or a list. Its dtype is bool, an integer type, or object for exact `Fraction`s (type float)."""

    name: str
    values: NDArray[Any]

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Table)
            and self.values.shape == other.values.shape
            and bool((self.values == other.values).all())
        )

    def __hash__(self) -> int:
        return hash(self.values.shape)


# Expressions


@dataclass(frozen=True, slots=True)
class Const(Node):
    type: Type
    value: bool | int | Fraction
    error: float = 0.0  # how far the rounding of `sqrt`, `exp`, `log` or a fractional power may have moved it


@dataclass(frozen=True, slots=True)
class Read(Node):
    """A variable, or an element of one. `index` is as the user wrote it, so it starts at `first_index`."""

    type: Type
    variable: Variable
    index: Expr | None = None
    old: bool = False  # as it was before the step


@dataclass(frozen=True, slots=True)
class Local(Node):
    """An action's argument or the result of a `Let` or `Bind`. Numbers are unique within a program."""

    type: Type
    number: int


@dataclass(frozen=True, slots=True)
class Lookup(Node):
    """An entry of a table. An index out of range gives `outside`, or is an error if there is none."""

    type: Type
    table: Table
    indices: tuple[Expr, ...]  # one for each axis; a map layer is [y, x]
    outside: Const | None = None


@dataclass(frozen=True, slots=True)
class Doing(Node):
    """Whether the step's action is one of these. `ended` asks for NO_ACTION."""

    actions: range
    type: Type = "bool"


@dataclass(frozen=True, slots=True)
class ActionNumber(Node):
    """Of the step's action. It stands only behind a `Doing`, by which others tell that the action is read."""

    type: Type = "int"


@dataclass(frozen=True, slots=True)
class Search(Node):
    """The position of a whole number in a table of rising ones, or -1."""

    table: Table
    key: Expr
    type: Type = "int"


@dataclass(frozen=True, slots=True)
class Guarded(Node):
    """`value`, or a fault if the condition does not hold."""

    type: Type
    condition: Expr
    value: Expr
    message: tuple[str | Detail, ...] = field(compare=False)
    hint: str = field(compare=False)


class Detail(NamedTuple):
    """A number in a fault's message, or a position among these members. Reading it can neither fail nor draw."""

    value: Expr
    members: tuple[str, ...] = ()

    def shown(self, number: Any) -> str:
        return self.members[int(number)] if self.members else show(number)


Operator = Literal[
    "not", "and", "or", "implies",  # `and` and `or` take two or more operands; these three stop early
    "==", "!=", "<", "<=", ">", ">=",
    "+", "-", "*", "/", "//", "%", "**", "neg",  # `+` takes two or more, added from the left
    "min", "max", "abs", "sign", "floor", "ceil", "sqrt", "exp", "log",  # `min` and `max` take two or more
    "sin", "cos", "tan", "tanh", "atan2",
]  # fmt: skip

Distribution = Literal[
    "chance", "uniform", "binomial", "poisson", "geometric", "negative_binomial",
    "normal", "lognormal", "exponential", "gamma", "beta", "weibull", "between",
]  # fmt: skip


@dataclass(frozen=True, slots=True)
class Apply(Node):
    """Operands may mix types: a truth value counts as 0 or 1, and an int as a float, wherever `type` needs it."""

    type: Type
    operator: Operator
    operands: tuple[Expr, ...]


@dataclass(frozen=True, slots=True)
class Choose(Node):
    type: Type
    condition: Expr
    then: Expr
    otherwise: Expr


@dataclass(frozen=True, slots=True)
class Bind(Node):
    """`body`, with `value` evaluated once beforehand."""

    type: Type
    local: Local
    value: Expr
    body: Expr


@dataclass(frozen=True, slots=True)
class Sample(Node):
    """A discrete draw has the parameters that a spec writes.

    A continuous one is shift + scale * X, rounded up. It has two shapes, the shift, the scale, its least and its most.
    """

    type: Type
    distribution: Distribution
    parameters: tuple[Expr, ...]


@dataclass(frozen=True, slots=True)
class Draw(Node):
    """One of `values`; only the one drawn is evaluated. A weight of None is `else`."""

    type: Type
    values: tuple[Expr, ...]
    weights: tuple[Expr | None, ...]


Expr = Const | Read | Local | Lookup | Doing | ActionNumber | Search | Guarded | Apply | Choose | Bind | Sample | Draw


# Statements


@dataclass(frozen=True, slots=True)
class Assign(Node):
    """`value` may be a float or out of range: that is an error only if it is still so when the step ends."""

    variable: Variable
    index: Expr | None
    value: Expr


@dataclass(frozen=True, slots=True)
class Let(Node):
    local: Local
    value: Expr


@dataclass(frozen=True, slots=True)
class Pay(Node):
    amount: Expr
    account: str | None = None  # a cost account, or None for the reward
    source: int = 0  # position in `Program.payments`


@dataclass(frozen=True, slots=True)
class If(Node):
    condition: Expr
    then: Block
    otherwise: Block = ()


@dataclass(frozen=True, slots=True)
class Verify(Node):
    """An error, naming the state and the action, unless the condition holds."""

    condition: Expr
    message: str
    hint: str | None = None


@dataclass(frozen=True, slots=True)
class Settle(Node):
    """Every variable must be whole and in range here. The end of a step and of the start block imply it."""


@dataclass(frozen=True, slots=True)
class Sort(Node):
    """Puts the first few of some interchangeable members in rising order. No spec writes it."""

    members: Table  # the slots of each
    count: int


Statement = Assign | Let | Pay | If | Verify | Settle | Sort
Block = tuple[Statement, ...]


@dataclass(frozen=True, slots=True)
class Rule(Node):
    """One `action` statement, or all the built-in moves. Its arguments are ints."""

    arguments: tuple[Local, ...]
    guard: Expr
    body: Block


@dataclass(frozen=True, slots=True)
class NamedPolicy(Node):
    """It picks a family of actions, by its position, and then the code of that family's arguments."""

    name: str
    family: Expr
    code: Expr


# Formulas


@dataclass(frozen=True, slots=True)
class Atom(Node):
    """A largest part of a formula without a temporal operator. It may read the action."""

    condition: Expr
    text: str = field(default="", compare=False)


@dataclass(frozen=True, slots=True)
class Connect(Node):
    operator: Literal["not", "and", "or", "implies", "iff"]
    operands: tuple[Formula, ...]


@dataclass(frozen=True, slots=True)
class Temporal(Node):
    """X, F and G have one operand; U and W have two. `high` is None for no deadline; X ignores the bounds."""

    operator: Literal["X", "F", "G", "U", "W"]
    operands: tuple[Formula, ...]
    low: int = 0
    high: int | None = None


Formula = Atom | Connect | Temporal


# Totals


@dataclass(frozen=True, slots=True)
class AccountTotal(Node):
    """`total(account)` or `average(...)` while it is grounded. It reaches a program only within a `WeightedSum`."""

    account: str
    kind: SumKind = "total"
    averaged: Expr | None = None  # if it is of an expression, after which the account is named
    type: Type = "float"


SumKind = Literal["total", "average"]
Weights = tuple[tuple[str, Fraction], ...]  # of cost accounts; none is 0


@dataclass(frozen=True, slots=True)
class WeightedSum:
    """Of the expected totals of cost accounts, or of their long-run averages."""

    weights: Weights
    constant: Fraction = Fraction(0)
    kind: SumKind = "total"

    @property
    def without_constant(self) -> WeightedSum:
        return WeightedSum(self.weights, kind=self.kind)

    def __str__(self) -> str:
        terms = [(weight, f"{self.kind}({account})") for account, weight in self.weights]
        terms += [(self.constant, "")] * bool(self.constant or not terms)
        text = ""
        for weight, total in terms:
            factors = [digits.threshold("total", abs(weight))] * (abs(weight) != 1 or not total) + [total] * bool(total)
            text += ((" - " if text else "-") if weight < 0 else " + " * bool(text)) + " * ".join(factors)
        return text


OfTotals = Literal[
    "+", "-", "*", "/", "//", "**", "neg", "min", "max", "abs", "sign", "floor", "ceil", "sqrt", "exp", "log", "tanh",
    "==", "!=", "<", "<=", ">", ">=", "not", "and", "or", "if",
]  # fmt: skip


@dataclass(frozen=True, slots=True)
class Calculation:
    """A step of arithmetic that is not linear in the totals."""

    operator: OfTotals
    operands: tuple[Arithmetic, ...]

    def __str__(self) -> str:
        texts = list(map(str, self.operands))
        parts = [f"({each})" if " " in each else each for each in texts]
        if self.operator == "if":
            return "if {} then {} else {}".format(*parts)
        if self.operator == "neg":
            return f"-{parts[0]}"
        if self.operator.isalpha() and self.operator not in ("and", "or"):
            return f"{self.operator}({', '.join(texts)})"
        return f" {self.operator} ".join(parts)


Arithmetic = WeightedSum | Calculation


@dataclass(frozen=True, slots=True)
class Total(Node):
    """A figure made of totals or averages.

    That of a requirement is a weighted sum, with its constant moved into the threshold.
    """

    arithmetic: Arithmetic
    # A requirement's two sides with their texts, unless they are just this figure and the threshold
    sides: tuple[tuple[str, WeightedSum], ...] = field(default=(), compare=False)
    averaged: tuple[tuple[str, Expr], ...] = ()  # the accounts that stand for expressions
    kind: SumKind = "total"  # an average if it holds no total


@dataclass(frozen=True, slots=True)
class Measure(Node):
    name: str
    subject: Formula | Total
    text: str = field(compare=False)


@dataclass(frozen=True, slots=True)
class Requirement(Node):
    """A bare `require f` is `>=` 1. `max` and `min` have no threshold."""

    name: str
    subject: Formula | Total
    relation: Literal[">=", "<=", "max", "min"]
    threshold: Fraction | None
    text: str = field(compare=False)  # of the subject alone


# The whole

CRITERIA = ("average", "reachability_reward", "reachability_cost")


@dataclass(frozen=True, slots=True)
class Abstraction(Node):
    method: Literal["fluid", "distance", "minimize"]
    clusters: int = 0
    seed: int = 0
    within: Fraction = Fraction(0)  # for `minimize`; 0 is exact


@dataclass(frozen=True, slots=True)
class Expectation(Node):
    figure: Literal["value", "states", "probability", "total", "average", "best", "infeasible", "unbounded"]
    name: str | None
    relation: Literal["==", "!=", "<", "<=", ">", ">="] | None
    number: Fraction | None
    within: Fraction | None
    params: tuple[tuple[str, Any], ...]
    text: str = field(compare=False)


@dataclass(frozen=True, slots=True)
class Place(Node):
    name: str
    kind: Literal["start", "goal", "region", "flag", "rock", "door"]
    cells: Table  # bool, [y, x]
    terminal: bool = False
    reward: Fraction | None = None  # when it is one constant for all the cells
    shut: Expr | None = None  # doors only


@dataclass(frozen=True, slots=True)
class ThinWall(Node):
    east: Table  # bool, [y, x]: it stands between this cell and the next to the right
    south: Table  # or the next below
    shut: Expr | None = None  # doors only


@dataclass(frozen=True, slots=True)
class Grid(Node):
    """What a picture of the model needs. The rules already hold all that it means."""

    width: int
    height: int
    walls: Table  # bool, [y, x]
    places: tuple[Place, ...]
    directions: Mapping[str, tuple[int, int]]  # (dx, dy) of each action that is a move
    frame: tuple[float, float, float] | None = None  # ROS: metres at the lower left corner, and a cell's side
    thin_walls: tuple[ThinWall, ...] = ()
    has_agent: bool = True  # the variables `x` and `y`; without it, only `cell` variables are on the map


@dataclass(frozen=True, slots=True)
class Program:
    """A step runs `before`, the chosen action's rule, then `after`."""

    title: str
    variables: tuple[Variable, ...]
    start: Block  # runs once on the initial values
    terminal: Expr
    actions: ActionSpace
    rules: tuple[Rule, ...]
    before: Block
    after: Block
    discount: Fraction
    horizon: int | None
    accounts: tuple[str, ...]
    requirements: tuple[Requirement, ...]
    measures: tuple[Measure, ...]
    abstractions: tuple[Abstraction, ...]  # at most one `minimize` and one `clusters`, in that order
    expectations: tuple[Expectation, ...]
    grid: Grid | None
    params: Mapping[str, Any]  # the values in force
    labels: Mapping[str, Expr]  # true-or-false `let` lines without arguments, and places
    payments: tuple[Span, ...] = field(compare=False)  # each line that pays a reward or a cost
    sources: Mapping[str, str] = field(compare=False)  # the text of each spec read, the main one first
    inputs: Mapping[str, bytes] = field(compare=False, repr=False)  # every file read, maps included, by path
    warnings: tuple[Diagnostic, ...] = field(compare=False)
    has_rewards: bool = True  # some line, block or place names a reward, even one of 0; or the arrays hold one
    policies: tuple[NamedPolicy, ...] = ()
    criterion: str | None = None  # one of CRITERIA
    origin: Origin | None = field(default=None, compare=False, repr=False)  # None if it came as arrays

    @property
    def is_average(self) -> bool:
        return self.criterion == "average"

    @property
    def is_reachability(self) -> bool:
        """Whether a run that never ends counts as infinite."""
        return self.criterion in CRITERIA[1:]

    @property
    def questions(self) -> tuple[Requirement | Measure, ...]:
        return (*self.requirements, *self.measures)

    @property
    def averaged(self) -> dict[str, Expr]:
        """The expressions whose long-run averages are asked for, by the names of their accounts."""
        return dict(
            each for line in self.questions if isinstance(line.subject, Total) for each in line.subject.averaged
        )

    @property
    def has_unbounded_int(self) -> bool:
        """Then a model with a horizon is built only that far."""
        return any(variable.domain == WHOLE for variable in self.variables)

    @property
    def has_clock(self) -> bool:
        """Whether the step count is in the state. Then the states at the horizon are terminal."""
        return any(variable.role == "clock" for variable in self.variables)


@dataclass(frozen=True, slots=True)
class Origin:
    """With `Program.inputs`, enough to check the spec again, so that a later formula can use its names."""

    name: str
    text: str
    folder: str
    params: Mapping[str, Any]  # those that the caller replaced
