"""The actions that keep every probability-1 requirement within reach."""

from functools import cache, partial

import numpy as np

from mdplang.diagnostics import fault
from mdplang.dynamics import Built, label
from mdplang.language import ir
from mdplang.mdp import Bools
from mdplang.mdp.graph import owning
from mdplang.planning.search.contest import Contest
from mdplang.problem.definition import Problem, is_certain


class Shield:
    """It never forces progress: an agent may put off an `F` that has no deadline for as long as it likes."""

    def __init__(self, program: ir.Program, built: Built) -> None:
        certain = [requirement for requirement in program.requirements if is_certain(requirement)]
        contest = Contest(Problem(program, built, cache(partial(label, built=built))), certain, prune=True)
        watch, self._mdp = contest.watched.watch, built.mdp
        self.monitors = watch.monitors if watch else ()
        self._arena = contest.pool(requirement.name for requirement in certain).arena
        if certain and not self._arena.playable:
            hint = "`mdplang compile` shows the best that can be had"
            raise fault("no policy meets the probability-1 requirements, so there is no shield", certain[0].span, hint)
        product, progress = self._arena.product, watch.progress if watch else [()]
        pairs = zip(product.base_state.tolist(), product.memory.tolist(), strict=True)
        self._situations = {(state, progress[memory]): number for number, (state, memory) in enumerate(pairs)}
        self._regions = self._winning_regions()

    def allowed(self, state: int, monitor_states: tuple[int, ...], step: int) -> Bools:
        """A mask over the actions. Once a requirement is lost, every available action is allowed."""
        allowed = np.zeros(len(self._mdp.action_names), np.bool_)
        product_state = self._situations.get((state, monitor_states))
        mdp, region = self._arena.product.stage_at(step).mdp, self._regions[min(step + 1, len(self._regions) - 1)]
        if self.monitors and product_state is not None and product_state < mdp.state_count:
            for choice in mdp.choices_of(product_state):
                allowed[mdp.actions[choice]] = region[mdp.successors[mdp.outcomes_of(choice)]].all()
        if not allowed.any():
            allowed[self._mdp.actions[self._mdp.choices_of(state)]] = True
        return allowed

    def _winning_regions(self) -> list[Bools]:
        """For each step until the clock no longer matters."""
        arena = self._arena
        regions = [arena.tail.region]
        for stage, steps in reversed(arena.product.stretches(arena.timed_steps)):
            mdp, settled = stage.mdp, False
            for _ in steps:
                region = regions[-1]
                if not settled:
                    safe = mdp.transitions @ ~region[: mdp.state_count] == 0
                    region = owning(mdp, safe) | arena.may_rest(stage)
                    settled = np.array_equal(region, regions[-1])
                regions.append(region)
        return regions[::-1]
