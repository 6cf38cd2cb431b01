"""Random experience for any spec, so that an algorithm is tested without an environment."""

import torch

from marl_zoo.agents.catalog import find_agent
from marl_zoo.envs.base import TimeStep
from marl_zoo.envs.spec import EntityGroup, EnvSpec
from tests.tiny import small_hyperparams

ENTITIES = (
    EntityGroup(name="foes", start=1, count=3, width=3, first_action=2),
    EntityGroup(name="friends", start=10, count=2, width=2),
)


def make_spec(**changes):
    fields = {
        "name": "synthetic",
        "agents": ("a", "b", "c"),
        "obs_sizes": (16, 16, 16),
        "state_size": 7,
        "action_kind": "discrete",
        "action_sizes": (5, 5, 5),
        "horizon": 8,
        "has_masks": True,
        "entities": ENTITIES,
    }
    return EnvSpec(**fields | changes)


def make_algorithm(agent, preset="tuned", spec=None, device="cpu", **changes):
    entry = find_agent(agent)
    if "chunk_length" in entry.trainable.Config.model_fields:
        changes["chunk_length"] = 4
    config = entry.configure("synthetic", preset, small_hyperparams(agent, **changes))
    device = torch.device(device)
    generator = torch.Generator("cpu" if device.type == "meta" else device).manual_seed(0)
    torch.manual_seed(0)
    return entry.trainable(spec or make_spec(), config, device=device, generator=generator)


def random_step(spec, alive, generator):
    """Some entities are out of sight and some actions masked. The dead see nothing."""
    count = len(alive)
    obs = torch.randn(count, spec.n_agents, spec.obs_size, generator=generator)
    for group in spec.entities:
        seen = torch.rand(count, spec.n_agents, group.count, generator=generator) < 0.6
        columns = slice(group.start, group.start + group.count * group.width)
        obs[..., columns] *= seen.repeat_interleave(group.width, dim=-1)
    mask = spec.real_actions().repeat(count, 1, 1)
    if spec.action_kind == "discrete":
        lots = torch.rand(mask.shape, generator=generator) * mask
        idle = torch.arange(spec.action_size) == 0
        mask = torch.where(alive[..., None], lots >= lots.amax(-1, keepdim=True) / 2, idle)
    never = torch.zeros(count, dtype=torch.bool)
    return TimeStep(
        obs=obs * alive[..., None],
        state=torch.randn(count, spec.state_size, generator=generator),
        action_mask=mask,
        alive=alive,
        reward=torch.randn(count, spec.n_agents, generator=generator),
        terminated=never,
        truncated=never,
    )


def on_device(step, device):
    return TimeStep(*(None if field is None else field.to(device) for field in step))


def transitions(spec, num_envs, count, seed=0):
    """Pairs (now, after) from episodes of uneven length that end in both ways, with deaths."""
    generator = torch.Generator().manual_seed(seed)
    everyone = torch.ones(num_envs, spec.n_agents, dtype=torch.bool)
    now, age = random_step(spec, everyone, generator), torch.zeros(num_envs)
    for _ in range(count):
        age += 1
        alive = now.alive & (torch.rand(now.alive.shape, generator=generator) > 0.1)
        lot = torch.rand(num_envs, generator=generator)
        after = random_step(spec, alive, generator)._replace(
            terminated=lot < 0.1, truncated=(lot > 0.9) | ((lot >= 0.1) & (age == spec.horizon))
        )
        yield now, after
        fresh, done = random_step(spec, everyone, generator), after.done
        now = TimeStep(
            *(
                torch.where(done.view(-1, *[1] * (new.dim() - 1)), new, old)
                for new, old in zip(fresh[:7], after[:7], strict=True)
            )
        )
        age[done] = 0


def collect(algorithm, replay, pairs):
    """Explore and store each pair, yielding (now, memory, decision, after)."""
    memory = algorithm.policy.initial_memory(replay.num_envs)
    for pair in pairs:
        now, after = (on_device(step, algorithm.device) for step in pair)
        with torch.no_grad():
            decision = algorithm.explore(now, memory)
            replay.add(now, decision, after)
        yield now, memory, decision, after
        memory = decision.memory.masked_fill(after.done.view(-1, 1, 1), 0)


def train(algorithm, pairs=None, replay=None, updates=2):
    """The metrics of the first `updates` updates."""
    replay = replay or algorithm.make_replay()
    metrics = []
    for _ in collect(algorithm, replay, pairs or transitions(algorithm.spec, replay.num_envs, 500)):
        for batch in replay.due(algorithm.generator):
            metrics.append(algorithm.update(batch))
            algorithm.updates += 1
            algorithm.after_update()
            if len(metrics) == updates:
                return metrics
    raise AssertionError(f"only {len(metrics)} updates fell due")
