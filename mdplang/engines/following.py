"""A policy that a user brings, as a mixture of plans on this model, and its value from every state."""

from dataclasses import replace

import numpy as np

from mdplang.checker.evaluation import Mixture, PolicyEvaluation
from mdplang.diagnostics import fault
from mdplang.logic import Memory, Product, product_with
from mdplang.mdp import Floats, Indices, Mdp, graph
from mdplang.mdp.layout import offsets
from mdplang.policy import Policy
from mdplang.policy.forms import MarkovPolicy, Option
from mdplang.policy.named import NamedPolicy, with_actions_under_way
from mdplang.policy.plan import NO_ACTION, Plan, actions_of
from mdplang.policy.table import TablePolicy
from mdplang.problem.definition import Problem
from mdplang.solve import ChainSolver, evaluate


def follow(problem: Problem, policy: Policy | Option) -> Mixture:
    start = problem.mdp.start
    if isinstance(policy, Option):
        start = 1.0 * (np.arange(len(start)) == problem.states.index(policy.as_table().states[policy.start]))
    mixture = _follow(problem, policy, start)
    for evaluation in mixture.plans:
        if len(evaluation.stranded):
            stranded = evaluation.product.base_state[evaluation.stranded[0]]
            if isinstance(policy, NamedPolicy):
                raise policy.fault_in(problem.states.rows[stranded].tolist())
            state = problem.states.show(stranded)
            hint = "the policy must cover every state that it can reach in this model"
            raise fault(f"the policy has no available action when {state}", hint=hint)
    return mixture


def state_values(problem: Problem, policy: Policy | Option, tolerance: float) -> Floats:
    """Of an episode that begins in each state. It is NaN where one may meet no available action, or have no total."""
    count = problem.mdp.state_count
    mixture = _follow(problem, policy, np.ones(count))
    shares = mixture.product.stages[0].mdp.start
    first = np.flatnonzero(shares)
    values = sum(
        weight * _values(plan, tolerance, problem.program.has_rewards)[first] for weight, plan in mixture.parts
    )
    return np.bincount(mixture.product.base_state[first], shares[first] * values, count).astype(float)


def _values(evaluation: PolicyEvaluation, tolerance: float, must_end: bool) -> Floats:
    """Of each product state at step 0: the Markov chain that the plan settles into, and backward induction."""
    product, plan = evaluation.product, evaluation.plan

    def chain_of(mdp: Mdp, actions: Indices) -> Mdp:
        return mdp.follow(mdp.find_choices(np.arange(mdp.state_count), actions[: mdp.state_count]))

    values: Floats = np.zeros(len(product.ends))
    if product.tail.horizon is None:
        chain = chain_of(product.tail, plan.at(evaluation.steps))
        lost = chain.terminal & ~product.ends
        if chain.discount == 1 and must_end:
            lost |= graph.recurrent_classes(chain) >= 0
        lost = graph.steps_to(chain, lost) >= 0
        if chain.rewards.any():
            values = evaluate(chain.restrict(~lost[chain.owners]), tolerance).values
        values = np.where(lost, np.nan, values)
    for steps, actions in plan.stretches_backward(evaluation.steps, [stage.begins for stage in product.stages]):
        chain = chain_of(product.stage_at(steps.start).mdp, actions)
        resting = np.where(product.ends[: chain.state_count], 0.0, np.nan)
        for _ in steps:
            later, values = values[: chain.state_count], resting.copy()
            values[chain.owners] = chain.rewards + chain.discount * (chain.transitions @ later)
    return values


def _follow(problem: Problem, policy: Policy | Option, start: Floats) -> Mixture:
    mdp = problem.mdp if start is problem.mdp.start else replace(problem.mdp, start=start)
    if isinstance(policy, Option):
        table = policy.as_table()
        arrived = np.isin(problem.states.match(table.states), policy.goals)
        return _follow_table(problem, mdp.restrict(~arrived[mdp.owners]), table)
    if isinstance(policy, TablePolicy):
        return _follow_table(problem, mdp, policy)
    if isinstance(policy, NamedPolicy):
        plan = Plan(policy.actions(problem.states.rows).astype(np.int32))
        return Mixture.of(PolicyEvaluation(Product.of(mdp), plan, ChainSolver()))
    if isinstance(policy, MarkovPolicy):
        return _follow_weights(mdp, _ask(problem, mdp, policy) if policy.table is None else policy.table)
    message = "this policy's episodes may remember anything, so its figures cannot be proven"
    raise fault(message, hint="estimate them with `simulate`, or give a function of the state")


