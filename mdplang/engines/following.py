"""A policy that a user brings, as a mixture of plans on this model, and its value from every state."""

from dataclasses import replace

import numpy as np

from mdplang.checker.evaluation import PolicyEvaluation
from mdplang.checker.mixture import Mixture
from mdplang.diagnostics import fault
from mdplang.logic import Memory, Product, product_with
from mdplang.mdp import Floats, Indices, Mdp, graph
from mdplang.planning.patrol import with_draws
from mdplang.policy import Policy
from mdplang.policy.chain import InducedChain
from mdplang.policy.controller import draws_of
from mdplang.policy.forms import MarkovPolicy, Option
from mdplang.policy.lifted import LiftedPolicy
from mdplang.policy.named import NamedPolicy, with_actions_under_way
from mdplang.policy.plan import NO_ACTION, Plan
from mdplang.policy.table import TablePolicy
from mdplang.problem.criterion import Criterion, LongRunAverage, ShortestPath
from mdplang.problem.definition import Problem
from mdplang.solve import ChainSolver, evaluate
from mdplang.solve.chains import gain_and_bias, limiting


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


def shares_of_time(problem: Problem, policy: Policy | Option) -> Floats:
    """The expected share of its steps that a run spends in each state, in the long run."""
    shares = np.zeros(problem.mdp.state_count)
    for weight, plan in follow(problem, policy).parts:
        states = plan.product.base_state
        for _, occupation in plan.occupations:
            shares += weight * np.bincount(states[: len(occupation.stopped)], occupation.stopped, len(shares))
        shares += weight * np.bincount(states[plan.induced.states], limiting(plan.chain, plan.mass, 1e-10), len(shares))
    return shares


def state_values(problem: Problem, policy: Policy | Option, tolerance: float) -> Floats:
    """Of an episode that begins in each state. It is NaN where one may meet no available action, or have no total."""
    count = problem.mdp.state_count
    mixture = _follow(problem, policy, np.ones(count))
    shares = mixture.product.stages[0].mdp.start
    first = np.flatnonzero(shares)
    values = sum(weight * _values(plan, tolerance, problem.criterion)[first] for weight, plan in mixture.parts)
    return np.bincount(mixture.product.base_state[first], shares[first] * values, count).astype(float)


def _values(evaluation: PolicyEvaluation, tolerance: float, criterion: Criterion) -> Floats:
    """Of each product state at step 0: the Markov chain that the plan settles into, and backward induction."""
    product, plan, is_average = evaluation.product, evaluation.plan, isinstance(criterion, LongRunAverage)

    def expected(induced: InducedChain, later: Floats) -> Floats:
        """From the values of the places after a step to those before it."""
        mdp, acting = induced.model, induced.choices >= 0
        values = np.where(product.ends[induced.states], 0.0, np.nan)
        paid = 0.0 if is_average else mdp.rewards[induced.choices[acting]]
        values[acting] = paid + mdp.discount * (induced.moves @ later[:, : mdp.state_count].ravel())
        return induced.mean(values).reshape(plan.mode_count, -1)

    values: Floats = np.zeros((plan.mode_count, len(product.ends)))
    if product.tail.horizon is None:
        induced = evaluation.induced
        chain = induced.mdp
        found: Floats = np.zeros(chain.state_count)
        lost = chain.terminal & ~product.ends[induced.states]
        if isinstance(criterion, ShortestPath):
            lost |= graph.recurrent_classes(chain) >= 0
        lost = graph.steps_to(chain, lost) >= 0
        if (chain := chain.restrict(~lost[chain.owners])).rewards.any():
            found = gain_and_bias(chain, tolerance)[0] if is_average else evaluate(chain, tolerance).values
        values = induced.mean(np.where(lost, np.nan, found)).reshape(values.shape)
    for steps, actions in plan.stretches_backward(evaluation.steps, [stage.begins for stage in product.stages]):
        induced = InducedChain.of(
            product.stage_at(steps.start).mdp, Plan(actions, controller=plan.controller), steps.start
        )
        for _ in steps:
            values = expected(induced, values)
    return values[0]


def _follow(problem: Problem, policy: Policy | Option, start: Floats) -> Mixture:
    mdp = problem.mdp if start is problem.mdp.start else replace(problem.mdp, start=start)
    if isinstance(policy, Option):
        table = policy.as_table()
        arrived = np.isin(problem.states.match(table.states), policy.goals)
        return _follow_table(problem, mdp.restrict(~arrived[mdp.owners]), table)
    if isinstance(policy, TablePolicy | LiftedPolicy):
        return _follow_table(problem, mdp, policy if isinstance(policy, TablePolicy) else policy.on(problem.states))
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
    letters = policy.memory.letters[theirs]
    if letters.shape[1] > 1:
        letters = letters[:, _positions(mdp.action_names, policy.actions)]
    letters[theirs < 0] = policy.memory.moves.shape[2]
    return replace(policy.memory.with_idle_letter(), letters=letters)


def _follow_weights(mdp: Mdp, weights: Floats) -> Mixture:
    states, actions = np.nonzero(np.where(mdp.terminal[:, None], 0.0, weights))
    plan = Plan(np.where(mdp.terminal, NO_ACTION, weights.argmax(axis=1)).astype(np.int32))
    drawn = np.bincount(states, minlength=mdp.state_count)[states] > 1
    plan = with_draws(plan, draws_of(states[drawn], actions[drawn]), weights[states, actions][drawn])
    return Mixture.of(PolicyEvaluation(Product.of(mdp), plan, ChainSolver()))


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
