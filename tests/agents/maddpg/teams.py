"""Small teams with unequal spaces, and batches for them."""

import torch

from marl_zoo.agents.catalog import find_agent
from marl_zoo.agents.maddpg.algorithm import Maddpg
from marl_zoo.agents.maddpg.replay import Situation, Transitions
from marl_zoo.envs.action_features import ActionFeatures
from marl_zoo.envs.action_space import ActionSpace
from tests.agents.synthetic import make_spec, random_step

SIZES = {"obs_sizes": (6, 4, 6), "action_sizes": (5, 2, 5), "entities": ()}
WIDE, NARROW = (-1.0, 0.0, 2.0, -3.0, 0.0), (0.5, -2.0)
SPECS = {
    "discrete": make_spec(**SIZES),
    "splits": make_spec(**SIZES, action_kind="splits", splits=((2, 3), (2,), (2, 3))),
    "box": make_spec(
        **SIZES,
        action_kind="box",
        action_low=(WIDE, NARROW, WIDE),
        action_high=tuple(tuple(low + 3 for low in lows) for lows in (WIDE, NARROW, WIDE)),
    ),
}


class Congestion(ActionFeatures):
    """Features in which the agents' actions interact."""

    def forward(self, state, action):
        return (1 + action).prod(-2) * state[:, : action.shape[-1]]


def build(agent, spec, preset="paper", features=None, **changes):
    small = {"actor_layers": (8,), "critic_layers": (8, 6), "action_features": bool(features)}
    config = find_agent(agent).configure("synthetic", preset, small | changes)
    torch.manual_seed(0)
    return Maddpg(
        spec,
        config,
        device=torch.device("cpu"),
        generator=torch.Generator().manual_seed(0),
        action_features=features,
    )


def random_batch(spec, size=32, seed=0, death_rate=0.2):
    generator = torch.Generator().manual_seed(seed)
    observed = torch.arange(spec.obs_size) < torch.tensor(spec.obs_sizes).unsqueeze(-1)

    def situation():
        alive = torch.rand(size, spec.n_agents, generator=generator) >= death_rate
        step = random_step(spec, alive, generator)
        return Situation(step.obs * observed, step.state, step.action_mask, alive)

    now = situation()
    noise = torch.rand(now.action_mask.shape, generator=generator)
    return Transitions(
        now,
        ActionSpace(spec).from_uniform(noise, now.action_mask),
        reward=torch.randn(size, spec.n_agents, generator=generator),
        discount=0.9 * (torch.rand(size, generator=generator) > 0.2),
        after=situation(),
        intended=ActionSpace(spec).from_uniform(1 - noise, now.action_mask)
        if spec.action_kind != "discrete"
        else torch.zeros_like(noise),
    )
