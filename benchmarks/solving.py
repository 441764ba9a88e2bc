"""Rows that time a solve. The model is built once, and every contender gets the same arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from benchmarks.processes import Job, Result
from benchmarks.race import OUR_PATIENCE, TOLERANCE, Outcome, Race

_MOST_TOOLBOX_STATES = 5_000  # it checks sparse matrices by making them dense


@dataclass(frozen=True)
class Solving:
    name: str
    what: str
    target: float
    source: Mapping[str, Any]  # the arguments of `contenders.ours.make_model`
    family: str | None = None  # rows on which the peers rank alike
    known: float | None = None
    storm: Mapping[str, Any] = field(default_factory=dict)  # for a spec with a requirement: how to ask Storm
    probability: str | None = None  # the requirement whose probability is compared, in place of the value
    is_average: bool = False
    is_relaxed: bool = False  # Storm leaves out the requirement, so only its time counts

    def run(self, race: Race, folder: Path) -> Outcome:
        shared = {"folder": folder, "tolerance": TOLERANCE}
        made = Job("mdplang", "ours.prepare", {"folder": folder, "source": self.source}, most_runs=1).run(OUR_PATIENCE)
        if not made.finished:
            return Outcome(self.what, made, [], self.target)
        arguments = {**shared, "source": self.source, "probability": self.probability}
        ours = Job("mdplang", "ours.solve", arguments, least_runs=2).run(OUR_PATIENCE)
        arrays = (
            None
            if self.storm or self.is_average or self.is_relaxed
            else Job("mdplang", "ours.solve_arrays", shared, least_runs=2).run(OUR_PATIENCE)
        )
        peers = race.peers(self._peers(folder, made.figure, ours), ours, self.target, self.name, self.family)
        if self.is_relaxed:
            peers = [replace(peer, figure=None) for peer in peers]
        what = f"{self.what}, {made.figure['states']:,} states"
        return Outcome(what, ours, peers, self.target, through_arrays=arrays, known=self.known)

    def _peers(self, folder: Path, facts: Mapping[str, Any], ours: Result) -> list[Job]:
        """Their tolerances are absolute, so they get ours times the value."""
        discount = facts["discount"]
        shared = {"folder": folder, "tolerance": TOLERANCE * max(1, abs(ours.figure or 0))}
        who = "Storm, without the requirement" if self.is_relaxed else "Storm"
        jobs = [Job(who, "storm.solve", {"folder": folder, "discount": discount, **self.storm})]
        if self.is_average:
            question = {"folder": folder, "discount": 1, "most": facts["most"], "question": 'R{"reward"}min=? [LRA]'}
            asked = {**shared, "update": "standard", "criterion": "average"}
            return [
                Job("mdpsolver MPI", "arrays.mdpsolver", {**asked, "algorithm": "mpi"}),
                Job("Storm", "storm.solve", question),
                Job("Storm, soundness off", "storm.solve", {**question, "sound": False}),
            ]
        if discount < 1:
            jobs = [
                Job("QuantEcon MPI", "arrays.quantecon", {**shared, "method": "mpi"}),
                Job("mdpsolver MPI", "arrays.mdpsolver", {**shared, "algorithm": "mpi", "update": "standard"}),
                *jobs,
                Job("QuantEcon PI", "arrays.quantecon", {**shared, "method": "pi"}),
                Job("mdpsolver Gauss-Seidel", "arrays.mdpsolver", {**shared, "algorithm": "mpi", "update": "gs"}),
            ]
        if facts["states"] <= _MOST_TOOLBOX_STATES and not (self.storm or self.is_relaxed):
            jobs.append(Job("pymdptoolbox", "arrays.toolbox", shared))
        return jobs