def _follow_table(problem: Problem, mdp: Mdp, policy: TablePolicy) -> Mixture:
    """States match by value and actions by name."""
    if policy.horizon is not None and (mdp.horizon is None or mdp.horizon > policy.horizon):
        hint = f"score it on a model with `horizon {policy.horizon}`, or solve for the longer run"
        raise fault(f"the policy stops after {policy.horizon} steps, but this model runs for longer", hint=hint)
    same = policy.states is problem.states
    theirs = np.arange(mdp.state_count, dtype=np.int32) if same else problem.states.match(policy.states)
    fallback = np.where(theirs >= 0, policy.fallback[theirs], NO_ACTION)
    if (unknown := (theirs < 0) & ~mdp.terminal).any():
        fallback[unknown] = policy.extrapolate(problem.states.rows_as(policy.states.variables)[unknown])
    product = Product.of(mdp)
    if len(policy.memory) > 1:
        product = product_with(product, _memory_on(mdp, policy, theirs))
    known = theirs[product.base_state]
    product_states = np.where(known >= 0, policy.find_product_states(known, product.memory), -1)
    ours = np.append(_positions(policy.actions, mdp.action_names), NO_ACTION)

    def translate(plan: Plan) -> PolicyEvaluation:
        pulled = plan.pull(product_states)
        states, actions = pulled.decisions()
        own = pulled.with_actions(ours[np.where(actions >= 0, actions, fallback[product.base_state[states]])])
        return PolicyEvaluation(product, own, ChainSolver())

    return Mixture(tuple(zip(policy.weights.tolist(), map(translate, policy.plans), strict=True)))


def _memory_on(mdp: Mdp, policy: TablePolicy, theirs: Indices) -> Memory:
    """A state that the policy does not know gets one more letter, which leaves the memory as it is."""
    moves, letters = policy.memory.moves, policy.memory.letters[theirs]
    if letters.shape[1] > 1:
        letters = letters[:, _positions(mdp.action_names, policy.actions)]
    letters[theirs < 0] = moves.shape[2]
    staying = np.broadcast_to(np.arange(moves.shape[1], dtype=np.int32)[:, None], (*moves.shape[:2], 1))
    return replace(policy.memory, moves=np.concatenate([moves, staying], axis=2), letters=letters)


def _follow_weights(mdp: Mdp, weights: Floats) -> Mixture:
    """A state of the chain is a state with the action drawn there, since a formula may read the action."""
    from scipy.sparse import csr_array

    states, actions = np.nonzero(np.where(mdp.terminal[:, None], np.arange(weights.shape[1]) == 0, weights))
    shares = np.where(mdp.terminal[states], 1.0, weights[states, actions])
    draws = csr_array((shares, (states, np.arange(len(states)))), shape=(mdp.state_count, len(states)))
    choices = mdp.find_choices(states, actions)
    taken = choices[choices >= 0]
    rows = mdp.transitions[taken] @ draws
    chain = replace(
        mdp,
        first_choice=offsets(choices >= 0),
        first_outcome=rows.indptr.astype(np.int32),
        successors=rows.indices.astype(np.int32),
        probabilities=rows.data,
        start=mdp.start @ draws,
        rewards=mdp.rewards[taken],
        actions=mdp.actions[taken],
        costs={account: amounts[taken] for account, amounts in mdp.costs.items()},
    )
    product = replace(Product.of(chain), base_state=states.astype(np.int32), ends=mdp.terminal[states])
    plan = Plan(actions_of(chain, np.where(chain.terminal, -1, chain.first_choice[:-1])))
    return Mixture.of(PolicyEvaluation(product, plan, ChainSolver()))


def _ask(problem: Problem, mdp: Mdp, policy: MarkovPolicy) -> Floats:
    """The function sees only the states that it reaches."""
    weights = np.zeros((mdp.state_count, len(mdp.action_names)))
    seen = (mdp.start > 0) | mdp.terminal
    pending = np.flatnonzero((mdp.start > 0) & ~mdp.terminal).tolist()
    forced = with_actions_under_way(problem.program, problem.states.rows, np.full(mdp.state_count, NO_ACTION))
    for state in pending:
        chances = policy.chances(problem.states[state]) if forced[state] == NO_ACTION else {forced[state]: 1.0}
        for action, share in chances.items():
            weights[state, action] = share
        for choice in mdp.choices_of(state):
            if weights[state, mdp.actions[choice]]:
                successors = mdp.successors[mdp.outcomes_of(choice)]
                pending += successors[~seen[successors]].tolist()
                seen[successors] = True
    weights[~seen, 0] = 1.0
    return weights


def _positions(names: tuple[str, ...], among: tuple[str, ...]) -> Indices:
    position = {name: number for number, name in enumerate(among)}
    return np.array([position.get(name, NO_ACTION) for name in names], np.int32)
