"""One copy of the real game, as a worker process holds it, guarded against SMAC's pitfalls."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from marl_zoo.envs.errors import UserError
from marl_zoo.envs.smac.interface import NO_OP, STOP
from marl_zoo.envs.smac.package import GAME_STEPS, cannot_play, make_game

MAX_CRASHES_IN_A_ROW = 5


class Report(NamedTuple):
    obs: NDArray[np.float32]
    state: NDArray[np.float32]
    action_mask: NDArray[np.bool_]
    reward: float = 0.0
    shaped_reward: float = 0.0
    over: bool = False
    timed_out: bool = False
    crashed: bool = False
    won: bool = False
    dead_allies: int = 0
    dead_enemies: int = 0


class GameProcess:
    def __init__(self, map_name: str, options: Mapping[str, Any]) -> None:
        self._map_name, self._options = map_name, options
        self._game: Any = None
        self._has_finished_an_episode = False
        self._crashes = 0

    def reset(self, seed: int) -> Report:
        """Start an episode. The seed counts only when the game has to be launched."""
        while True:
            if self._has_finished_an_episode:
                self._game.reset()
            else:
                # Until an episode has finished, each reset of one `StarCraft2Env` would leak a
                # game process and shrink all rewards. So we start afresh.
                self._launch(seed)
            if not self._game.force_restarts:
                break
            self._note_crash()
        self._worth = self._lowest_worth = self._enemy_worth()
        self._latest = self._observe()
        return self._latest

    def step(self, actions: Sequence[int]) -> Report:
        game = self._game
        # A list of our own, too: the package's heuristic writes into the one that it is given.
        allowed = [
            action if 0 <= action < len(mask) and mask[action] else NO_OP if mask[NO_OP] else STOP
            for action, mask in zip(actions, self._latest.action_mask, strict=True)
        ]
        reward, over, info = game.step(allowed)
        if over and not info:  # the game crashed, and what it would show now is stale
            self._note_crash()
            return Report(*self._latest[:3], crashed=True)
        if over:
            self._has_finished_an_episode, self._crashes = True, 0
        self._latest = self._observe()._replace(
            reward=reward,
            shaped_reward=reward - self._payment_for_regrowth(),
            over=over,
            timed_out=info.get("episode_limit", False),
            won=info["battle_won"],
            dead_allies=info["dead_allies"],
            dead_enemies=info["dead_enemies"],
        )
        return self._latest

    def close(self) -> None:
        game, self._game = self._game, None
        self._has_finished_an_episode = False
        if game is not None:
            game.close()

    def _launch(self, seed: int) -> None:
        self.close()
        self._game = make_game(self._map_name, self._options, seed)
        try:
            self._game.reset()
        except Exception as error:  # pysc2 has a different error for each thing that is missing
            cause = f"it did not start ({type(error).__name__}: {' '.join(str(error).split())})"
            raise cannot_play(self._map_name, cause, GAME_STEPS) from None

    def _note_crash(self) -> None:
        self.close()
        self._crashes += 1
        if self._crashes == MAX_CRASHES_IN_A_ROW:
            raise UserError(
                f"StarCraft II crashed in {MAX_CRASHES_IN_A_ROW} episodes in a row. "
                "Check its installation, and that there is memory for num_envs copies of it."
            )

    def _observe(self) -> Report:
        game = self._game
        return Report(
            np.array(game.get_obs(), np.float32),
            np.array(game.get_state(), np.float32),
            np.array(game.get_avail_actions(), bool),
        )

    def _enemy_worth(self) -> NDArray[np.float64]:
        kill, enemies = self._game.reward_death_value, self._game.enemies.values()
        return np.array(
            [each.health + each.shield + kill if each.health else 0 for each in enemies]
        )

    def _payment_for_regrowth(self) -> float:
        """What SMAC paid in this step beyond the simulator's shaped reward."""
        game, worth = self._game, self._enemy_worth()
        fall, progress = (self._worth - worth).sum(), (self._lowest_worth - worth).clip(0).sum()
        self._worth, self._lowest_worth = worth, np.minimum(worth, self._lowest_worth)
        if game.reward_sparse or not game.reward_only_positive:
            return 0.0
        scale = game.reward_scale_rate / game.max_reward if game.reward_scale else 1
        return float((abs(fall) - progress) * scale)
