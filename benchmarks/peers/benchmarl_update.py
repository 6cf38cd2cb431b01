"""BenchMARL's MADDPG updates per second: three unshared agents, 2 x 64, sampling included."""

import sys
import tempfile

import torch
from benchmarl.algorithms import MaddpgConfig
from benchmarl.environments import VmasTask
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.models.mlp import MlpConfig

from benchmarks.timing import seconds_per_call, thread_counts


def updates_per_second(batch_size: int, device: str, folder: str) -> float:
    config = ExperimentConfig.get_from_yaml()
    config.train_device = config.buffer_device = device
    config.share_policy_params = False
    config.off_policy_train_batch_size = batch_size
    config.off_policy_n_optimizer_steps = 1
    config.off_policy_n_envs_per_worker = 60
    config.max_n_iters = 1
    config.evaluation = config.render = config.create_json = False
    config.loggers = []
    config.save_folder = folder
    algorithm = MaddpgConfig.get_from_yaml()
    algorithm.share_param_critic = False
    model = MlpConfig(
        num_cells=[64, 64], layer_class=torch.nn.Linear, activation_class=torch.nn.ReLU
    )
    task = VmasTask.SIMPLE_SPREAD.get_from_yaml()
    experiment = Experiment(
        task, algorithm, model, seed=0, config=config, critic_model_config=model
    )
    experiment.run()
    (group,) = experiment.group_map

    def update() -> float:
        # Reading a loss waits for a GPU.
        return float(experiment._optimizer_loop(group)["loss_value"])

    rates = []
    for threads in thread_counts(device):
        torch.set_num_threads(threads)
        rates.append(1 / seconds_per_call(update, budget=3))
    return max(rates)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(updates_per_second(int(sys.argv[1]), sys.argv[2], scratch))
