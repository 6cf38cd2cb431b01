import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from marl_zoo import Evaluator, export
from marl_zoo.agents.policy import Policy
from marl_zoo.envs.catalog import make_batched
from marl_zoo.exporting.actors import own_actor
from marl_zoo.exporting.files import export_policy
from tests.tiny import BUILT_IN_AGENTS, is_ours, small_trainer

onnxruntime = pytest.importorskip("onnxruntime")


def slow(*case):
    return pytest.param(*case, marks=pytest.mark.slow)


def assert_same_actions(policy, env, env_kwargs, folder, episodes=8):
    """Each file carries its own memory through whole episodes, given only its agent's inputs."""
    spec, manifest = policy.spec, json.loads(Path(folder, "manifest.json").read_text())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    files = [Path(folder, manifest["agents"][name]["file"]) for name in spec.agents]
    sessions = [onnxruntime.InferenceSession(file, options) for file in files]
    compared, worst = 0, 0.0
    for batch_size in (1, episodes):
        seen = []
        with Evaluator(env, env_kwargs, episodes=batch_size) as evaluator:
            evaluator.score(policy, lambda _, now, seen=seen: seen.append(now))
        memory = policy.initial_memory(batch_size)
        memories = list(memory.transpose(0, 1).numpy().copy())
        for now in seen[:-1]:
            expected, memory = policy(now.obs, now.action_mask, memory)
            for agent, session in enumerate(sessions):
                size = spec.action_sizes[agent]
                given = {
                    "obs": now.obs[:, agent, : spec.obs_sizes[agent]].numpy(),
                    "action_mask": now.action_mask[:, agent, :size].numpy(),
                    "memory": memories[agent],
                }
                action, *following = session.run(
                    None, {i.name: given[i.name] for i in session.get_inputs()}
                )
                if following:
                    memories[agent] = following[0]
                wanted = expected[:, agent].numpy()
                wanted = wanted if spec.action_kind == "discrete" else wanted[:, :size]
                assert action.shape == wanted.shape
                worst = max(worst, np.abs(action - wanted).max())
                compared += int((~now.done).sum())
    print(f"{compared} actions, largest difference {worst:.1e}")
    assert worst < 1e-5


@pytest.mark.parametrize(
    ("agent", "env", "changes"),
    [
        ("att_maddpg", "packet_routing_small", {}),
        ("s2rl_qmix", "smac_sim_3m", {}),
        ("mappo", "cooperative_navigation", {"recurrent": True, "layer_norm": True}),
        slow("ps_maddpg", "packet_routing_large", {}),
        slow("ps_maddpg", "cooperative_navigation", {}),
        slow("maddpg", "packet_routing_abilene", {}),
        slow("maddpg", "predator_prey", {}),
        slow("maddpg", "smac_sim_3m", {}),
        slow("ippo", "packet_routing_large", {}),
        slow("mappo", "smac_sim_2s3z", {"recurrent": True}),
        slow("qmix", "smac_sim_2s3z", {}),
        slow("qplex", "cooperative_navigation", {}),
        slow("qtran", "stag_hunt", {}),
        slow("ow_qmix", "two_step_game", {}),
        slow("s2rl_vdn", "smac_sim_3m", {"sparse_only": True}),
    ],
)
def test_onnxruntime_takes_the_same_actions_over_whole_episodes(agent, env, changes):
    trainer = small_trainer(agent, env, changes=changes).learn(400)
    export_policy(trainer.policy, "onnx")
    assert_same_actions(trainer.policy, env, trainer.config.env_kwargs, "onnx")
    assert not any(b"marl_zoo" in file.read_bytes() for file in Path("onnx").glob("*.onnx"))


@pytest.mark.parametrize("agent", [*filter(is_ours, BUILT_IN_AGENTS)])
def test_no_built_in_actor_runs_its_teammates(agent):
    assert own_actor(small_trainer(agent, "smac_sim_3m").policy, 1).rows == 1


def test_an_unshared_actor_holds_only_its_own_weights():
    policy = small_trainer("maddpg", "cooperative_navigation").policy

    def size(module):
        return sum(tensor.numel() for tensor in module.state_dict().values())

    assert size(own_actor(policy, 2)) * 3 == size(policy)


class OwnPolicy(Policy):
    def __init__(self, spec):
        super().__init__(spec)
        self.register_buffer("weight", torch.randn(spec.n_agents, spec.obs_size, spec.action_size))

    def forward(self, obs, action_mask, memory):
        return self.action_space((obs.unsqueeze(-1) * self.weight).sum(-2), action_mask), memory


def test_a_policy_of_the_users_is_exported_whole_and_says_so():
    policy = OwnPolicy(make_batched("packet_routing_small", 1).spec)
    manifest = export_policy(policy, "onnx")
    assert any(actor["carries_teammates"] for actor in manifest["agents"].values())
    assert_same_actions(policy, "packet_routing_small", {}, "onnx", episodes=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--agent wcmp --env packet_routing_small --out new", "rule baseline"),
        ("--agent maddpg --out new", "both --agent and --env"),
        ("--run absent --out new", "no run folder"),
        ("--run run --out run", "not an empty folder"),
    ],
)
def test_bad_requests(arguments, message, capsys):
    if "--run run" in arguments:
        small_trainer(out="run").learn(8)
    assert export.main(arguments.split()) == 2
    assert message in capsys.readouterr().err


def test_a_centralised_baseline_is_refused(capsys):
    pytest.importorskip("stable_baselines3")
    small_trainer("sb3_ppo", out="run").learn(8)
    assert export.main(["--run", "run", "--out", "onnx"]) == 2
    assert "centralised" in capsys.readouterr().err


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(ValueError, match=r'pip install "\.\[onnx\]"'):
        export_policy(small_trainer().policy, "onnx")
