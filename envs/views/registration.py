"""Makes `gymnasium.make("marl_zoo/<name>-v0")` and `gymnasium.make_vec` work."""

import gymnasium
from gymnasium.envs.registration import ENV_ID_RE

from marl_zoo.envs.catalog import ENVS


def register_with_gymnasium() -> None:
    """Add every environment that Gymnasium does not know yet, and whose name it accepts."""
    for name in ENVS:
        env_id = f"marl_zoo/{name}-v0"
        if env_id not in gymnasium.registry and ENV_ID_RE.fullmatch(env_id):
            gymnasium.register(
                env_id,
                entry_point="marl_zoo.envs.views.team:TeamEnv",
                vector_entry_point="marl_zoo.envs.views.team:TeamVectorEnv",
                kwargs={"env": name},
            )
