"""A zoo of multi-agent reinforcement learning agents behind one trainer."""

from marl_zoo.agents.catalog import register_agent
from marl_zoo.callbacks import Callback
from marl_zoo.envs.catalog import make_batched, register_baseline, register_env
from marl_zoo.envs.errors import UserError
from marl_zoo.envs.views.parallel import make
from marl_zoo.evaluation import Evaluator
from marl_zoo.loading import load
from marl_zoo.trainer import Trainer

__all__ = [
    "Callback",
    "Evaluator",
    "Trainer",
    "UserError",
    "load",
    "make",
    "make_batched",
    "register_agent",
    "register_baseline",
    "register_env",
]
