"""Run by test_kernels.py in a process of its own, because Numba picks its CUDA mode on import."""

import sys
from types import SimpleNamespace

import numba
import torch

from marl_zoo.envs.catalog import ENVS, make_batched
from marl_zoo.envs.kernel_env import KernelEnv

STEPS = 12
VARIANTS = {
    "cooperative_navigation": {"continuous_actions": True, "n_agents": 5},
    "stag_hunt": {"size": 5, "horizon": STEPS - 2},
}


def kernel_families():
    """One environment for each simulator class, with settings that make things happen."""
    families = {}
    for name in sorted(ENVS, key=lambda name: name != "smac_sim_3m"):
        if ENVS[name].standalone and issubclass(ENVS[name].env_class, KernelEnv):
            families.setdefault(ENVS[name].env_class, name)
    return {name: VARIANTS.get(name, {}) for name in families.values()}


def rollout(name, settings, device="cpu", num_envs=2):
    env = make_batched(name, num_envs, device, **settings)
    steps = [env.reset(), *(env.step(env.sample_action()) for _ in range(STEPS))]
    steps.append(env.reset(torch.arange(num_envs, device=device) == 1))
    return [[tensor.cpu() for tensor in step if tensor is not None] for step in steps]


def compile_to_ptx(name, settings):
    from numba import cuda
    from numba.cuda import dispatcher

    from marl_zoo.envs.cuda_launch import cuda_grid

    dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=(9, 0))
    compiled = {}
    for label, kernel in make_batched(name, 2, **settings).kernels.items():
        grid = cuda_grid(kernel.function, numba.typeof(kernel.arrays))
        signature = (numba.int64, grid.typeof_pyval(kernel.arrays))
        compiled[label], _ = cuda.compile_ptx(grid.py_func, signature, cc=(9, 0), abi="numba")
    return compiled


if __name__ == "__main__":
    job = {"rollout": rollout, "ptx": compile_to_ptx}[sys.argv[1]]
    torch.save({name: job(name, each) for name, each in kernel_families().items()}, sys.argv[2])
