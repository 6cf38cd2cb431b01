"""Score a run's policy, a pretrained model or a rule baseline on test episodes."""

import json
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from marl_zoo.agents.catalog import AGENTS, canonical
from marl_zoo.agents.policy import Policy
from marl_zoo.command_line import Parser, count
from marl_zoo.csv_files import inert
from marl_zoo.display import plain_console, scores_table
from marl_zoo.envs.base import BatchedEnv, TimeStep
from marl_zoo.envs.catalog import BASELINES, EnvSource, find_env
from marl_zoo.envs.devices import torch_threads
from marl_zoo.envs.errors import UserError, unknown
from marl_zoo.evaluation import Evaluator, Player, Scores
from marl_zoo.loading import load
from marl_zoo.run_folder import RunFolder
from marl_zoo.storage import write_atomically


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("evaluate", __doc__)
    subject = parser.add_mutually_exclusive_group(required=True)
    subject.add_argument("--run", metavar="DIR", help="a run folder")
    subject.add_argument("--agent", "--algo", help="a pretrained agent or a rule baseline")
    add = parser.add_argument
    add("--env", help="with --run: another environment with the same spaces")
    parser.add_settings("--env-kwargs", "the environment's settings, over the run's own")
    add("--episodes", type=count, metavar="N", help="default: 256, or each row of a traffic file")
    add("--seed", type=int, default=0, help="picks the episodes; training is tested on seed 0")
    add("--device", default="auto", metavar="auto|cpu|cuda")
    add("--json", action="store_true", help="print one JSON object")
    add("--splits", type=Path, metavar="FILE", help="routing: write each interval's splits as CSV")
    add("--video", type=Path, metavar="FILE", help="record an episode as .gif or .mp4")
    add("--attention", type=Path, metavar="FILE", help="draw ATT-MADDPG's or S2RL's attention")
    return parser.run(evaluate, argv)


def evaluate(arguments: Namespace) -> None:
    # Whatever an environment prints must not spoil the JSON.
    with redirect_stdout(sys.stderr), torch_threads(1):
        agent, player, env, env_kwargs = choose_subject(arguments)
        options = {"seed": arguments.seed, "device": arguments.device}
        if arguments.video or arguments.attention:
            from marl_zoo.pictures import draw_attention, record_video

            if arguments.attention:
                draw_attention(
                    arguments.attention, player, env, env_kwargs, arguments.run, **options
                )
            if arguments.video:
                record_video(arguments.video, player, env, env_kwargs, **options)
        with Evaluator(env, env_kwargs, episodes=arguments.episodes, **options) as evaluator:
            if arguments.splits:
                scores = score_and_write_splits(evaluator, player, arguments.splits)
            else:
                scores = evaluator.score(player)
    spec = evaluator.env.spec
    if arguments.json:
        note = {"note": spec.note} if spec.note else {}
        print(json.dumps({"agent": agent, "env": spec.name, **note, **scores}))
        return
    console = plain_console()
    console.print(f"{agent} on {spec.name}, {scores['episodes']} episodes", soft_wrap=True)
    console.print(scores_table("", scores))
    if spec.note:
        console.print(spec.note)


def choose_subject(arguments: Namespace) -> tuple[str, Player, EnvSource, dict[str, Any]]:
    """Who plays, under what name, and where."""
    agent, env, env_kwargs = arguments.agent, arguments.env, dict(arguments.env_kwargs)
    player: Player
    if arguments.run:
        folder = RunFolder(arguments.run)
        config = folder.read_config()
        agent, player = config.agent, load(folder.root)
        env, env_kwargs = folder.environment(config, env, env_kwargs)
    elif env is None:
        raise UserError("--agent needs --env. See the choices with: python -m marl_zoo.list")
    elif agent in BASELINES:
        player = agent
    elif canonical(agent) in AGENTS:
        find_env(env)
        player = load(agent, env)
    else:
        raise unknown("agent", agent, [*AGENTS, *BASELINES])
    if isinstance(player, Policy):
        env_kwargs = find_env(env)[1].suited([player.spec.action_kind], env_kwargs)
    return agent, player, env, env_kwargs


def score_and_write_splits(evaluator: Evaluator, player: Player, path: Path) -> Scores:
    import pandas as pd

    chosen_splits = getattr(evaluator.env, "chosen_splits", None)
    if chosen_splits is None:
        raise UserError(f"--splits is for packet routing, not for {evaluator.env.name}.")
    tables = []

    def collect(_env: BatchedEnv, now: TimeStep) -> None:
        if now.done.all():
            tables.append(chosen_splits())

    scores = evaluator.score(player, collect)
    splits = pd.concat(tables)
    for name in splits.select_dtypes(exclude=["number", "datetime", "datetimetz"]):
        splits[name] = splits[name].astype("category").map(inert)
    write_atomically(path, splits[splits["episode"] < evaluator.episodes].to_csv(index=False))
    return scores


if __name__ == "__main__":
    sys.exit(main())
