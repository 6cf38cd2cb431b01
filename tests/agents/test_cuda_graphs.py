"""A graph replays the operations that it recorded, on the same memory, and runs no Python."""

from contextlib import contextmanager, nullcontext
from functools import partial
from unittest.mock import Mock

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from marl_zoo.agents.cuda_graphs import WARM_UP_CALLS, Graphed
from marl_zoo.agents.nested import map_tensors
from marl_zoo.agents.recorded_update import (
    RecordedUpdate,
    fastest_update,
    keep_learning_rates_on_device,
)
from tests.agents.synthetic import collect, make_algorithm, make_spec, on_device, transitions
from tests.tiny import BUILT_IN_AGENTS, is_ours, small_trainer

OURS = [agent for agent in BUILT_IN_AGENTS if is_ours(agent)]


class Recording(TorchDispatchMode):
    """Stands in for a CUDA graph on other devices."""

    def __init__(self):
        super().__init__()
        self.calls = []
        self.replays = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        self.calls.append((function, args, kwargs or {}, result))
        return result

    def register_generator_state(self, generator):
        pass

    @torch.no_grad()
    def replay(self):
        self.replays += 1
        # Unlike a real capture, recording already did the work of the first replay.
        for function, args, kwargs, recorded in self.calls if self.replays > 1 else ():
            fresh = function(*args, **kwargs)
            for old, new in zip(tree_leaves(recorded), tree_leaves(fresh), strict=True):
                if torch.is_tensor(old) and old.data_ptr() != new.data_ptr():
                    old.copy_(new)

    def outline(self):
        def shape(value):
            return tuple(value.shape) if torch.is_tensor(value) else value

        return [
            (function, tree_map(shape, (args, kwargs))) for function, args, kwargs, _ in self.calls
        ]


@pytest.mark.parametrize("agent", OURS)
def test_an_update_launches_the_same_work_at_any_time(agent):
    spec = make_spec(horizon=2)
    algorithm = make_algorithm(agent, spec=spec, device="meta")
    replay = algorithm.make_replay()
    pair = [on_device(step, "meta") for step in next(transitions(spec, 4, 1))]
    due = (
        batch
        for _ in collect(algorithm, replay, [pair] * 500)
        for batch in replay.due(algorithm.generator)
    )
    batch = map_tensors(torch.clone, next(due))
    keep_learning_rates_on_device(algorithm)
    # On meta, no kernel takes a tensor as the rate, so the next test covers the optimisers.
    for optimizer in algorithm.optimizers.values():
        optimizer.step = lambda: None
    outlines = []
    for updates in (1, 2):
        algorithm.updates = updates
        algorithm.schedule(1000 * updates, updates / 3)
        with Recording() as recording:
            algorithm.update(batch)
        outlines.append(recording.outline())
    assert outlines[0] == outlines[1]


@pytest.mark.parametrize("agent", ["att_maddpg", "mappo"])
def test_a_replayed_recording_trains_like_direct_updates(agent, monkeypatch):
    @contextmanager
    def capture(recording, stream):
        with recording:
            yield

    stand_ins = {"CUDAGraph": Recording, "graph": capture, "Stream": Mock, "current_stream": Mock}
    for name, stand_in in (stand_ins | {"device": nullcontext, "stream": nullcontext}).items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    direct, graphed = (small_trainer(agent, "cooperative_navigation") for _ in range(2))
    algorithm = graphed.learner.algorithm
    update = RecordedUpdate(algorithm, partial(Graphed, generator=algorithm.generator))
    graphed.learner.update = update
    weights = [trainer.learn().learner.algorithm.state_dict() for trainer in (direct, graphed)]
    assert update.recording.graph.replays > 5
    torch.testing.assert_close(*weights, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(("changes", "captured"), [({}, False), ({"cuda_graphs": True}, True)])
def test_updates_are_captured_on_request(changes, captured):
    algorithm = small_trainer(changes=changes).learner.algorithm
    algorithm.device = torch.device("cuda")
    assert isinstance(fastest_update(algorithm), RecordedUpdate) == captured


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("agent", "env"),
    [
        *((agent, env) for agent in OURS for env in ("cooperative_navigation", "smac_sim_3m")),
        *((agent, "packet_routing_small") for agent in ("att_maddpg", "mappo")),
    ],
)
def test_real_graphs_train_like_direct_updates(agent, env):
    direct, graphed = (
        small_trainer(agent, env, device="cuda", changes={"cuda_graphs": on}).learn().learner
        for on in (False, True)
    )
    # One capture serves the whole run, validations included.
    assert graphed.update.recording.calls == graphed.algorithm.updates > WARM_UP_CALLS + 3
    weights = (learner.policy.state_dict() for learner in (direct, graphed))
    torch.testing.assert_close(*weights, rtol=1e-2, atol=1e-3)
