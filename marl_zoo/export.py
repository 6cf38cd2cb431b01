"""Export a policy to ONNX: one actor per agent, with its normalisation and recurrent state."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from marl_zoo.command_line import Parser
from marl_zoo.envs.catalog import BASELINES
from marl_zoo.envs.errors import UserError
from marl_zoo.exporting.files import MANIFEST_FILE, export_policy
from marl_zoo.loading import load


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("export", __doc__)
    subject = parser.add_mutually_exclusive_group(required=True)
    subject.add_argument("--run", metavar="DIR", help="a run folder, or a policy file")
    subject.add_argument("--agent", "--algo", help="a pretrained agent")
    parser.add_argument("--env", help="with --agent: the environment that it was trained on")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder")
    return parser.run(export, argv)


def export(arguments: Namespace) -> None:
    if arguments.agent in BASELINES:
        raise UserError(f"{arguments.agent} is a rule baseline, with no network to export.")
    if bool(arguments.agent) != bool(arguments.env):
        raise UserError("Give either --run, or both --agent and --env.")
    manifest = export_policy(load(arguments.run or arguments.agent, arguments.env), arguments.out)
    for name, actor in manifest["agents"].items():
        caveat = " (also holds its teammates' weights)" * actor["carries_teammates"]
        print(f"{name}: {arguments.out / actor['file']}{caveat}")
    print(f"Inputs and outputs: {arguments.out / MANIFEST_FILE}")


if __name__ == "__main__":
    sys.exit(main())
