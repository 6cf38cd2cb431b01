"""Runs that are small enough for tests, yet wrap their replay and copy their targets."""

from marl_zoo import Trainer
from marl_zoo.agents.algorithm import Algorithm
from marl_zoo.agents.catalog import AGENTS, find_agent

SMALL = {
    "n_timesteps": 800,
    "num_envs": 4,
    "eval_interval": 200,
    "eval_episodes": 2,
    "test_episodes": 3,
    "batch_size": 4,
    "buffer_size": 300,
    "buffer_episodes": 8,
    "learning_starts": 40,
    "updates_per_step": 0.03,
    "update_interval": 60,
    "update_unit": "steps",
    "target_interval": 3,
    "rollout_length": 16,
    "epochs": 1,
    "minibatches": 2,
}
BUILT_IN_AGENTS = list(AGENTS)


def is_ours(agent):
    """False for the agents that wrap another library's training loop."""
    return issubclass(find_agent(agent).trainable, Algorithm)


def small_hyperparams(agent, **changes):
    known = find_agent(agent).trainable.Config.model_fields
    return {name: value for name, value in SMALL.items() if name in known} | changes


def small_trainer(agent="att_maddpg", env="packet_routing_small", *, changes=None, **options):
    hyperparams = small_hyperparams(agent, **(changes or {}))
    return Trainer(agent, env, hyperparams=hyperparams, **{"device": "cpu", "out": None} | options)


def small_arguments(agent="att_maddpg", env="packet_routing_small", **changes):
    pairs = [f"{name}={value}" for name, value in small_hyperparams(agent, **changes).items()]
    return ["--agent", agent, "--env", env, "--device", "cpu", "--hyperparams", *pairs]
