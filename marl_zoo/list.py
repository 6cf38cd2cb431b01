"""List the agents, rule baselines, environments and pretrained models."""

import json
import sys
from argparse import Namespace
from collections.abc import Sequence

from marl_zoo.agents.catalog import AGENTS, find_agent
from marl_zoo.command_line import Parser
from marl_zoo.display import new_table, plain_console, with_interval
from marl_zoo.envs.catalog import BASELINES, ENVS
from marl_zoo.evaluation import headline_metric
from marl_zoo.loading import pretrained_cards


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("list", __doc__)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    return parser.run(show, argv)


def show(arguments: Namespace) -> None:
    cards = pretrained_cards()
    if arguments.json:
        names = {"agents": [*AGENTS, *BASELINES], "baselines": [*BASELINES], "envs": [*ENVS]}
        print(json.dumps({**names, "pretrained": cards}))
        return
    console = plain_console()
    agents = new_table("Agents", "name", "method")
    for name in AGENTS:
        agents.add_row(name, find_agent(name).description)
    console.print(agents)
    console.print(f"Rule baselines: {', '.join(BASELINES)}\n")
    maps = [name.removeprefix("smac_sim_") for name in ENVS if name.startswith("smac_sim_")]
    battles = {f"{back_end}_{name}" for back_end in ("smac", "smac_sim") for name in maps}
    console.print(f"Environments: {', '.join(name for name in ENVS if name not in battles)}\n")
    console.print(
        f"Maps, as smac_sim_<map> (simulated) or smac_<map> (StarCraft II): {', '.join(maps)}\n"
    )
    if cards:
        models = new_table("Pretrained models", "agent", "env", "metric", "score ± 95%")
        for card in cards:
            metric = headline_metric(card)
            models.add_row(card["agent"], card["env"], metric, with_interval(card, metric))
        console.print(models)


if __name__ == "__main__":
    sys.exit(main())
