"""The outcomes of a large model as a CSV file, from which its spec draws with a fixed amount of code."""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

from mdplang.interop.names import numeral
from mdplang.interop.transitions.reading import Transitions

_MOST_LISTED = 6  # outcomes of a choice; a draw that lists them reads that many rows for every choice


class OutcomeTable:
    """Its keys are the state, the action and the number of the outcome, from 1."""

    def __init__(self, transitions: Transitions, states: Mapping[str, str], actions: Mapping[str, str]) -> None:
        self.transitions, self.states, self.actions = transitions, states, actions
        self.widest = max(map(len, transitions.choices.values()))
        self.is_listed = self.widest <= _MOST_LISTED

    def text(self) -> str:
        transitions, is_listed = self.transitions, self.is_listed
        positions = {state: str(position) for position, state in enumerate(self.states)}
        successors = self.states if transitions.is_numbered else positions
        paid = ["reward"] * transitions.has_rewards + ["cost"] * transitions.has_costs
        chances = ["probability"] if is_listed else ["keep", "alias"]
        lines = [",".join(["state", "action", "outcome", "count", "next", *chances, *paid])]
        for (state, action), outcomes in transitions.choices.items():
            probabilities = [outcome.probability for outcome in outcomes]
            cells = map(numeral, probabilities) if is_listed else _aliases(probabilities)
            for number, (outcome, chance) in enumerate(zip(outcomes, cells, strict=True), 1):
                keys = f"{self.states[state]},{self.actions[action]},{number},{len(outcomes)}"
                amounts = (numeral(getattr(outcome, name)) for name in paid)
                lines.append(",".join([keys, successors[outcome.successor], chance, *amounts]))
        return "\n".join([*lines, ""])

    def step(self, action: str) -> Iterator[str]:
        """The statements that take the action which this expression gives."""

        def entry(outcome: str, column: str) -> str:
            return f'outcomes[state, {action}, {outcome}, "{column}"]'

        if self.is_listed:
            yield f"let outcome = draw(k: {entry('k', 'probability')} for k in 1..{self.widest})"
        else:
            yield "# Walker's alias method: with these two draws, each outcome has its exact probability."
            yield f"let k = uniform(1, {entry('1', 'count')})"
            yield f"let outcome = if chance({entry('k', 'keep')}) then k else {entry('k', 'alias')}"
        if self.transitions.has_rewards:
            yield f"reward {entry('outcome', 'reward')}"
        if self.transitions.has_costs:
            yield f"cost costs: {entry('outcome', 'cost')}"
        successor = entry("outcome", "next")
        yield f"state = {successor}" if self.transitions.is_numbered else f"state = states[{successor}]"


def _aliases(probabilities: Sequence[Fraction]) -> list[str]:
    """For each outcome, the chance of keeping it when it is drawn uniformly, and which is taken otherwise."""
    keep, alias = [each * len(probabilities) for each in probabilities], list(range(len(probabilities)))
    below, above = ([at for at, each in enumerate(keep) if (each < 1) is side] for side in (True, False))
    while below:
        small, large = below.pop(), above[-1]
        alias[small] = large
        keep[large] -= 1 - keep[small]
        if keep[large] < 1:
            below.append(above.pop())
    return [f"{numeral(chance)},{other + 1}" for chance, other in zip(keep, alias, strict=True)]
