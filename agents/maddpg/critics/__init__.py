"""Centralised critics by name."""

from marl_zoo.agents.maddpg.critics.attention import AttentionCritic
from marl_zoo.agents.maddpg.critics.base import Critic
from marl_zoo.agents.maddpg.critics.dense import DenseCritic
from marl_zoo.agents.maddpg.critics.k_head import KHeadCritic
from marl_zoo.agents.maddpg.inputs import CriticInput
from marl_zoo.envs.registry import Registry

__all__ = ["CRITICS", "Critic", "CriticInput", "register_critic"]

CRITICS: Registry[type[Critic]] = Registry(
    "critic", {"dense": DenseCritic, "attention": AttentionCritic, "k_head": KHeadCritic}
)


def register_critic(name: str, critic: type[Critic]) -> None:
    """Make `critic` a choice for the hyperparameter `critic`."""
    CRITICS.register(name, critic)
