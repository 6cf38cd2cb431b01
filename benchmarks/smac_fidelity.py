"""How close the battle simulator is to the real game. It prints the tables of docs/smac.md.

python -m benchmarks.smac_fidelity [--recordings episodes.npz]
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from marl_zoo import Evaluator
from marl_zoo.envs.action_space import masked_logits
from marl_zoo.envs.catalog import make_batched
from marl_zoo.envs.smac import columns as c
from marl_zoo.envs.smac.simulator import BattleSimulator

PUBLISHED_WIN_PERCENT = {
    "2s3z": 90,
    "3s5z": 42,
    "10m_vs_11m": 12,
    "5m_vs_6m": 0,
    "3s_vs_5z": 0,
    "6h_vs_8z": 0,
    "corridor": 0,
    "2s_vs_1sc": 0,
    "27m_vs_30m": 0,
    "1c3s5z": 81,
    "bane_vs_bane": 43,
    "3s5z_vs_3s6z": 0,
    "MMM2": 0,
    "2c_vs_64zg": 0,
}
Recordings = dict[str, Tensor]


def heuristic_win_rate(map_name: str, episodes: int, seed: int = 0) -> float:
    evaluator = Evaluator(f"smac_sim_{map_name}", episodes=episodes, seed=seed, split="train")
    return evaluator.score("attack_closest")["win_rate"]


def read_recordings(path: Path) -> Recordings:
    """Real 3m episodes: `length` [E], and `state`, `obs`, `action_mask`, `action`, `reward`."""
    with np.load(path) as file:
        return {name: torch.from_numpy(file[name]) for name in file.files}


def decode(state: Tensor) -> tuple[Tensor, Tensor]:
    """Health [B, 6] and position [B, 6, 2] from 3m states."""
    allies, enemies = state[:, :12].reshape(-1, 3, 4), state[:, 12:21].reshape(-1, 3, 3)
    marines = torch.cat([allies[..., [0, 2, 3]], enemies], 1).double()
    return (marines[..., 0] * 45).round(), marines[..., 1:] * 28 + 16


def impose(env: BattleSimulator, state: Tensor, step: int) -> None:
    """Overwrite all that a 3m state shows. Enemies keep their simulated targets and cooldowns."""
    live, (health, place) = env.tensors, decode(state)
    units, now = live.units, step * c.LOOPS_PER_STEP
    if step == 0:  # the game numbered its enemies in another order
        match = torch.cdist(place[:, 3:], units[:, 3:, : c.Y + 1]).argmin(-1)
        units[:, 3:] = units[:, 3:].take_along_dim(match.unsqueeze(-1), 1)
    units[..., c.HEALTH], units[..., : c.Y + 1] = health, place
    units[:, :3, c.READY_AT] = now + state[:, 1:12:4] * 15
    last_action = state[:, 21:].view(-1, 3, 9)
    units[:, :3, c.LAST_ACTION] = torch.where(last_action.any(-1), last_action.argmax(-1), c.NOBODY)
    live.steps.fill_(step)


def one_step_errors(recordings: Recordings, seed: int = 0) -> dict[str, float]:
    """Play each recorded action from its recorded state, and compare with what followed."""
    length, states = recordings["length"], recordings["state"]
    env = make_batched("smac_sim_3m", len(length), seed=seed)
    env.reset()
    rows = []
    for step in range(int(length.max())):
        impose(env, states[:, step], step)
        env.tensors.terminated.copy_(step >= length)
        env.tensors.action_mask.copy_(recordings["action_mask"][:, step])
        simulated = decode(env.step(recordings["action"][:, step]).state)
        pairs = (decode(states[:, step]), decode(states[:, step + 1]), simulated)
        rows.append([tensor[step < length] for pair in pairs for tensor in pair])
    before, _, real, real_place, ours, our_place = map(torch.cat, zip(*rows, strict=True))
    errors = {}
    for side, team in {"ally": slice(0, 3), "enemy": slice(3, 6)}.items():
        distance = (our_place - real_place).norm(dim=-1)[:, team][(real * ours > 0)[:, team]]
        wrong = (ours - real)[:, team][before[:, team] > 0]
        errors |= {
            f"{side} position, mean error": distance.mean(),
            f"{side} position, 95th percentile": distance.quantile(0.95),
            f"{side} health, share exact": (wrong == 0).double().mean(),
            f"{side} health, mean error": wrong.abs().mean(),
            f"{side} damage, simulated / real": (before - ours)[:, team].sum()
            / (before - real)[:, team].sum(),
        }
    return {name: float(error) for name, error in errors.items()}


class Clone(nn.Module):
    """A small recurrent policy with the inputs of the recorded one."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(30 + 9 + 3, 64), nn.ReLU())
        self.gru = nn.GRU(64, 64, batch_first=True)
        self.head = nn.Linear(64, 9)

    def forward(
        self, obs: Tensor, state: Tensor, mask: Tensor, memory: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Logits [B, T, 3, 9]. The state supplies only each agent's own last action."""
        last_action = state[..., 21:].unflatten(-1, (3, 9))
        inputs = torch.cat([3 * obs, last_action, torch.eye(3).expand(*obs.shape[:2], 3, 3)], -1)
        hidden, memory = self.gru(self.embed(inputs).transpose(1, 2).flatten(0, 1), memory)
        return masked_logits(self.head(hidden).unflatten(0, (-1, 3)).transpose(1, 2), mask), memory


def train_clone(recordings: Recordings, seed: int, updates: int = 1500, steps: int = 30) -> Clone:
    torch.manual_seed(seed)
    clone = Clone()
    optimiser = torch.optim.Adam(clone.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=updates)
    for _ in range(updates):
        chosen = torch.randint(len(recordings["length"]), (32,))
        obs, state, mask, action = (
            recordings[name][chosen, :steps] for name in ("obs", "state", "action_mask", "action")
        )
        played = torch.arange(steps) < recordings["length"][chosen, None]
        logits, _ = clone(obs, state, mask.bool())
        loss = nn.functional.cross_entropy(
            logits[played].flatten(0, 1), action[played].flatten().long()
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return clone


@torch.no_grad()
def play_clone(clone: Clone, episodes: int, seed: int) -> dict[str, float]:
    env = make_batched("smac_sim_3m", episodes, seed=seed)
    now, memory, total = env.reset(), None, torch.zeros(episodes)
    while not now.done.all():
        logits, memory = clone(
            now.obs[:, None], now.state[:, None], now.action_mask[:, None], memory
        )
        now = env.step(logits[:, 0].argmax(-1))
        total += now.reward[:, 0]
    return {
        "win rate": float(env.episode_metrics()["win_rate"].mean()),
        "return": float(total.mean()),
        "length": float(env.tensors.steps.double().mean()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recordings", type=Path, help="real 3m episodes, as an .npz file")
    path = parser.parse_args().recordings
    torch.set_num_threads(1)
    for map_name, published in PUBLISHED_WIN_PERCENT.items():
        print(f"{map_name:14} game {published:3}%  ours {heuristic_win_rate(map_name, 1000):6.1%}")
    if path:
        recordings = read_recordings(path)
        for name, error in one_step_errors(recordings).items():
            print(f"{name:36} {error:.3f}")
        for seed in range(3):
            scores = play_clone(train_clone(recordings, seed), 1200, seed)
            print(f"clone {seed}:", ", ".join(f"{k} {score:.3f}" for k, score in scores.items()))


if __name__ == "__main__":
    main()
