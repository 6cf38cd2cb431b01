"""Scores and tables of played episodes, worked out afterwards from the shares they used."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from marl_zoo.envs.routing.flows import TINY, LinearMap, queue
from marl_zoo.envs.routing.traffic import RecordedTraffic

if TYPE_CHECKING:
    import pandas as pd

    from marl_zoo.envs.routing.env import RoutingEnv


def per_step_metrics(env: "RoutingEnv") -> dict[str, Tensor]:
    """Each metric as [B, horizon], with NaN for the steps that were not played."""
    from marl_zoo.envs.routing.lp import optimiser_for, solve_episodes

    network, buffer = env.network, env.scenario.buffer
    shape = (len(network.capacity), len(network.paths))
    ones = np.ones(len(network.hop_link))
    along_paths = LinearMap(network.hop_link, network.hop_path, ones, shape).to(env.device)

    backlog, steps = torch.zeros_like(env.backlog), []
    for step in range(env.spec.horizon):
        shares, demand = env.shares[:, step], env.flows.per_path(env.episodes.demand[:, step])
        flow = shares * demand
        total = flow.sum(-1).clamp_min(TINY)
        arriving = env.flows.to_links(flow)
        utilisation = arriving + backlog
        backlog = queue(utilisation, buffer)
        loss = (utilisation - 1 - buffer).clamp_min(0) / arriving.clamp_min(TINY)
        path_loss = -along_paths((-loss.clamp_max(1 - 1e-7)).log1p()).expm1()
        moved = (shares - env.shares[:, max(step - 1, 0)]).abs() / 2
        steps.append(
            {
                "mlu": utilisation.amax(-1),
                "drop_rate": (flow * path_loss).sum(-1) / total,
                "queueing_delay": (flow * along_paths(backlog)).sum(-1) / total,
                "churn": (demand * moved).sum(-1) / total,
            }
        )
    scores = {name: torch.stack([step[name] for step in steps], dim=1) for name in steps[0]}
    least = solve_episodes(optimiser_for(env.scenario).least_mlu, env.episodes)[:, 1:].to(backlog)
    # With nothing to route, every routing is optimal.
    scores = {"mlu_ratio": torch.where(least > 0, scores["mlu"] / least, 1.0)} | scores
    return {name: score.masked_fill(~_played(env), torch.nan) for name, score in scores.items()}


def _played(env: "RoutingEnv") -> Tensor:
    return torch.arange(env.spec.horizon, device=env.device) < env.steps.unsqueeze(-1)


def splits_table(env: "RoutingEnv") -> "pd.DataFrame":
    """One row for each episode, step and path."""
    import pandas as pd

    played, paths = _played(env), env.network.paths
    episode, step = played.nonzero().T
    per_step = {"episode": env.episode_number[episode].cpu().numpy(), "step": step.cpu().numpy()}
    if isinstance(env.traffic, RecordedTraffic) and env.traffic.times:
        rows = env.traffic.start(env.episode_key)[episode] + step
        per_step["time"] = pd.Categorical([env.traffic.times[row] for row in rows.tolist()])
    per_path = {
        "source": [path[0] for path in paths],
        "target": [path[-1] for path in paths],
        "path": [">".join(path) for path in paths],
    }
    table = pd.DataFrame(per_step).merge(pd.DataFrame(per_path, dtype="category"), how="cross")
    return table.assign(share=env.shares[:, :-1][played].flatten().cpu().numpy())
