"""What every registered agent must do. A new agent is tested here without being listed."""

import copy

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from marl_zoo.agents.catalog import PRESETS, find_agent
from marl_zoo.agents.replay import OBSERVED
from tests.agents.synthetic import (
    collect,
    make_algorithm,
    make_spec,
    on_device,
    train,
    transitions,
)
from tests.tiny import BUILT_IN_AGENTS, is_ours, small_trainer

AGENTS = [agent for agent in BUILT_IN_AGENTS if is_ours(agent)]
UNEQUAL = {"obs_sizes": (16, 14, 16), "action_sizes": (5, 3, 4)}
SPECS = {
    "discrete": make_spec(**UNEQUAL),
    "splits": make_spec(**UNEQUAL, action_kind="splits", splits=((2, 3), (3,), (2, 2))),
    "box": make_spec(
        **UNEQUAL,
        action_kind="box",
        action_low=((-1,) * 5, (0,) * 3, (2,) * 4),
        action_high=((1,) * 5, (3,) * 3, (4,) * 4),
    ),
}
every_agent = pytest.mark.parametrize("agent", AGENTS)
every_preset = pytest.mark.parametrize("preset", PRESETS)
every_agent_and_kind = pytest.mark.parametrize(
    ("agent", "kind"),
    [(agent, kind) for agent in AGENTS for kind in find_agent(agent).trainable.action_kinds],
)


def totals(metrics):
    return torch.stack([value for each in metrics for value in each.values()])


@every_agent
@every_preset
def test_a_masked_action_is_never_chosen(agent, preset):
    algorithm = make_algorithm(agent, preset, SPECS["discrete"])
    pairs = transitions(algorithm.spec, 4, 12)
    for step, (now, memory, decision, _) in enumerate(
        collect(algorithm, algorithm.make_replay(), pairs)
    ):
        algorithm.schedule(step % 2 * 10**9, step % 2)
        policy, seen = algorithm.policy, (now.obs, now.action_mask, memory)
        for action in (decision.action, policy(*seen)[0], policy.sample(*seen)[0]):
            assert now.action_mask.gather(-1, action.unsqueeze(-1)).all()


@every_agent_and_kind
def test_an_agent_acts_on_its_own_inputs_alone(agent, kind):
    policy = make_algorithm(agent, spec=SPECS[kind]).policy
    now, other = next(transitions(policy.spec, 64, 1))
    memory = torch.rand_like(policy.initial_memory(64))
    mine = now.obs, now.action_mask, memory
    theirs = other.obs, other.action_mask, torch.rand_like(memory)
    mixed = [torch.cat([a[:, :1], b[:, 1:]], dim=1) for a, b in zip(mine, theirs, strict=True)]
    for before, after in zip(policy(*mine), policy(*mixed), strict=True):
        torch.testing.assert_close(before[:, 0], after[:, 0])


@every_agent
@every_preset
def test_nothing_is_nan_when_agents_are_dead_blind_or_without_actions(agent, preset):
    def deprived(step):
        alive = step.alive & torch.tensor([False, True, True])
        return step._replace(
            obs=step.obs * torch.tensor([0, 0, 1]).unsqueeze(-1),
            action_mask=step.action_mask & alive.unsqueeze(-1),
            alive=alive,
        )

    algorithm = make_algorithm(agent, preset)
    pairs = (map(deprived, pair) for pair in transitions(algorithm.spec, 4, 500))
    assert totals(train(algorithm, pairs)).isfinite().all()
    assert all(weight.isfinite().all() for weight in algorithm.parameters())


@every_agent
@every_preset
def test_garbage_in_unwritten_rows_changes_no_loss(agent, preset):
    def losses(garbage):
        algorithm = make_algorithm(agent, preset)
        replay = algorithm.make_replay()
        for name in (*OBSERVED, "reward", "terminated"):
            rows = replay.rows[name]
            rows.fill_(garbage if name in ("obs", "state") else bool(garbage))
        return totals(train(algorithm, replay=replay))

    assert torch.equal(losses(0.0), losses(torch.nan))


@every_agent
@every_preset
@pytest.mark.parametrize("terminal", [True, False])
def test_truncation_bootstraps_and_termination_does_not(agent, preset, terminal):
    def losses(shift):
        def ending(after):
            done = after.done
            return after._replace(
                obs=after.obs + shift * done.view(-1, 1, 1),
                state=after.state + shift * done.view(-1, 1),
                terminated=done & terminal,
                truncated=done & (not terminal),
            )

        algorithm = make_algorithm(agent, preset, gamma=0.9)
        pairs = ((now, ending(after)) for now, after in transitions(algorithm.spec, 4, 500))
        return totals(train(algorithm, pairs))

    assert torch.allclose(losses(0), losses(3), rtol=1e-6, atol=0) == terminal


@every_agent_and_kind
def test_updates_move_every_trained_parameter_and_report_plain_scalars(agent, kind):
    algorithm = make_algorithm(agent, spec=SPECS[kind])
    before = copy.deepcopy(dict(algorithm.named_parameters()))
    first, *later = train(algorithm, updates=3)
    for name, weight in algorithm.named_parameters():
        assert (
            not torch.equal(weight, before[name]) if weight.requires_grad else weight.grad is None
        )
    assert all(each.keys() == first.keys() for each in later)
    assert all(value.dim() == 0 and not value.requires_grad for value in first.values())


class OnlyMeta(TorchDispatchMode):
    """Fails on an operation that takes or makes a CPU tensor, other than a Python number's."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        for each in tree_leaves((args, kwargs, result)):
            assert not (torch.is_tensor(each) and each.is_cpu and each.dim()), function
        return result


@every_agent_and_kind
def test_acting_and_updating_never_read_from_the_device(agent, kind):
    """The meta device has no values, so `.item()` and shapes that depend on data raise."""
    spec = SPECS[kind].model_copy(update={"horizon": 2})
    algorithm = make_algorithm(agent, spec=spec, device="meta")
    pair = [on_device(step, "meta") for step in next(transitions(spec, 4, 1))]
    memory = algorithm.policy.initial_memory(4)
    with OnlyMeta():
        algorithm.schedule(10, 0.5)
        action, _ = algorithm.policy(pair[0].obs, pair[0].action_mask, memory)
        metrics = train(algorithm, [pair] * 500, updates=1)
    assert action.is_meta
    assert totals(metrics).is_meta


@pytest.mark.cuda
@every_agent
def test_every_agent_trains_on_cuda(agent):
    trainer = small_trainer(agent, "cooperative_navigation", device="cuda")
    before = copy.deepcopy(list(trainer.learner.policy.parameters()))
    after = list(trainer.learn().learner.policy.parameters())
    assert all(weight.is_cuda and weight.isfinite().all() for weight in after)
    assert not any(map(torch.equal, before, after))


class CpuRandomness(TorchDispatchMode):
    """Draws every random number on the CPU, so that two devices get the same ones."""

    def __init__(self):
        super().__init__()
        self.generator = torch.Generator().manual_seed(0)

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if (kwargs or {}).get("generator") is not None:
            moved = {"device": torch.device("cpu")} if "device" in kwargs else {}
            args = tree_map(lambda each: each.cpu() if torch.is_tensor(each) else each, args)
            result.copy_(function(*args, **kwargs | moved | {"generator": self.generator}))
        return result


@every_agent
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_a_device_agrees_with_the_cpu(agent, device):
    def losses(device):
        algorithm = make_algorithm(agent, device=device)
        with CpuRandomness(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            return totals(train(algorithm)).cpu()

    torch.testing.assert_close(losses(device), losses("cpu"), rtol=2e-3, atol=1e-4)
