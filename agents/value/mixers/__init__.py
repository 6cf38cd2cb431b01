"""Mixers combine the agents' utilities into the values that are trained."""

from marl_zoo.agents.value.mixers.base import Mixer, chosen
from marl_zoo.agents.value.mixers.independent import Independent
from marl_zoo.agents.value.mixers.qmix import Qmix
from marl_zoo.agents.value.mixers.qplex import FlooredQplex, Qplex
from marl_zoo.agents.value.mixers.vdn import Vdn
from marl_zoo.envs.registry import Registry

__all__ = ["MIXERS", "Mixer", "chosen", "register_mixer"]

MIXERS: Registry[type[Mixer]] = Registry(
    "mixer",
    {
        "independent": Independent,
        "vdn": Vdn,
        "qmix": Qmix,
        "qplex": Qplex,
        "floored_qplex": FlooredQplex,
    },
)


def register_mixer(name: str, mixer: type[Mixer]) -> None:
    """Make `mixer` available as the hyperparameter `mixer=name`."""
    MIXERS.register(name, mixer)
