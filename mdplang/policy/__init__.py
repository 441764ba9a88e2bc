"""What a policy is. `table.py` has the one that the explicit engine delivers."""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable


class Episode(Protocol):
    """One run of a policy. It keeps whatever the policy remembers, such as the step count."""

    def act(self, state: Mapping[str, Any], /) -> str:
        """The name of the action to take in this state, which is given by its variables. Call it once a step."""


@runtime_checkable
class Policy(Protocol):
    """Anything that can begin an episode. Episodes may run side by side, so they share nothing that changes."""

    def episode(self, seed: int | None = None) -> Episode:
        """A new run, which takes all its random numbers from the seed."""
