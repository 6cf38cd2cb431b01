"""Finds oxwhirl/smac, and reads a map's sizes from it. None of this needs the game."""

import inspect
from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from marl_zoo.envs.errors import UserError, unknown
from marl_zoo.envs.smac.interface import Sizes

INSTALL = "pip install git+https://github.com/oxwhirl/smac.git"
GAME_STEPS = (
    "install StarCraft II, point SC2PATH at it, and copy the package's SMAC_Maps folder "
    "(with 5s10z.SC2Map from wjh720/QPLEX, if wanted) into $SC2PATH/Maps"
)
MAP_5S10Z = {
    "n_agents": 15,
    "n_enemies": 15,
    "limit": 200,
    "a_race": "P",
    "b_race": "P",
    "unit_type_bits": 2,
    "map_type": "stalkers_and_zealots",
}


def cannot_play(map_name: str, cause: str, fix: str) -> UserError:
    return UserError(
        f"smac_{map_name} is the real game, but {cause}. To fix that, {fix}.\n"
        f"Or use the built-in simulator, which needs none of this: --env smac_sim_{map_name}."
    )


def _import_package(map_name: str) -> Any:
    steps = f"run `{INSTALL}`, {GAME_STEPS}"
    if find_spec("smac") is None:
        raise cannot_play(map_name, "oxwhirl/smac is not installed", steps)
    try:
        return import_module("smac.env")
    except (ImportError, TypeError) as error:  # TypeError: a protobuf too new for the bindings
        if getattr(error, "name", None) == "smac.env":
            cause = "the `smac` found is another package (PyPI's is SMAC3, an optimiser)"
            raise cannot_play(map_name, cause, f"run `pip uninstall smac`, {steps}") from None
        cause = f"importing oxwhirl/smac failed ({str(error).splitlines()[0]})"
        raise cannot_play(map_name, cause, f"run `{INSTALL} 'protobuf<3.21'`") from None


def make_game(map_name: str, options: Mapping[str, Any], seed: int | None = None) -> Any:
    """A `StarCraft2Env` that has not been launched."""
    game_class = _import_package(map_name).StarCraft2Env
    maps = import_module("smac.env.starcraft2.maps.smac_maps")
    if "5s10z" not in maps.map_param_registry:
        maps.map_param_registry["5s10z"] = MAP_5S10Z
        # pysc2 finds a map among the living subclasses, so the module keeps this one alive.
        setattr(maps, "5s10z", type("5s10z", (maps.SMACMap,), {"filename": "5s10z"}))
    if map_name not in maps.map_param_registry:
        raise unknown("map", map_name, maps.map_param_registry)

    # `continuing_episode` only makes the package say when it was the time limit that struck.
    ours = {"map_name": map_name, "seed": seed, "continuing_episode": True}
    parameters = inspect.signature(game_class).parameters
    for name in options:
        if name in ours or name not in parameters:
            raise unknown("environment setting", name, {*parameters} - {"seed"})
    return game_class(**ours, **options)


def read_sizes(game: Any) -> Sizes:
    info = game.get_env_info()
    n_enemies, enemy_width = game.get_obs_enemy_feats_size()
    # With the time step in them, observations are one longer than the package reports.
    unreported = int(game.obs_timestep_number)
    return Sizes(
        n_agents=info["n_agents"],
        n_enemies=n_enemies,
        move_width=game.get_obs_move_feats_size(),
        enemy_width=enemy_width,
        ally_width=game.get_obs_ally_feats_size()[1],
        own_width=game.get_obs_own_feats_size() + unreported,
        state_size=info["state_shape"] + unreported * game.obs_instead_of_state * info["n_agents"],
        n_actions=info["n_actions"],
        limit=info["episode_limit"],
    )
