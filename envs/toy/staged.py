"""Games that are a few payoff tables, small enough to solve by hand."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from marl_zoo.envs.base import BatchedEnv, Frame, TimeStep
from marl_zoo.envs.spec import EnvSpec

END = -1
PICTURE_SIZE = 480
MARGIN = 48


class StagedGame(BatchedEnv):
    """Starts in stage 0. Every agent observes the stage, one-hot, and gets the team's payoff."""

    def set_rules(self, payoff: Tensor, next_stage: Tensor, stage_names: Sequence[str]) -> None:
        """Both tables are indexed by the stage, then by each agent's action."""
        n_stages, *action_sizes = payoff.shape
        n_agents = len(action_sizes)
        self.spec = EnvSpec(
            name=self.name,
            agents=tuple(f"agent_{i}" for i in range(n_agents)),
            obs_sizes=(n_stages,) * n_agents,
            state_size=n_stages,
            action_kind="discrete",
            action_sizes=tuple(action_sizes),
            horizon=1 if n_stages == 1 else 2,
        )
        self._stage_names = stage_names
        self._payoff = payoff.to(self.device, torch.float32)
        self._next_stage = next_stage.to(self.device)
        self._one_hot = torch.eye(n_stages, device=self.device)
        self._mask = self.spec.real_actions().to(self.device)
        self._stage = torch.zeros(self.num_envs, dtype=torch.long, device=self.device)
        self._finished = torch.zeros(self.num_envs, dtype=torch.bool, device=self.device)
        self._reward = torch.zeros(self.num_envs, device=self.device)
        self._action = torch.zeros(self.num_envs, n_agents, dtype=torch.long, device=self.device)

    def _reset(self, mask: Tensor) -> TimeStep:
        for tensor in (self._stage, self._finished, self._reward):
            tensor.masked_fill_(mask, 0)
        return self._time_step()

    def step(self, action: Tensor) -> TimeStep:
        self.spec.check_action(action, self.num_envs)
        self._action = torch.where(self._finished.unsqueeze(-1), self._action, action)
        cell = (self._stage, *self._action.unbind(-1))
        self._reward = self._payoff[cell].masked_fill(self._finished, 0)
        following = self._next_stage[cell]
        self._finished = following == END
        self._stage = torch.where(self._finished, self._stage, following)
        return self._time_step()

    def _time_step(self) -> TimeStep:
        state, n_agents = self._one_hot[self._stage], self.spec.n_agents
        return TimeStep(
            obs=state.unsqueeze(1).repeat(1, n_agents, 1),
            state=state,
            action_mask=self.current_action_mask(),
            alive=torch.ones_like(self._action, dtype=torch.bool),
            reward=self._reward.unsqueeze(1).repeat(1, n_agents),
            terminated=self._finished.clone(),
            truncated=torch.zeros_like(self._finished),
        )

    def current_action_mask(self) -> Tensor:
        return self._mask.repeat(self.num_envs, 1, 1)

    def _saved_tensors(self) -> dict[str, Tensor]:
        return {
            "stage": self._stage,
            "finished": self._finished,
            "reward": self._reward,
            "action": self._action,
        }

    def render(self, index: int = 0) -> Frame:
        """The stage's payoffs, a row per action of agent 0, with the final choice marked."""
        from PIL import Image, ImageDraw

        stage = int(self._stage[index])
        payoff = self._payoff[stage].cpu()
        table = payoff.reshape(len(payoff), -1).numpy()
        played = np.ravel_multi_index(self._action[index].tolist(), payoff.shape)
        height, width = (PICTURE_SIZE - 2 * MARGIN) / np.array(table.shape)
        picture = Image.new("RGB", (PICTURE_SIZE, PICTURE_SIZE), "white")
        pen = ImageDraw.Draw(picture)
        title = (PICTURE_SIZE / 2, MARGIN / 2)
        pen.text(title, self._stage_names[stage], "black", anchor="mm", font_size=22)
        font_size = max(1, min(28, width / 4, height / 2))
        finished = bool(self._finished[index])
        for cell, ((row, column), value) in enumerate(np.ndenumerate(table)):
            x, y = MARGIN + column * width, MARGIN + row * height
            fill = "#f0e442" if finished and cell == played else "#f4f4f4"
            pen.rectangle((x, y, x + width, y + height), fill, "#707070")
            centre = (x + width / 2, y + height / 2)
            pen.text(centre, f"{value:g}", "black", anchor="mm", font_size=font_size)
        return np.array(picture)
