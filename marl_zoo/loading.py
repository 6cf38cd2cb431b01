"""Finding a trained policy: in a run folder, in a file, or among the pretrained models."""

import difflib
import json
from pathlib import Path
from typing import Any

from marl_zoo.agents.catalog import canonical, find_agent
from marl_zoo.agents.policy import Policy
from marl_zoo.envs.devices import choose_device
from marl_zoo.envs.errors import UserError
from marl_zoo.policy_file import read_policy
from marl_zoo.run_folder import RunFolder

PRETRAINED = Path(__file__).with_name("pretrained")


def load(source: str | Path, env: str | None = None, *, device: str = "cpu") -> Policy:
    """The policy in a run folder or a file or, given `env`, the pretrained agent `source`."""
    if env is not None:
        path = pretrained_file(str(source), env)
    elif not (path := Path(source).expanduser()).exists():
        raise UserError(f"There is no run folder or policy file at {source}.")
    elif path.is_dir():
        folder = RunFolder(path)
        folder.read_config()
        path = folder.policy_file
    return read_policy(path).to(choose_device(device))


def pretrained_cards() -> list[dict[str, Any]]:
    """How each pretrained model was trained, and what it scores."""
    return [json.loads(path.read_bytes()) for path in sorted(PRETRAINED.glob("*.json"))]


def pretrained_file(agent: str, env: str) -> Path:
    find_agent(agent)
    agent = canonical(agent)
    pairs = [f"{card['agent']} on {card['env']}" for card in pretrained_cards()]
    if (wanted := f"{agent} on {env}") in pairs:
        return PRETRAINED / f"{agent}-{env}.safetensors"
    nearest = difflib.get_close_matches(wanted, pairs, n=3, cutoff=0)
    hint = f" The nearest are: {'; '.join(nearest)}." if nearest else ""
    raise UserError(
        f"There is no pretrained {wanted}.{hint}\n"
        f"Train one with: python -m marl_zoo.train --agent {agent} --env {env}"
    )
