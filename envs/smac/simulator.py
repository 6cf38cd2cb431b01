"""SMAC's interface (Samvelyan et al. 2019) over a built-in battle simulator."""

from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from pydantic import model_validator
from torch import Tensor

from marl_zoo.envs.base import Frame, TimeStep
from marl_zoo.envs.kernel_env import KernelEnv
from marl_zoo.envs.smac import columns as c
from marl_zoo.envs.smac.battle import load_battle, load_map
from marl_zoo.envs.smac.columns import Arrays
from marl_zoo.envs.smac.interface import (
    FIRST_TARGET,
    MOVES,
    Sizes,
    SmacConfig,
    battle_metrics,
    battle_spec,
)
from marl_zoo.envs.smac.kernel import advance_battle, start_battle
from marl_zoo.envs.smac.tables import build_tables, line_up

NOTE = "Results from the built-in battle simulator, not from StarCraft II."


class SimulatorConfig(SmacConfig):
    input_files: ClassVar[tuple[str, ...]] = ("battle",)

    map_name: str | None = None
    battle: Path | None = None
    """A YAML file that describes a battle of your own."""

    @model_validator(mode="after")
    def _names_one_battle(self) -> Self:
        if (self.map_name is None) == (self.battle is None):
            raise ValueError(
                "Choose one battle: a built-in one such as --env smac_sim_3m, "
                "or your own with --env smac_sim --env-kwargs battle=FILE.yaml"
            )
        return self


class BattleSimulator(KernelEnv):
    """An unavailable action counts as "stop". SMAC would raise an error, which a GPU cannot."""

    Config = SimulatorConfig
    tensors: Arrays

    def __init__(self, name: str, config: SimulatorConfig, **batch: Any) -> None:
        super().__init__(name, config, **batch)
        battle = load_battle(config.battle) if config.battle else load_map(str(config.map_name))
        self.soldiers = line_up(battle)
        tables = build_tables(battle, self.soldiers, config.continuing_episode)

        count, agents = len(self.soldiers), sum(soldier.ally for soldier in self.soldiers)
        enemies, bits = count - agents, len(battle.type_bits)
        has_healers = any(soldier.kind.healing for soldier in self.soldiers[:agents])
        ally_traits = int(tables["rules"][c.ALLY_SHIELDS]) + bits
        enemy_traits = int(tables["rules"][c.ENEMY_SHIELDS]) + bits
        actions = FIRST_TARGET + max(enemies, agents if has_healers else 0)
        sizes = Sizes(
            n_agents=agents,
            n_enemies=enemies,
            move_width=MOVES,
            enemy_width=5 + enemy_traits,
            ally_width=5 + ally_traits,
            own_width=1 + ally_traits,
            state_size=agents * (4 + ally_traits + actions) + enemies * (3 + enemy_traits),
            n_actions=actions,
            limit=battle.limit,
        )
        self.spec = battle_spec(name, sizes, has_healers=has_healers, note=NOTE)

        constants = {field: torch.tensor(table) for field, table in tables.items()}
        self._constants = set(constants)
        tensors = Arrays(
            **self.common_tensors(),
            **{field: self.table(table, table.dtype) for field, table in constants.items()},
            unmasked=self.table([False], torch.bool),
            units=self.zeros(count, c.UNIT_COLUMNS, dtype=torch.float64),
            neighbours=self.zeros(count, count, dtype=torch.uint8),
            touching=self.zeros(count, dtype=torch.uint8),
            shaped_reward=self.zeros(agents),
            won=self.zeros(dtype=torch.bool),
        )
        # Until its first reset, a battle counts as finished, so the kernel never reads it.
        tensors.terminated.fill_(True)
        self.bind(tensors, start_battle, advance_battle)

    def time_step(self) -> TimeStep:
        return super().time_step()._replace(shaped_reward=self.fresh(self.tensors.shaped_reward))

    def step(self, action: Tensor) -> TimeStep:
        self.tensors.shaped_reward.zero_()  # for the finished battles, which the kernel skips
        return super().step(action)

    def step_unmasked(self, action: Tensor) -> TimeStep:
        """Step as SMAC's heuristic does: targets may be out of range, and 0 keeps the order."""
        self.tensors.unmasked.fill_(True)
        try:
            return self.step(action)
        finally:
            self.tensors.unmasked.fill_(False)

    def episode_metrics(self) -> dict[str, Tensor]:
        dead, agents = self.fresh(self.tensors.units[..., c.HEALTH] <= 0), self.spec.n_agents
        won = self.fresh(self.tensors.won)
        return battle_metrics(won, dead[:, :agents].sum(1), dead[:, agents:].sum(1))

    def render(self, index: int = 0) -> Frame:
        from marl_zoo.envs.smac.picture import draw_battle

        live = self.tensors
        units, cells = live.units[index].cpu().numpy(), live.cells[0].cpu().numpy()
        return draw_battle(self.soldiers, units, cells, int(live.steps[index]))

    def _saved_tensors(self) -> dict[str, Tensor]:
        unsaved = self._constants | {"neighbours", "touching"}
        return {k: tensor for k, tensor in super()._saved_tensors().items() if k not in unsaved}
