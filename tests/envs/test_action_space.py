import torch

from marl_zoo.envs.action_space import ActionSpace
from marl_zoo.envs.spec import EnvSpec


def test_shares_are_a_softmax_within_each_split():
    spec = EnvSpec(
        name="uneven",
        agents=("a", "b"),
        obs_sizes=(1, 1),
        state_size=1,
        action_kind="splits",
        action_sizes=(6, 3),
        splits=((2, 4), (3,)),
        horizon=1,
    )
    scores = torch.randn(5, 7, 2, 6, generator=torch.Generator().manual_seed(0))
    expected = torch.zeros_like(scores)
    for agent, span in ((0, slice(0, 2)), (0, slice(2, 6)), (1, slice(0, 3))):
        expected[..., agent, span] = scores[..., agent, span].softmax(-1)
    torch.testing.assert_close(ActionSpace(spec).shares(scores), expected)
    torch.testing.assert_close(ActionSpace(spec).shares(scores[0, 0]), expected[0, 0])
