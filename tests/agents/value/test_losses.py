"""Every loss and gradient, against the papers' equations written as plain loops over episodes."""

from collections import defaultdict
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from marl_zoo.agents.catalog import PRESETS, find_agent
from marl_zoo.agents.value.base import ValueAlgorithm
from marl_zoo.agents.value.qtran import Qtran
from marl_zoo.agents.value.weighted_qmix import WeightedQmix
from tests.agents.synthetic import collect, make_algorithm, train, transitions
from tests.tiny import BUILT_IN_AGENTS

AGENTS = [
    name for name in BUILT_IN_AGENTS if issubclass(find_agent(name).trainable, ValueAlgorithm)
]
every_agent = pytest.mark.parametrize("agent", AGENTS)
every_preset = pytest.mark.parametrize("preset", PRESETS)


def play(algorithm, steps=40):
    """One environment's finished episodes, as lists of what `collect` yields, and its replay."""
    replay, episodes = algorithm.make_replay(), [[]]
    for record in collect(algorithm, replay, transitions(algorithm.spec, 1, steps, seed=3)):
        episodes[-1].append(record)
        if record[-1].done:
            episodes.append([])
    return episodes[:-1], replay


def everything(replay, packed=True):
    replay.packed = packed
    return replay.gather(*replay.episodes[: replay.finished].unbind(1))


def prepared(agent, preset, **changes):
    """An algorithm whose targets differ from its online networks."""
    algorithm = make_algorithm(agent, preset, num_envs=1, buffer_episodes=50, **changes)
    for weight in algorithm.targets.parameters():
        weight += 0.05 * torch.randn_like(weight)
    algorithm.epsilon = 0.2
    if (scaler := algorithm.value_scaler) is not None:
        scaler.update(3 * torch.randn(50) + 2)
        scaler.update = lambda *_: None
    return algorithm, *play(algorithm)


def step_by_step(algorithm, network, episode):
    """q, hidden and auxiliary q, each [T + 1, N, X], one GRU step at a time."""
    policy, outputs = algorithm.policy, []
    memory = policy.initial_memory(1)
    for now, _, decision, _ in [*episode, (episode[-1][-1], None, episode[-1][2], None)]:
        inputs, state = policy.recall(now.obs, memory)
        found = network(inputs, lambda gru, x, state=state: gru.step(x, state), auxiliary=True)
        memory = policy.remember(found.state[None], decision.action)
        counted = now.alive.T if algorithm.config.skip_dead_agents else 1
        outputs.append(
            [each * counted for each in (*found[:2], found.auxiliary_q) if each is not None]
        )
    return [torch.stack(each) for each in zip(*outputs, strict=True)]


def targets(algorithm, episode, best, taken):
    gamma, td_lambda = algorithm.config.gamma, algorithm.config.td_lambda
    scaler = algorithm.value_scaler
    mean, scale = (0, 1) if scaler is None else (scaler.mean, scaler.scale)
    values = mean + scale * best
    returns = [values[-1]]
    for t, (*_, after) in reversed(list(enumerate(episode))):
        future = (1 - td_lambda) * values[t + 1] + td_lambda * returns[0]
        returns.insert(
            0, after.reward.mean() + (0 * future if after.terminated else gamma * future)
        )
    shortfall = (best - taken).relu()
    return (
        (torch.stack(returns) - mean) / scale - algorithm.config.gap_increase * shortfall
    ).detach()


def greedy(q, view):
    return q.masked_fill(~view.mask, -torch.inf).argmax(-1)


def q_learning_errors(algorithm, episode, view):
    online = step_by_step(algorithm, algorithm.policy.network, episode)
    target = step_by_step(algorithm, algorithm.targets["agent"], episode)
    for name, branch in {"td_loss": 0, "aux_loss": 2}.items():
        if branch < len(online):
            q = online[branch]
            ends = [
                algorithm.targets["mixer"](target[branch], action, view.mask, view.state)
                for action in (greedy(q, view), view.action)
            ]
            value = algorithm.mixer(q, view.action, view.mask, view.state)
            weight = algorithm.config.aux_weight if branch else 1
            yield name, weight * (value - targets(algorithm, episode, *ends)) ** 2


