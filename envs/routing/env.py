"""The packet-routing simulator: fluid traffic, one control interval per step."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from marl_zoo.envs.base import BatchedEnv, Frame, Split, TimeStep
from marl_zoo.envs.routing import metrics
from marl_zoo.envs.routing.config import RoutingConfig
from marl_zoo.envs.routing.features import LinkLoads, balanced_shares
from marl_zoo.envs.routing.flows import TINY, Flows, queue, take
from marl_zoo.envs.routing.scenario import build_scenario
from marl_zoo.envs.spec import EnvSpec

if TYPE_CHECKING:
    import pandas as pd


class RoutingEnv(BatchedEnv):
    """Routers split traffic over paths; the team earns 1 − the maximum link utilisation (MLU).

    A router observes its own known demands, the last utilisation of the links on its candidate
    paths, and its last action. The state is all known demands, all utilisations and, where
    links have buffers, their backlogs.
    """

    Config = RoutingConfig
    action_features: LinkLoads

    def __init__(
        self,
        name: str,
        config: RoutingConfig,
        *,
        num_envs: int,
        device: torch.device,
        seed: int,
        split: Split,
    ) -> None:
        super().__init__(name, config, num_envs=num_envs, device=device, seed=seed, split=split)
        self.scenario = scenario = build_scenario(config, split, device)
        self.network = network = scenario.network
        self.traffic = scenario.traffic
        self.recorded_episodes = self.traffic.recorded_episodes
        self.flows = Flows(network).to(device)
        n_known, n_links, queues = self.traffic.n_known, len(network.capacity), scenario.buffer > 0
        yardstick = torch.tensor(balanced_shares(network, scenario.typical_matrix)).float()
        self.action_features = LinkLoads(
            network, self.flows, scenario.demand_scale, yardstick, n_known, queues=queues
        ).to(device)

        state_size = n_known * len(network.demands) + n_links * (1 + queues)
        visible = self._visible_columns(state_size)
        self.spec = EnvSpec(
            name=name,
            agents=network.agents,
            obs_sizes=tuple(map(len, visible)),
            state_size=state_size,
            action_kind="splits",
            action_sizes=tuple(map(sum, network.splits)),
            splits=network.splits,
            horizon=scenario.horizon,
            tail_metrics=("mlu",),
        )
        zero_column = state_size + self.flows.equal_action.numel()
        padded = [row + [zero_column] * (self.spec.obs_size - len(row)) for row in visible]
        self._obs_columns = torch.tensor(padded).flatten().to(device)
        self._action_mask = self.spec.real_actions().to(device).expand(num_envs, -1, -1)
        self._alive = torch.ones(num_envs, self.spec.n_agents, dtype=torch.bool, device=device)
        self._never = torch.zeros(num_envs, dtype=torch.bool, device=device)
        self._zero = torch.zeros(num_envs, 1, device=device)
        self._batch = torch.arange(num_envs, device=device)

        self.steps = torch.zeros(num_envs, dtype=torch.long, device=device)
        self.utilisation = torch.zeros(num_envs, n_links, device=device)
        """[B, L]: traffic plus backlog in the last step, over capacity."""
        self.backlog = torch.zeros_like(self.utilisation)
        """[B, L]: in steps' worth of each link's capacity."""
        self.last_action = self.flows.equal_action.repeat(num_envs, 1, 1)
        # Finished episodes write to the row after their last, so that a step needs no branch.
        self.shares = torch.zeros(num_envs, scenario.horizon + 1, len(network.paths), device=device)
        """[B, T + 1, P]: the routing of each step, from which all metrics follow."""
        self._draw_traffic()

    def _visible_columns(self, state_size: int) -> list[list[int]]:
        """What each agent observes, as columns of the state followed by the flat joint action."""
        network, n_known = self.network, self.traffic.n_known
        n_demands = len(network.demands)
        visible = []
        for agent, router in enumerate(network.agents):
            own = [number for number, pair in enumerate(network.demands) if pair[0] == router]
            action = state_size + agent * network.action_size
            visible.append(
                [matrix * n_demands + demand for matrix in range(n_known) for demand in own]
                + [n_known * n_demands + link for link in network.visible_links[agent]]
                + list(range(action, action + sum(network.splits[agent])))
            )
        return visible

    def _draw_traffic(self) -> None:
        """Traffic depends on the episode keys alone, so episodes in progress get theirs again."""
        self.episodes = self.traffic.draw(self.episode_key)
        self._known = self.scenario.demand_scale.encode(self.episodes.known).flatten(-2)

    def _reset(self, mask: Tensor) -> TimeStep:
        self._draw_traffic()
        # An episode opens as if the matrix before it had been split equally.
        opening = self.flows.utilisation(self.flows.equal_shares, self.episodes.before)
        self.steps = self.steps.masked_fill(mask, 0)
        self.utilisation = torch.where(mask[:, None], opening, self.utilisation)
        self.backlog = self.backlog.masked_fill(mask[:, None], 0)
        self.last_action = torch.where(
            mask[:, None, None], self.flows.equal_action, self.last_action
        )
        return self._observe(self._zero, self._zero)

    def step(self, action: Tensor) -> TimeStep:
        self.spec.check_action(action, self.num_envs)
        action = action.detach()
        running = (self.steps < self.episodes.length).view(-1, 1, 1)
        self.last_action = torch.where(running, action, self.last_action)
        return self.route(self.flows.products(action))

    def route(self, weights: Tensor) -> TimeStep:
        """Step with each demand split over its paths in proportion to `weights` [B, P] or [P]."""
        flows, running = self.flows, (self.steps < self.episodes.length).unsqueeze(-1)
        shares = flows.normalised(weights)
        self.shares[self._batch, self.steps] = shares
        demand = flows.per_path(self.episodes.demand[self._batch, self.steps])
        utilisation = flows.to_links.forward(shares * demand)
        if self.scenario.buffer:
            utilisation = utilisation + self.backlog
            self.backlog = torch.where(
                running, queue(utilisation, self.scenario.buffer), self.backlog
            )
        self.utilisation = torch.where(running, utilisation, self.utilisation)
        self.steps = self.steps + running.squeeze(-1)

        # −log MLU, less a term that no action affects and that cancels the level of load.
        mlu = utilisation.amax(-1, keepdim=True)
        reference = self.action_features.reference_mlu(demand)
        shaped = (reference / mlu.clamp_min(TINY)).log()
        return self._observe(
            torch.where(running, 1 - mlu, 0), torch.where(running & (reference > 0), shaped, 0)
        )

    def _observe(self, reward: Tensor, shaped_reward: Tensor) -> TimeStep:
        parts = [
            self._known[self._batch, self.steps],
            self.scenario.utilisation_scale.encode(self.utilisation),
        ]
        state = torch.cat([*parts, self.backlog] if self.scenario.buffer else parts, dim=-1)
        everything = torch.cat([state, self.last_action.flatten(1), self._zero], dim=-1)
        return TimeStep(
            obs=take(everything, self._obs_columns).view(*self._alive.shape, -1),
            state=state,
            action_mask=self._action_mask,
            alive=self._alive,
            reward=reward.expand(self._alive.shape),
            terminated=self._never,
            truncated=self.steps >= self.episodes.length,
            shaped_reward=shaped_reward.expand(self._alive.shape),
        )

    def current_action_mask(self) -> Tensor:
        return self._action_mask

    def episode_metrics(self) -> dict[str, Tensor]:
        return metrics.per_step_metrics(self)

    def chosen_splits(self) -> "pd.DataFrame":
        """The share of each demand on each path in every step of the current episodes."""
        return metrics.splits_table(self)

    def render(self, index: int = 0) -> Frame:
        from marl_zoo.envs.routing.drawing import picture_of

        caption = f"step {int(self.steps[index])} of {int(self.episodes.length[index])}"
        # Colours span twice the typical MLU, so that a lightly loaded backbone shows its hot spots.
        typical = self.flows.per_path(self.backlog.new_tensor(self.scenario.typical_matrix))
        picture = picture_of(self.network, 2 * float(self.action_features.reference_mlu(typical)))
        return picture.draw(self.utilisation[index].cpu().numpy(), caption)

    def _saved_tensors(self) -> dict[str, Tensor]:
        names = ("steps", "utilisation", "backlog", "last_action", "shares")
        return {name: getattr(self, name) for name in names}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        super().load_state_dict(state)
        self._draw_traffic()
