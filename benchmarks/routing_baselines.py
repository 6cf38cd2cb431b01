"""The rule baselines' `mlu_ratio` on one routing environment, with 95% half-widths.

python -m benchmarks.routing_baselines ENV [SETTING=VALUE ...]
"""

import sys
import time

import torch

from marl_zoo.evaluation import Evaluator

if __name__ == "__main__":
    torch.set_num_threads(1)
    start = time.process_time()
    with Evaluator(sys.argv[1], dict(each.split("=", 1) for each in sys.argv[2:])) as evaluator:
        for name, scores in evaluator.score_baselines().items():
            print(f"{name:14} {scores['mlu_ratio']:.3f} ± {scores['mlu_ratio_ci95']:.3f}")
    print(f"{evaluator.episodes} episodes, {time.process_time() - start:.1f} CPU s")