def qtran_errors(algorithm, episode, view):
    q, hidden = step_by_step(algorithm, algorithm.policy.network, episode)
    _, target_hidden = step_by_step(algorithm, algorithm.targets["agent"], episode)
    taken, best = view.action, greedy(q, view)
    joint = algorithm.joint_value(hidden, taken, view.state)
    ends = [algorithm.targets["joint_value"](target_hidden, u, view.state) for u in (best, taken)]
    yield "td_loss", (joint - targets(algorithm, episode, *ends)) ** 2
    for name, action, weight, ceiling in (
        ("opt_loss", best, algorithm.config.opt_weight, torch.inf),
        ("nopt_loss", taken, algorithm.config.nopt_weight, 0),
    ):
        gap = (q * torch.eye(5)[action]).sum((1, 2))[:, None] + algorithm.state_value(view.state)
        gap = gap - algorithm.joint_value(hidden, action, view.state).detach()
        yield name, weight * gap.clamp(max=ceiling) ** 2


def weighted_errors(algorithm, episode, view):
    q, critic_q, target_q = (
        step_by_step(algorithm, network, episode)[0]
        for network in (
            algorithm.policy.network,
            algorithm.critic_agent,
            algorithm.targets["agent"],
        )
    )
    best = algorithm.targets["mixer"](target_q, greedy(q, view), view.state)
    y = targets(
        algorithm, episode, best, algorithm.targets["mixer"](target_q, view.action, view.state)
    )
    value = algorithm.mixer(q, view.action, view.mask, view.state)
    weights = torch.full_like(y, algorithm.config.alpha)
    for t in range(len(episode)):
        is_greedy = torch.equal(view.action[t], greedy(q, view)[t])
        central = algorithm.config.weighting == "central"
        if (is_greedy or y[t] > best[t]) if central else value[t] < y[t]:
            weights[t] = 1
    yield "td_loss", weights * (value - y) ** 2
    yield "critic_loss", (algorithm.critic_mixer(critic_q, view.action, view.state) - y) ** 2


def reference_losses(algorithm, episodes):
    equations = {Qtran: qtran_errors, WeightedQmix: weighted_errors}
    errors = defaultdict(list)
    for episode in episodes:
        seen = [record[0] for record in episode] + [episode[-1][-1]]
        view = SimpleNamespace(
            state=algorithm.state_scaler(torch.cat([now.state for now in seen])),
            mask=torch.cat([now.action_mask for now in seen]),
            action=torch.cat([record[2].action for record in [*episode, episode[-1]]]),
        )
        for name, error in equations.get(type(algorithm), q_learning_errors)(
            algorithm, episode, view
        ):
            errors[name].append(error[:-1])
    return {name: torch.cat(each).mean() for name, each in errors.items()}


def gradients(algorithm, loss):
    trained = {name: each for name, each in algorithm.named_parameters() if each.requires_grad}
    found = torch.autograd.grad(loss, list(trained.values()), retain_graph=True, allow_unused=True)
    return {name: each for name, each in zip(trained, found, strict=True) if each is not None}


@every_agent
@pytest.mark.parametrize(
    ("preset", "changes"),
    [("paper", {}), ("tuned", {}), ("tuned", {"recurrent": False, "gap_increase": 0.8})],
)
def test_losses_and_gradients_equal_the_plain_loops(agent, preset, changes):
    algorithm, episodes, replay = prepared(agent, preset, **changes)
    endings = {bool(episode[-1][-1].terminated) for episode in episodes}
    assert endings == {True, False} and len({len(episode) for episode in episodes}) > 2
    expected = reference_losses(algorithm, episodes)
    expected_gradients = {name: gradients(algorithm, loss) for name, loss in expected.items()}
    for packed in (True, False):
        losses = algorithm.losses(*algorithm.prepare(everything(replay, packed)))
        torch.testing.assert_close(losses, expected, rtol=1e-4, atol=1e-6)
        found = {name: gradients(algorithm, loss) for name, loss in losses.items()}
        torch.testing.assert_close(found, expected_gradients, rtol=1e-3, atol=3e-5)


