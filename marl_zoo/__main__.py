"""`marl-zoo VERB` runs `python -m marl_zoo.VERB`."""

import importlib
import sys

from marl_zoo.envs.errors import unknown

VERBS = ("train", "evaluate", "compare", "tune", "export", "list")


def main() -> int:
    verb, *arguments = sys.argv[1:] or ["--help"]
    if verb in ("-h", "--help"):
        print(f"usage: marl-zoo {{{','.join(VERBS)}}} [--help] ...")
        return 0
    if verb not in VERBS:
        print(f"error: {unknown('command', verb, VERBS)}", file=sys.stderr)
        return 2
    status: int = importlib.import_module(f"marl_zoo.{verb}").main(arguments)
    return status


if __name__ == "__main__":
    sys.exit(main())
