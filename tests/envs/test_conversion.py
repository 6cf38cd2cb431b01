import numpy as np
import pytest
import torch

from marl_zoo.envs.conversion import team_layout
from marl_zoo.envs.errors import UserError
from marl_zoo.envs.observations import read_observation
from marl_zoo.envs.spec import EnvSpec

UNEQUAL = {"name": "test", "agents": ("a", "b"), "obs_sizes": (1, 2), "state_size": 1, "horizon": 5}
DISCRETE = EnvSpec(**UNEQUAL, action_kind="discrete", action_sizes=(3, 2))
MASKED = EnvSpec(**UNEQUAL, action_kind="discrete", action_sizes=(3, 2), has_masks=True)
SPLITS = EnvSpec(**UNEQUAL, action_kind="splits", action_sizes=(2, 5), splits=((2,), (3, 2)))


def read(spec, observation):
    return read_observation(spec, observation, torch.device("cpu"))


@pytest.mark.parametrize(
    ("observation", "action"),
    [
        ({"b": [2, 3], "a": [1], "opponent": [9]}, {"a": 2, "b": 1}),
        (([1], np.array([2.0, 3.0])), (2, 1)),
        ({"obs": np.array([1, 2, 3]), "state": [0]}, np.array([2, 1])),
        (np.array([[1, 0], [2, 3]]), np.array([2, 1])),
        (torch.tensor([[[1, 0], [2, 3]]]), np.array([[2, 1]])),
        ({"obs": [[1, 2, 3]]}, np.array([[2, 1]])),
        ({"a": [[1]], "b": [[2, 3]]}, {"a": np.array([2]), "b": np.array([1])}),
    ],
)
def test_every_form_is_read_alike_and_answered_in_kind(observation, action):
    seen = read(DISCRETE, observation)
    assert seen.obs.tolist() == [[[1, 0], [2, 3]]]
    assert seen.action_mask.tolist() == [[[True, True, True], [True, True, False]]]
    assert repr(seen.write_action(torch.tensor([[2, 1]]))) == repr(action)


def test_a_missing_agent_sees_nothing_and_gets_no_action():
    seen = read(MASKED, {"b": {"observation": [2, 3], "action_mask": [0, 1]}})
    assert seen.obs.tolist() == [[[0, 0], [2, 3]]]
    assert seen.action_mask.tolist() == [[[True, False, False], [False, True, False]]]
    assert seen.write_action(torch.tensor([[0, 1]])) == {"b": 1}


@pytest.mark.parametrize(
    ("spec", "observation", "message"),
    [
        (DISCRETE, {"a": [1, 2], "b": [2, 3]}, r"a's observation to have shape \(1,\), not \(2,\)"),
        (DISCRETE, {"agent_0": [1]}, "none of the agents a, b"),
        (DISCRETE, ([1],), "2 agents' observations, not 1"),
        (DISCRETE, (({"a": [1]}), {}), "to be an array"),
        (DISCRETE, {"obs": np.zeros(4)}, r"'obs' to have shape \(3,\)"),
        (DISCRETE, {"a": [[1], [1]], "b": [2, 3]}, "different batch sizes"),
        (DISCRETE, np.zeros(3), r"shape \(2, 2\)"),
        (MASKED, {"a": [1], "b": [2, 3]}, "has action masks"),
        (MASKED, {"obs": np.zeros(3)}, "has action masks"),
        (MASKED, np.zeros((2, 2)), "has action masks"),
    ],
)
def test_a_wrong_observation_is_explained(spec, observation, message):
    with pytest.raises(UserError, match=message):
        read(spec, observation)


def test_any_weights_become_splits():
    layout = team_layout(SPLITS)
    action = layout.read_joint_action([0, 0, 2, -1, 6, 0.3, 0.7], layout.real_actions)
    np.testing.assert_allclose(action, [[0.5, 0.5, 0, 0, 0], [0.25, 0, 0.75, 0.3, 0.7]])
    with pytest.raises(UserError, match="NaN"):
        layout.read_joint_action([np.nan] * 7, layout.real_actions)
