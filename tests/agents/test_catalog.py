import pytest

from marl_zoo.agents.catalog import AGENTS, PRESETS, AgentEntry, find_agent
from marl_zoo.envs.catalog import ENVS


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_is_valid_on_every_environment(preset):
    for agent in AGENTS:
        for env in [*ENVS, "module:factory"]:
            assert find_agent(agent).configure(env, preset).n_timesteps > 0


def test_layers_apply_from_the_general_to_the_particular():
    entry = AgentEntry(
        extends="maddpg",
        both={"tau": 0.5, "noise": 0.5},
        tuned={"mine*": {"gamma": 0.2, "tau": 0.2}, "*": {"gamma": 0.1, "num_envs": 7}},
    )
    config = entry.configure("mine_too", "tuned", {"noise": 0.9})
    assert (config.num_envs, config.gamma, config.tau, config.noise) == (7, 0.2, 0.5, 0.9)


def test_wqmix_means_ow_qmix():
    assert find_agent("wqmix") is find_agent("ow_qmix")


@pytest.mark.parametrize(
    ("agent", "env"),
    [("qmix", "smac_sim_3m"), ("mappo", "smac_sim_3m"), ("maddpg", "predator_prey")],
)
def test_only_tuned_takes_more_environments_on_a_gpu(agent, env):
    configure = find_agent(agent).configure
    assert configure(env, "tuned", cuda=True).num_envs > configure(env, "tuned").num_envs
    assert configure(env, "paper", cuda=True) == configure(env, "paper")
