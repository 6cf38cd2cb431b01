"""A tape gives what running the function gives, to the last bit."""

import pytest
import torch
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from marl_zoo.agents import tape
from marl_zoo.agents.catalog import find_agent
from marl_zoo.agents.maddpg.critics.dense import DenseCritic
from marl_zoo.agents.recorded_update import keep_learning_rates_on_device
from marl_zoo.agents.tape import Taped
from marl_zoo.envs.devices import torch_threads
from tests.tiny import small_trainer

PYMARL = {"recurrent": True, "optimizer": "rmsprop"}


def counted(function):
    def counting(*arguments):
        counting.calls += 1
        return function(*arguments)

    counting.calls = 0
    return counting


@pytest.mark.parametrize(
    ("agent", "env", "changes", "threads"),
    [
        ("att_maddpg", "packet_routing_small", {}, 1),
        ("att_maddpg", "packet_routing_xlarge", {}, 1),
        ("maddpg", "cooperative_navigation", {"batch_size": 256}, 1),  # reaches the product kernel
        ("maddpg", "cooperative_navigation", {"batch_size": 256}, 3),
        ("ps_maddpg", "smac_sim_3m", {}, 1),  # draws random numbers
        ("khead_maddpg", "predator_prey", {}, 1),
        ("qmix", "cooperative_navigation", PYMARL, 1),
        ("qmix", "cooperative_navigation", PYMARL, 3),
        *((agent, "cooperative_navigation", {}, 1) for agent in ("qplex", "qtran", "cw_qmix")),
    ],
)
def test_taped_training_equals_direct_training(agent, env, changes, threads, monkeypatch):
    kind = find_agent(agent).trainable
    update = counted(kind.update)
    monkeypatch.setattr(kind, "update", update)
    states = []
    for taped in (True, False):
        if not taped:
            monkeypatch.setattr(kind, "repeats_itself", False)
        learner = small_trainer(agent, env, changes=changes).learner
        keep_learning_rates_on_device(learner.algorithm)  # so that both sides round them alike
        metrics, update.calls = [], 0
        with torch_threads(threads):
            while len(metrics) < 8:
                metrics += learner.advance(2000)
        assert update.calls == (tape.PATIENCE if taped else len(metrics))
        states.append((learner.algorithm.state_dict(), metrics))
    torch.testing.assert_close(*states, rtol=0, atol=0)


def replace_weights(algorithm):
    vector_to_parameters(
        parameters_to_vector(algorithm.parameters()).detach(), algorithm.parameters()
    )


def replace_config(algorithm):
    algorithm.config = algorithm.config.model_copy(update={"tau": 0.5, "logit_penalty": 1.0})


def replace_learning_rate(algorithm):
    algorithm.schedule = lambda *_: None
    algorithm.optimizers["actor"].param_groups[0]["lr"] = 0.25


def add_hook(algorithm):
    noise = iter(range(1000))
    next(algorithm.policy.parameters()).register_hook(lambda gradient: gradient + next(noise))


@pytest.mark.parametrize(
    "change", [replace_weights, replace_config, replace_learning_rate, add_hook]
)
def test_a_change_in_mid_run_takes_effect(change):
    states = []
    for taped in (True, False):
        learner = small_trainer().learner
        algorithm = learner.algorithm
        keep_learning_rates_on_device(algorithm)
        learner.update = learner.update if taped else algorithm.update
        while algorithm.updates < 4:
            learner.advance(2000)
        change(algorithm)
        while algorithm.updates < 10:
            learner.advance(2000)
        states.append((algorithm.state_dict(), [each.grad for each in algorithm.parameters()]))
    torch.testing.assert_close(*states, rtol=0, atol=0)


def test_another_shape_is_recorded_anew():
    taped = Taped(lambda x: x.sum())
    sizes = [3] * 5 + [1] * 5 + [3, 4]
    assert [float(taped(torch.ones(size))) for size in sizes] == sizes


def test_views_state_and_reused_memory():
    def make():
        total = torch.zeros(4, 3)

        def function(given):
            grid = torch.zeros(4, 3)
            grid[1:].add_(given["x"].exp()[:3])
            turned = grid.clone().t_()
            total.add_(turned.T * given["x"].sin().cos())
            return turned.sort().indices, grid.unsqueeze_(0) + total

        return function

    direct, function = make(), counted(make())
    taped = Taped(function)
    for x in torch.randn(6, 4, 3):
        torch.testing.assert_close(taped({"x": x}), direct({"x": x}), rtol=0, atol=0)
    assert function.calls == tape.PATIENCE


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + 1 if x.sum() > 0 else x - 1,
        lambda x: x * x.max().item(),
        lambda x: x * max(x.tolist()),
        lambda x: x * float(x.numpy().max()),
        lambda x: x + torch.from_numpy(x.numpy() ** 2),
        lambda x: x[x > 0].sum(),
        lambda x: x.nonzero().sum() + x.relu().nonzero().sum(),
    ],
)
def test_work_that_passes_values_through_python_runs_directly(function):
    taped = Taped(function)
    for x in torch.randn(12, 5, generator=torch.Generator().manual_seed(0)):
        assert torch.equal(taped(x), function(x))


def test_large_work_runs_directly(monkeypatch):
    monkeypatch.setattr(tape, "MAX_BYTES", 100)
    function = counted(lambda x: x.exp().sum())
    taped = Taped(function)
    for x in torch.randn(5, 30):
        assert taped(x) == x.exp().sum()
    assert function.calls == 5


def test_code_of_the_users_runs_at_every_update(monkeypatch):
    class Counting(DenseCritic):
        calls = 0

        def forward(self, inputs):
            self.calls += 1
            return super().forward(inputs)

    monkeypatch.setattr("marl_zoo.agents.maddpg.algorithm.CRITICS", {"dense": Counting})
    algorithm = small_trainer("maddpg").learn().learner.algorithm
    assert algorithm.critic.calls == 2 * algorithm.updates > 10
