"""The rule baseline of the particle worlds."""

import torch

from marl_zoo.envs.base import Controller, TimeStep
from marl_zoo.envs.mpe.navigation import ACCELERATION
from marl_zoo.envs.mpe.physics import COASTING, TIME_STEP

STRIDE = COASTING * ACCELERATION * TIME_STEP
"""How far one full push moves the place where a navigating agent would come to rest."""


class GreedyPursuit(Controller):
    """Each agent heads for the prey, or for its nearest landmark, and brakes to stop on it."""

    centralised = False

    def step(self, now: TimeStep) -> TimeStep:
        spec = self.env.spec
        group = next(group for group in spec.entities if group.name in ("prey", "landmarks"))
        targets = group.features(now.obs)[..., :2]
        nearest = targets.square().sum(-1, keepdim=True).argmin(-2, keepdim=True)
        offset = targets.take_along_dim(nearest, -2).squeeze(-2)
        if group.name == "landmarks":
            push = (offset - COASTING * now.obs[..., :2]) / STRIDE
            push = push / push.abs().amax(-1, keepdim=True).clamp(min=1)
        else:
            push = offset / offset.abs().amax(-1, keepdim=True).clamp(min=1e-9)
        x, y = push.unbind(-1)
        # Staying beats a discrete move that would overshoot by more than it gains.
        strengths = torch.stack([torch.full_like(x, 0.5), -x, x, -y, y], -1).clamp(min=0)
        action = strengths if spec.action_kind == "box" else strengths.argmax(-1)
        after: TimeStep = self.env.step(action)
        return after
