"""The actions that keep every probability-1 requirement within reach."""

from functools import cache, partial

import numpy as np

from mdplang.checker.admissible import Admissible
from mdplang.diagnostics import fault
from mdplang.dynamics import Built, label
from mdplang.language import ir
from mdplang.logic import Product
from mdplang.mdp import Bools
from mdplang.mdp.graph import owning
from mdplang.problem.constrained import ConstrainedMdp
from mdplang.problem.definition import Problem, is_certain


class Shield:
    """It never forces progress: an agent may put off an `F` that has no deadline for as long as it likes."""

    def __init__(self, program: ir.Program, built: Built) -> None:
        certain = [requirement for requirement in program.requirements if is_certain(requirement)]
        asked = Problem(program, built, cache(partial(label, built=built))).requiring(certain)
        problem = ConstrainedMdp.following(asked, certain, Product.of(built.mdp), prune=True).requiring(certain)
        automaton, self._mdp = problem.automaton, built.mdp
        self.monitors = automaton.monitors if automaton else ()
        self._policies = Admissible(problem)
        if certain and not self._policies.exists:
            hint = "`mdplang compile` shows the best that can be had"
            raise fault("no policy meets the probability-1 requirements, so there is no shield", certain[0].span, hint)
        product, progress = self._policies.product, automaton.progress if automaton else [()]
        pairs = zip(product.base_state.tolist(), product.memory.tolist(), strict=True)
        self._product_states = {(state, progress[memory]): number for number, (state, memory) in enumerate(pairs)}
        self._regions = self._winning_regions()

    def allowed(self, state: int, monitor_states: tuple[int, ...], step: int) -> Bools:
        """A mask over the actions. Once a requirement is lost, every available action is allowed."""
        allowed = np.zeros(len(self._mdp.action_names), np.bool_)
        product_state = self._product_states.get((state, monitor_states))
        mdp, region = self._policies.product.stage_at(step).mdp, self._regions[min(step + 1, len(self._regions) - 1)]
        if self.monitors and product_state is not None and product_state < mdp.state_count:
            for choice in mdp.choices_of(product_state):
                allowed[mdp.actions[choice]] = region[mdp.successors[mdp.outcomes_of(choice)]].all()
        if not allowed.any():
            allowed[self._mdp.actions[self._mdp.choices_of(state)]] = True
        return allowed

    def _winning_regions(self) -> list[Bools]:
        """For each step until the clock no longer matters."""
        policies = self._policies
        regions = [policies.region]
        for stage, steps in reversed(policies.product.stretches(policies.timed_steps)):
            mdp, settled = stage.mdp, False
            for _ in steps:
                region = regions[-1]
                if not settled:
                    safe = mdp.transitions @ ~region[: mdp.state_count] == 0
                    region = owning(mdp, safe) | policies.may_rest(stage)
                    settled = np.array_equal(region, regions[-1])
                regions.append(region)
        return regions[::-1]
