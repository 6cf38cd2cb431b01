"""SMAC's scripted heuristic (Samvelyan et al. 2019)."""

import torch

from marl_zoo.envs.base import Controller, TimeStep
from marl_zoo.envs.smac import columns as c
from marl_zoo.envs.smac.interface import FIRST_TARGET, NO_OP
from marl_zoo.envs.smac.simulator import BattleSimulator


class AttackClosest(Controller):
    """Each agent attacks the closest enemy, however far away, until that enemy is dead.

    A healer likewise stays with the closest wounded ally until it is well.
    """

    def __init__(self, env: BattleSimulator) -> None:
        super().__init__(env)
        agents, arrays = env.spec.n_agents, env.tensors
        self.healer = arrays.stats[:agents, c.HEAL_RATE] > 0
        self.possible = arrays.pairs[:agents, :, c.EFFECT] > 0
        self.max_health = arrays.stats[:, c.MAX_HEALTH]
        self.chosen = torch.zeros(
            env.num_envs, *self.possible.shape, dtype=torch.bool, device=self.possible.device
        )

    def step(self, now: TimeStep) -> TimeStep:
        env: BattleSimulator = self.env
        agents, units = env.spec.n_agents, env.tensors.units
        health, place = units[:, None, :, c.HEALTH], units[..., c.X : c.Y + 1]
        needless = self.healer[:, None] & (health >= self.max_health)
        eligible = self.possible & (health > 0) & ~needless
        distance = (place[:, :agents, None] - place[:, None]).norm(dim=-1)
        rank = distance.masked_fill(self.chosen, -1).masked_fill(~eligible, torch.inf)
        target = rank.argmin(-1, keepdim=True)
        self.chosen = torch.zeros_like(eligible).scatter(-1, target, True) & eligible
        action = FIRST_TARGET + target.squeeze(-1) - agents * ~self.healer
        return env.step_unmasked(torch.where(eligible.any(-1), action, NO_OP))
