import importlib
import logging
import os
import subprocess
import sys
from typing import NamedTuple
from unittest.mock import Mock

import pytest
import torch

from marl_zoo.envs import kernels
from marl_zoo.envs.catalog import make_batched
from tests.envs import kernel_probe

FAMILIES = kernel_probe.kernel_families()
KERNEL_PARAMETER_BYTES = 4096

RULES = "GAIN = {}\n"
WORLD = """
from numba.extending import register_jitable
import probe_rules

@register_jitable
def gain():
    return probe_rules.GAIN

@register_jitable
def grow(world, arrays):
    arrays.value[world] += gain()
"""


class Values(NamedTuple):
    value: torch.Tensor


def probe(job, tmp_path, **variables):
    result = tmp_path / "result.pt"
    command = [sys.executable, kernel_probe.__file__, job, result]
    subprocess.run(command, env=os.environ | variables, check=True)
    return torch.load(result)


def test_the_disk_cache_is_hit_until_a_constant_in_another_file_changes(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "probe_world.py").write_text(WORLD)

    def launch(gain):
        (tmp_path / "probe_rules.py").write_text(RULES.format(gain))
        importlib.invalidate_caches()
        for module in ("probe_rules", "probe_world"):
            sys.modules.pop(module, None)
        values = Values(torch.zeros(2))
        kernel = kernels.Kernel(importlib.import_module("probe_world").grow, values, 2)
        kernel()
        return values.value.tolist(), kernel.launch.loop.stats.cache_hits.total()

    assert [launch(gain) for gain in (1, 1, 2)] == [([1, 1], 0), ([1, 1], 1), ([2, 2], 0)]


def test_a_second_process_compiles_nothing():
    env = make_batched("cooperative_navigation", 1)
    env.reset()
    env.step(env.sample_action())
    script = (
        "import marl_zoo; env = marl_zoo.make_batched('cooperative_navigation', 7, n_agents=4);"
        "env.reset(); env.step(env.sample_action());"
        "print([kernel.launch.loop.stats.cache_hits.total() for kernel in env.kernels.values()])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[1, 1, 1]\n"


@pytest.mark.parametrize("name", FAMILIES)
def test_threads_do_not_change_the_results(name, monkeypatch):
    expected = kernel_probe.rollout(name, FAMILIES[name], num_envs=50)
    monkeypatch.setattr(kernels, "MIN_SECONDS_PER_THREAD", 1e-12)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    actual = kernel_probe.rollout(name, FAMILIES[name], num_envs=50)
    torch.testing.assert_close(actual, expected, atol=0, rtol=0)


@pytest.mark.parametrize("fault", [ModuleNotFoundError, AttributeError], ids=["absent", "broken"])
def test_without_the_extra_a_gpu_run_steps_on_the_cpu_and_says_so_once(fault, monkeypatch, caplog):
    monkeypatch.setattr(kernels, "import_module", Mock(side_effect=fault))
    kernels.kernel_device.cache_clear()
    monkeypatch.setattr(logging.getLogger("marl_zoo"), "handlers", [caplog.handler])
    monkeypatch.setattr(logging.getLogger("marl_zoo"), "propagate", False)
    gpu = torch.device("cuda:99")
    assert [kernels.kernel_device(gpu).type for _ in range(2)] == ["cpu", "cpu"]
    assert caplog.text.count(".[cuda]") == 1


def test_the_simulated_cuda_grid_gives_the_results_of_the_cpu_loop(tmp_path):
    simulated = probe("rollout", tmp_path, NUMBA_ENABLE_CUDASIM="1")
    for name, settings in FAMILIES.items():
        expected = kernel_probe.rollout(name, settings)
        torch.testing.assert_close(simulated[name], expected, atol=1e-4, rtol=1e-4)


def test_every_kernel_compiles_to_ptx_without_a_driver(tmp_path):
    pytest.importorskip("numba_cuda")
    pytest.importorskip("nvidia")
    compiled = probe("ptx", tmp_path)
    assert list(compiled) == list(FAMILIES)
    for family in compiled.values():
        for ptx in family.values():
            parameters = ptx.split(".entry")[1].split(")")[0]
            assert 0 < 8 * parameters.count(".param") <= KERNEL_PARAMETER_BYTES
            assert "NRT_" not in ptx, "a kernel allocates"


@pytest.mark.cuda
@pytest.mark.parametrize("name", FAMILIES)
def test_the_gpu_agrees_with_the_cpu_on_any_stream(name):
    expected = kernel_probe.rollout(name, FAMILIES[name])
    for stream in (torch.cuda.current_stream(), torch.cuda.Stream()):
        with torch.cuda.stream(stream):
            actual = kernel_probe.rollout(name, FAMILIES[name], "cuda")
        torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.cuda
@pytest.mark.parametrize("name", FAMILIES)
def test_a_gpu_step_does_not_synchronise(name):
    pytest.importorskip("numba_cuda")
    env = make_batched(name, 64, "cuda")
    env.reset()
    env.step(env.sample_action())
    torch.cuda.set_sync_debug_mode("error")
    try:
        now = env.reset(env.step(env.sample_action()).done)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert now.obs.is_cuda
