"""Any policy that a user may bring, as a mixture of plans on this model."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdplang.checker.evaluation import Mixture, PolicyEvaluation
from mdplang.diagnostics import did_you_mean, fault
from mdplang.logic import Product, Stage, product_with
from mdplang.mdp import Floats, Indices, Mdp
from mdplang.mdp.layout import offsets
from mdplang.policy.plan import NO_ACTION, Plan, actions_of
from mdplang.policy.table import TablePolicy
from mdplang.problem.definition import Problem
from mdplang.solve import ChainSolver

_KINDS = (
    "give a Policy, an action for each state, a (states, actions) array of probabilities, or a function of the state"
)


def follow(problem: Problem, policy: Any) -> Mixture:
    if isinstance(policy, TablePolicy):
        mixture = _follow_ours(problem, policy)
    elif hasattr(policy, "chain"):
        mixture = _follow_chain(problem.mdp, *policy.chain())
    elif callable(policy):
        mixture = _follow_weights(problem, _ask(problem, policy))
    else:
        mixture = _follow_array(problem, policy)
    for evaluation in mixture.plans:
        if len(evaluation.stranded):
            state = problem.states.show(evaluation.product.base_state[evaluation.stranded[0]])
            hint = "the policy must cover every state that it can reach in this model"
            raise fault(f"the policy has no available action when {state}", hint=hint)
    return mixture


def _single(product: Product, plan: Plan) -> Mixture:
    return Mixture.of(PolicyEvaluation(product, plan, ChainSolver()))


def _follow_ours(problem: Problem, policy: TablePolicy) -> Mixture:
    """States match by value and actions by name."""
    mdp = problem.mdp
    if policy.horizon is not None and (mdp.horizon is None or mdp.horizon > policy.horizon):
        hint = f"score it on a model with `horizon {policy.horizon}`, or solve for the longer run"
        raise fault(f"the policy stops after {policy.horizon} steps, but this model runs for longer", hint=hint)
    same = policy.states is problem.states
    theirs = np.arange(mdp.state_count, dtype=np.int32) if same else problem.states.match(policy.states)
    product = Product.of(mdp)
    if len(policy.memory) > 1:
        letters = policy.memory.letters[theirs]
        if letters.shape[1] > 1:
            letters = letters[:, _positions(mdp.action_names, policy.actions)]
        product = product_with(product, replace(policy.memory, letters=letters))
    known = theirs[product.base_state]
    product_states = np.where(known >= 0, policy.find_product_states(known, product.memory), -1)
    fallback = np.where(known >= 0, policy.fallback[known], NO_ACTION)
    ours = np.append(_positions(policy.actions, mdp.action_names), NO_ACTION)

    def translate(plan: Plan) -> PolicyEvaluation:
        pulled = plan.pull(product_states)
        states, actions = pulled.decisions()
        own = pulled.with_actions(ours[np.where(actions >= 0, actions, fallback[states])])
        return PolicyEvaluation(product, own, ChainSolver())

    return Mixture(tuple(zip(policy.weights.tolist(), map(translate, policy.plans), strict=True)))


def _follow_chain(mdp: Mdp, chain: Mdp, base_state: Indices, base_choice: Indices) -> Mixture:
    """`chain` has at most one choice in each state, which is a choice of the model."""
    chain = replace(
        chain,
        rewards=mdp.rewards[base_choice],
        actions=mdp.actions[base_choice],
        action_names=mdp.action_names,
        discount=mdp.discount,
        horizon=mdp.horizon,
        costs={account: amounts[base_choice] for account, amounts in mdp.costs.items()},
    )
    product = replace(Product.of(chain), stages=(Stage(0, chain),), base_state=base_state)
    return _single(product, Plan(actions_of(chain, np.where(chain.terminal, -1, chain.first_choice[:-1]))))


def _follow_weights(problem: Problem, weights: Floats) -> Mixture:
    """A state of the chain is a state with the action drawn there, since a formula may read the action."""
    from scipy.sparse import csr_array

    mdp = problem.mdp
    states, actions = np.nonzero(np.where(mdp.terminal[:, None], np.arange(weights.shape[1]) == 0, weights))
    shares = np.where(mdp.terminal[states], 1.0, weights[states, actions])
    draws = csr_array((shares, (states, np.arange(len(states)))), shape=(mdp.state_count, len(states)))
    choices = mdp.find_choices(states, actions)
    rows = mdp.transitions[choices[choices >= 0]] @ draws
    chain = replace(
        mdp,
        first_choice=offsets(choices >= 0),
        first_outcome=rows.indptr.astype(np.int32),
        successors=rows.indices.astype(np.int32),
        probabilities=rows.data,
        start=mdp.start @ draws,
    )
    (evaluation,) = _follow_chain(mdp, chain, states.astype(np.int32), choices[choices >= 0]).plans
    return _single(replace(evaluation.product, ends=mdp.terminal[states]), evaluation.plan)


def _follow_array(problem: Problem, given: Any) -> Mixture:
    mdp, table = problem.mdp, np.asarray(given, object if isinstance(given, Mapping) else None)
    if table.ndim not in (1, 2) or len(table) != mdp.state_count or not table.size:
        raise fault(f"a policy of shape {table.shape} does not fit a model of {mdp.state_count} states", hint=_KINDS)
    if table.shape[1:] == (len(mdp.action_names),) and table.dtype.kind in "fb":
        return _follow_weights(problem, _distributions(problem, table.astype(float)))
    if table.ndim == 2 and table.shape[1] != mdp.horizon:
        hint = f"{_KINDS}; with a horizon, a column of actions for each step works too"
        raise fault(f"a policy of shape {table.shape} has no column for each action or for each step", hint=hint)
    by_step = _repeating_available(mdp, _action_numbers(problem, table.reshape(mdp.state_count, -1))).T
    steps, states = np.nonzero(by_step[1:] != by_step[:-1])
    changes = np.array([steps + 1, states, by_step[steps + 1, states]], np.int32)
    return _single(Product.of(mdp), Plan(by_step[0], changes))


def _action_numbers(problem: Problem, table: NDArray[Any]) -> Indices:
    numbers = np.full(table.shape, NO_ACTION, np.int32)
    acting = table[~problem.mdp.terminal]
    distinct, inverse = np.unique(acting.astype(str) if acting.dtype == object else acting, return_inverse=True)
    originals = np.empty(len(distinct), object)
    originals[inverse] = acting
    known = np.array([_action_number(problem.mdp, action) for action in originals], np.int32)
    numbers[~problem.mdp.terminal] = known[inverse].reshape(acting.shape)
    return numbers


def _repeating_available(mdp: Mdp, actions: Indices) -> Indices:
    """In `P` and `R` an unavailable action repeats the state's first, so a toolbox's policy may name one."""
    states = np.arange(mdp.state_count, dtype=np.int32)[:, None]
    first = actions_of(mdp, np.where(mdp.terminal, -1, mdp.first_choice[:-1]))[:, None]
    return np.where(mdp.find_choices(states, actions) >= 0, actions, first)


def _action_number(mdp: Mdp, action: Any) -> int:
    names = mdp.action_names
    if isinstance(action, str):
        if (name := action if action in names else action.replace(" ", "")) in names:
            return names.index(name)
    elif isinstance(action, int | float | np.number) and action in range(len(names)):
        return int(action)
    hint = did_you_mean(str(action), names) or f"give a name from `model.actions`, or a number below {len(names)}"
    raise fault(f"the model has no action {action!r}", hint=hint)


def _ask(problem: Problem, policy: Callable[[Any], Any]) -> Floats:
    """The function returns an action, or a dict of actions with their probabilities. It sees the states it reaches."""
    mdp = problem.mdp
    weights = np.zeros((mdp.state_count, len(mdp.action_names)))
    seen = (mdp.start > 0) | mdp.terminal
    pending = np.flatnonzero((mdp.start > 0) & ~mdp.terminal).tolist()
    for state in pending:
        answer = policy(problem.states[state])
        for action, share in answer.items() if isinstance(answer, Mapping) else [(answer, 1.0)]:
            weights[state, _action_number(mdp, action)] += share
        for choice in mdp.choices_of(state):
            if weights[state, mdp.actions[choice]]:
                successors = mdp.successors[mdp.outcomes_of(choice)]
                pending += successors[~seen[successors]].tolist()
                seen[successors] = True
    weights[~seen, 0] = 1.0
    return _distributions(problem, weights)


def _distributions(problem: Problem, weights: Floats) -> Floats:
    sums = weights.sum(axis=1, keepdims=True)
    wrong = ~((np.abs(sums[:, 0] - 1) <= 1e-6) & (weights >= 0).all(axis=1) | problem.mdp.terminal)
    if wrong.any():
        state = int(wrong.argmax())
        message = f"the policy's probabilities are {weights[state].tolist()} when {problem.states.show(state)}"
        raise fault(message, hint="they must not be negative, and must add up to 1")
    return weights / np.where(problem.mdp.terminal[:, None], 1.0, sums)


def _positions(names: tuple[str, ...], among: tuple[str, ...]) -> Indices:
    position = {name: number for number, name in enumerate(among)}
    return np.array([position.get(name, NO_ACTION) for name in names], np.int32)
