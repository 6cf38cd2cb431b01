"""A replay of whole episodes."""

from collections.abc import Iterator

import torch
from torch import Tensor

from marl_zoo.agents.replay import Replay, row_bytes, row_layout
from marl_zoo.agents.value.batch import EpisodeBatch, Histories
from marl_zoo.agents.value.config import ValueConfig
from marl_zoo.envs.spec import EnvSpec

DEFAULT_BYTES = 1_800_000_000


class EpisodeReplay(Replay):
    """The latest `buffer_episodes` episodes that the rings still hold, drawn uniformly.

    On a CPU a batch holds only the steps that were played. Elsewhere every episode is padded to
    the horizon, so that no shape depends on the data.
    """

    def __init__(self, spec: EnvSpec, config: ValueConfig, device: torch.device) -> None:
        super().__init__(spec, steps=_room(spec, config), num_envs=config.num_envs, device=device)
        self.config = config
        self.packed = device.type == "cpu"
        self.places = max(config.buffer_episodes, config.num_envs)
        # Environment, first position and length. The last row takes the writes of no episode.
        self.episodes = torch.zeros(self.places + 1, 3, dtype=torch.long, device=device)
        self.finished = torch.zeros((), dtype=torch.long, device=device)
        self.tables |= {"episodes": self.episodes, "finished": self.finished}
        self.counters["intervals"] = 0

    def episodes_ended(self, ended: Tensor) -> None:
        if ended.is_cpu and not ended.any():
            return
        rank = ended.cumsum(0)
        place = torch.where(ended, (self.finished + rank - 1) % self.places, self.places)
        entries = [self.envs, self.episode_start, self.cursor - self.episode_start]
        self.episodes.index_copy_(0, place, torch.stack(entries, dim=1))
        self.finished += rank[-1]

    def oldest_needed(self) -> Tensor:
        env, start, _ = self.episodes[:-1].unbind(1)
        listed = self.episode_start.scatter_reduce(0, env, start, "amin")
        return listed.maximum(super().oldest_needed())

    def due(self, generator: torch.Generator) -> Iterator[EpisodeBatch]:
        config, counters = self.config, self.counters
        if config.update_unit == "episodes":
            elapsed, enough = int(self.finished), config.batch_size
        else:
            # After this many steps a batch of episodes has surely ended, without asking a GPU.
            rounds = -(-config.batch_size // self.num_envs)
            elapsed, enough = counters["steps"], rounds * self.spec.horizon * self.num_envs
        intervals = int(elapsed / config.update_interval)
        count, counters["intervals"] = intervals - counters["intervals"], intervals
        for _ in range(count if elapsed >= enough else 0):
            yield self.sample(generator)

    def sample(self, generator: torch.Generator) -> EpisodeBatch:
        """`batch_size` different episodes. If there are fewer, the rest have no steps."""
        env, start, length = self.episodes[:-1].unbind(1)
        length = length * (start > self.cursor[env] - self.capacity)
        lots = torch.rand(self.places, generator=generator, device=env.device) + (length > 0)
        chosen = lots.topk(self.config.batch_size, sorted=False).indices
        return self.gather(env[chosen], start[chosen], length[chosen])

    def gather(self, env: Tensor, start: Tensor, length: Tensor) -> EpisodeBatch:
        """The episodes of `length` [B] steps from positions `start` in the rings of `env`."""
        if self.packed:
            spans = length + 1
            total = int(spans.sum())
        else:
            spans = torch.full_like(length, self.spec.horizon + 1)
            total = len(length) * (self.spec.horizon + 1)
        episode = torch.repeat_interleave(spans, output_size=total)
        first_row = spans.cumsum(0) - spans
        time = torch.arange(total, device=env.device) - first_row[episode]
        last = length[episode]
        # Padding repeats the final observation, so it never reads a row that was not written.
        index = self.locate(env[episode], start[episode] + time.minimum(last))

        def read(name: str) -> Tensor:
            return self.rows[name].index_select(0, index)

        action = read("action")
        counted = read("alive") if self.config.skip_dead_agents else None
        if self.packed:
            needed = (time.minimum(last) + 1).unsqueeze(-1).expand_as(action)
            needed = needed if counted is None else needed * counted
            slots, batch_sizes = _pack(needed, episode, first_row)
        else:
            grid = torch.arange(action.numel(), device=env.device)
            grid = grid.view(len(length), -1, self.spec.n_agents).transpose(0, 1).flatten(1)
            slots = grid.flatten()
            batch_sizes = [grid.shape[1]] * len(grid)
        agents = torch.arange(self.spec.n_agents, device=env.device)
        stored = (index.unsqueeze(-1) * len(agents) + agents).take(slots)
        previous = action.roll(1, 0).masked_fill_((time == 0).unsqueeze(-1), self.spec.action_size)
        return EpisodeBatch(
            state=read("state"),
            action_mask=read("action_mask"),
            action=action,
            reward=read("reward").mean(-1),
            terminated=read("terminated"),
            valid=time < last,
            counted=counted,
            histories=Histories(
                obs=self.rows["obs"].flatten(0, 1).index_select(0, stored),
                previous_action=previous.take(slots),
                agent=agents.expand_as(action).take(slots),
                batch_sizes=batch_sizes,
                slots=slots,
            ),
        )


def _pack(needed: Tensor, episode: Tensor, first_row: Tensor) -> tuple[Tensor, list[int]]:
    """Order by time the rows of each agent in each episode, up to the most that one `needed`."""
    n_agents = needed.shape[1]
    lengths = needed.new_ones(len(first_row), n_agents)
    lengths.scatter_reduce_(0, episode.unsqueeze(-1).expand_as(needed), needed, "amax")
    lengths, order = lengths.flatten().sort(descending=True, stable=True)
    first_slot = (first_row.unsqueeze(-1) * n_agents + torch.arange(n_agents)).take(order)
    time = torch.arange(int(lengths[0])).unsqueeze(-1)
    running = time < lengths
    return (first_slot + time * n_agents).masked_select(running), running.sum(1).tolist()


def _room(spec: EnvSpec, config: ValueConfig) -> int:
    """Steps in all rings together. Each holds at least a finished and an unfinished episode."""
    longest = spec.horizon + 1
    wanted = (config.buffer_episodes + config.num_envs) * longest
    room = config.buffer_size or min(wanted, DEFAULT_BYTES // row_bytes(row_layout(spec)))
    return max(room, 2 * longest * config.num_envs)