@every_agent
@every_preset
def test_acting_step_by_step_equals_the_training_unroll(agent, preset):
    algorithm = make_algorithm(agent, preset, num_envs=1, buffer_episodes=50)
    train(algorithm)
    # The inputs' statistics must stand still for the two to be comparable.
    algorithm.policy.scaler.update = lambda *_: None
    episodes, replay = play(algorithm)
    batch, inputs = algorithm.prepare(everything(replay))
    unrolled = algorithm.unroll(algorithm.policy.network, batch, inputs).q[batch.valid]
    records = [record for episode in episodes for record in episode]
    acted = torch.cat(
        [algorithm.policy.utilities(now.obs, memory)[0] for now, memory, *_ in records]
    )
    alive = torch.cat([now.alive for now, *_ in records])
    torch.testing.assert_close(unrolled[alive], acted[alive], rtol=1e-4, atol=1e-5)


@every_agent
@every_preset
def test_garbage_in_padding_changes_no_loss(agent, preset):
    algorithm, _, replay = prepared(agent, preset)
    batch = everything(replay, packed=False)
    padding = ~batch.valid & ~batch.valid.roll(1)
    assert padding.any()

    def spoilt(values, where):
        return values.masked_fill(where.view(-1, *[1] * (values.dim() - 1)), 4)

    histories = batch.histories
    obs = spoilt(histories.obs, padding[histories.slots // algorithm.spec.n_agents])
    garbage = replace(
        batch,
        **{name: spoilt(getattr(batch, name), padding) for name in ("state", "action_mask")},
        **{n: spoilt(getattr(batch, n), ~batch.valid) for n in ("action", "reward", "terminated")},
        histories=replace(histories, obs=obs),
    )
    clean, dirty = (algorithm.losses(*algorithm.prepare(each)) for each in (batch, garbage))
    torch.testing.assert_close(dirty, clean, rtol=0, atol=0)


MIXED = {"td_loss": {"policy", "mixer"}}
WEIGHTED = MIXED | {"critic_loss": {"critic_agent", "critic_mixer"}}
CONSTRAINED = {"policy", "state_value"}


@pytest.mark.parametrize(
    ("agent", "reached"),
    {
        "iql": {"td_loss": {"policy"}},
        "vdn": {"td_loss": {"policy"}},
        "qmix": MIXED,
        "qplex": MIXED,
        "cw_qmix": WEIGHTED,
        "ow_qmix": WEIGHTED,
        "qtran": {
            "td_loss": {"policy.network.trunk", "joint_value"},
            "opt_loss": CONSTRAINED,
            "nopt_loss": CONSTRAINED,
        },
        "s2rl_vdn": {"td_loss": {"policy"}, "aux_loss": {"policy"}},
        "s2rl_qmix": MIXED | {"aux_loss": {"policy", "mixer"}},
        "s2rl_qplex": MIXED | {"aux_loss": {"policy", "mixer"}},
    }.items(),
)
def test_each_loss_reaches_exactly_its_parameters(agent, reached):
    algorithm, _, replay = prepared(agent, "tuned")
    losses = algorithm.losses(*algorithm.prepare(everything(replay)))
    assert losses.keys() == reached.keys()
    for name, parts in reached.items():
        expected = {
            each for each, _ in algorithm.named_parameters() if each.startswith(tuple(parts))
        }
        assert {
            n for n, each in gradients(algorithm, losses[name]).items() if each.any()
        } == expected


@every_agent
def test_targets_are_copied_every_target_interval_updates(agent):
    def in_step(updates):
        algorithm = make_algorithm(agent, target_interval=2)
        train(algorithm, updates=updates)
        online = getattr(algorithm, "critic_agent", algorithm.policy.network)
        return [torch.equal(online.head.weight, algorithm.targets["agent"].head.weight)] + [
            any(torch.equal(copy, each) for each in algorithm.parameters() if each.requires_grad)
            for copy in algorithm.targets.parameters()
        ]

    assert not in_step(1)[0]
    assert all(in_step(2))


@pytest.mark.parametrize("td_lambda", [0, 0.6, 1])
@pytest.mark.parametrize("packed", [True, False])
def test_a_truncated_episode_keeps_its_bootstrap_whatever_its_length(td_lambda, packed):
    algorithm, _, replay = prepared("vdn", "tuned")
    batch = everything(replay, packed)
    batch = replace(batch, reward=0 * batch.reward, terminated=torch.zeros_like(batch.valid))
    returns = batch.returns(torch.ones(len(batch.valid), 1), 1.0, td_lambda, algorithm.spec.horizon)
    torch.testing.assert_close(returns[batch.valid], torch.ones(int(batch.valid.sum()), 1))
