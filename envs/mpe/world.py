"""What the particle environments have in common."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from pydantic import Field, PositiveInt

from marl_zoo.envs.base import EnvConfig, Frame
from marl_zoo.envs.kernel_env import KernelEnv
from marl_zoo.envs.mpe.physics import N_MOVES, Particles
from marl_zoo.envs.spec import ActionKind

MAX_PARTICLES = 1_000
PICTURE_SIZE = 480
OVERSAMPLING = 2


class ParticleConfig(EnvConfig):
    n_agents: int = Field(3, ge=1, le=MAX_PARTICLES)
    horizon: PositiveInt = 25
    continuous_actions: bool = False

    @classmethod
    def suiting(cls, action_kinds: Sequence[ActionKind]) -> dict[str, Any]:
        usable = [kind for kind in action_kinds if kind != "splits"]
        return {"continuous_actions": usable[:1] == ["box"]}

    def action_spec(self) -> dict[str, Any]:
        """The fields of `EnvSpec` that describe actions."""
        sizes = {"action_sizes": (N_MOVES,) * self.n_agents}
        if not self.continuous_actions:
            return {"action_kind": "discrete", **sizes}
        low, high = (((bound,) * N_MOVES,) * self.n_agents for bound in (0.0, 1.0))
        return {"action_kind": "box", "action_low": low, "action_high": high, **sizes}


class ParticleWorld(KernelEnv):
    looks: list[tuple[float, str]]
    """Each particle's radius and colour in a picture."""

    def particles(self, moving: int, solid: int, local_ratio: float = 0.0) -> Particles:
        """Tensors for the particles of `looks`; the first `solid` ones collide."""
        return Particles(
            **self.common_tensors(),
            position=self.zeros(len(self.looks), 2, dtype=torch.float64),
            velocity=self.zeros(moving, 2, dtype=torch.float64),
            force=self.zeros(moving, 2, dtype=torch.float64),
            contacts=self.zeros(),
            radius=self.table([radius for radius, _ in self.looks[:solid]], torch.float64),
            horizon=self.table([self.spec.horizon], torch.long),
            local_ratio=self.table([local_ratio], torch.float64),
        )

    def render(self, index: int = 0) -> Frame:
        from PIL import Image, ImageDraw

        position = self.tensors.position[index].cpu().numpy()
        half = PICTURE_SIZE * OVERSAMPLING / 2
        # Agents may wander off, and the picture then widens to keep them in view.
        scale = half / max(1.4, float(np.abs(position).max()) + 0.2)
        picture = Image.new("RGB", (int(2 * half),) * 2, "white")
        pen = ImageDraw.Draw(picture, "RGBA")
        pen.rectangle([half - scale] * 2 + [half + scale] * 2, outline="#d0d0d0", width=3)
        for (x, y), (radius, colour) in reversed(list(zip(position, self.looks, strict=True))):
            pen.circle((half + scale * x, half - scale * y), scale * radius, colour, "#303030", 2)
        return np.array(picture.reduce(OVERSAMPLING))
