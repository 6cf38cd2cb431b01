"""Every registered environment that needs nothing but its name."""

import pytest

from marl_zoo.envs.catalog import ENVS

STANDALONE = [name for name in ENVS if ENVS[name].standalone]
CONTINUOUS = [
    pytest.param(name, {"continuous_actions": True}, id=f"{name}-continuous")
    for name in STANDALONE
    if "continuous_actions" in ENVS[name].env_class.Config.model_fields
]
every_env = pytest.mark.parametrize(
    ("name", "settings"), [pytest.param(name, {}, id=name) for name in STANDALONE] + CONTINUOUS
)
