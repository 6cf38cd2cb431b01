"""A policy as one safetensors file: its weights, and the data needed to rebuild it."""

import logging
from pathlib import Path
from typing import Any

import torch

from marl_zoo.agents.algorithm import AgentConfig
from marl_zoo.agents.catalog import AGENTS, find_agent
from marl_zoo.agents.policy import Policy
from marl_zoo.envs.errors import UserError
from marl_zoo.envs.settings import Settings
from marl_zoo.envs.spec import EnvSpec
from marl_zoo.storage import read_tensors, write_tensors

log = logging.getLogger("marl_zoo")


class PolicyHeader(Settings):
    agent: str
    hyperparams: dict[str, Any]
    spec: EnvSpec


def blank_policy(agent: str, spec: EnvSpec, config: AgentConfig) -> Policy:
    """A policy to load weights into, built without disturbing the caller's random stream."""
    with torch.random.fork_rng(devices=[]):
        return find_agent(agent).trainable.build_policy(spec, config).requires_grad_(False)


def write_policy(path: Path, policy: Policy, agent: str, config: AgentConfig) -> None:
    header = PolicyHeader(agent=agent, hyperparams=config.model_dump(mode="json"), spec=policy.spec)
    write_tensors(path, policy.state_dict(), header.model_dump(mode="json"))


def read_policy(path: Path) -> Policy:
    weights, values = read_tensors(path)
    header = PolicyHeader.parse(values, f"entry in {path}:")
    if header.agent not in AGENTS:
        raise UserError(
            f"{path} holds the agent {header.agent!r}, which is not registered. "
            "Import the module that registers it first (--plugin MODULE)."
        )
    config = find_agent(header.agent).trainable.Config.parse(header.hyperparams, "hyperparameter")
    policy = blank_policy(header.agent, header.spec, config)
    try:
        policy.load_state_dict(weights)
    except RuntimeError:
        raise UserError(f"{path} is damaged: its weights do not fit its settings.") from None
    return policy


def check_spaces(policy: Policy, spec: EnvSpec) -> None:
    """Refuse an environment whose spaces differ from those the policy was trained with."""
    trained = policy.spec
    spaces = ["n_agents", "action_kind", "obs_sizes", "action_sizes", "splits"]
    spaces += ["action_low", "action_high"] + ["state_size"] * policy.centralised
    for name in spaces:
        theirs, ours = getattr(trained, name), getattr(spec, name)
        if theirs != ours:
            raise UserError(
                f"This policy is for other spaces: it was trained on {trained.name} with "
                f"{name}={theirs!r:.60}, but {spec.name} has {name}={ours!r:.60}."
            )
    if trained.name == spec.name and trained.version != spec.version:
        log.warning(
            f"This policy was trained on version {trained.version} of {spec.name}, and now plays "
            f"version {spec.version}. Its scores may differ."
        )
