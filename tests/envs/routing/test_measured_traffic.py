import os

import numpy as np
import pytest
import torch

from marl_zoo.envs.catalog import make_batched
from marl_zoo.envs.errors import UserError
from marl_zoo.envs.routing.config import RoutingConfig
from marl_zoo.envs.routing.topology import PRESETS
from tests.envs.routing.playing import (
    first_shares,
    fixed_action,
    play,
    play_baseline,
    random_rows,
    triangle,
    write_traffic,
)


@pytest.fixture
def measured(tmp_path):
    def make(rows, test_rows=None, *, split="test", num_envs=1, **settings):
        settings["traffic"] = write_traffic(tmp_path / "train.csv", rows)
        if test_rows is not None:
            settings["test_traffic"] = write_traffic(tmp_path / "test.csv", test_rows)
        return make_batched(
            "packet_routing", num_envs, split=split, topology=triangle(), **settings
        )

    return make


def rows_played(env):
    play(env, fixed_action(env))
    steps = env.chosen_splits().drop_duplicates(["episode", "step"])
    return [int(time) - 1000 for time in steps["time"]]


@pytest.mark.parametrize(
    ("split", "has_test_file", "expected"),
    [
        ("validation", False, range(68, 80)),
        ("test", False, range(80, 100)),
        ("validation", True, range(85, 100)),
        ("test", True, range(23)),
    ],
)
def test_recorded_episodes_cover_each_row_once(measured, split, has_test_file, expected):
    rows, test_rows = random_rows(100), random_rows(23, seed=1) if has_test_file else None
    env = measured(rows, test_rows, split=split, horizon=7)
    played, routed = [], []
    for _ in range(env.recorded_episodes):
        played += rows_played(env)
        routed.append(env.episodes.demand[0, : env.steps[0]])
    assert played == list(expected)
    source = test_rows if has_test_file and split == "test" else rows
    assert np.array_equal(torch.cat(routed), source[played])
    assert env.episode_metrics()["mlu"].isnan().sum() == -len(expected) % 7
    assert rows_played(env) == list(expected)[:7]


@pytest.mark.parametrize(("test_rows", "end"), [(None, 68), (random_rows(5), 85)])
def test_training_plays_and_fits_its_own_rows_only(measured, test_rows, end):
    env = measured(random_rows(100), test_rows, split="train", num_envs=500, horizon=7)
    assert env.recorded_episodes is None
    assert set(rows_played(env)) == set(range(end))
    assert np.array_equal(env.traffic.training_matrices(), random_rows(100)[:end])


@pytest.mark.parametrize("history", [1, 4])
@pytest.mark.parametrize("own_file", [False, True])
@pytest.mark.parametrize("row", [0, 1, 5, 7])
def test_nothing_shown_depends_on_the_row_being_routed_or_a_later_one(
    measured, history, own_file, row
):
    def shown(test_rows):
        rows = random_rows(40)
        files = (rows, test_rows) if own_file else (np.vstack([rows, test_rows]),)
        env = measured(*files, num_envs=2, horizon=5, history=history)
        steps = play(env, fixed_action(env))[:-1]
        seen = torch.stack([torch.cat([now.obs.flatten(1), now.state], -1) for now in steps], 1)
        return seen.flatten(0, 1)

    original = random_rows(10, seed=1)
    changed = original.copy()
    changed[row:] *= 3
    before, after = shown(original), shown(changed)
    assert torch.equal(before[: row + 1], after[: row + 1])
    assert not torch.equal(before[row + 1], after[row + 1])


def test_history_is_the_mean_of_the_rows_before(measured):
    rows = random_rows(50)
    env = measured(rows, history=4)
    known = env.scenario.demand_scale.decode(env.reset().state[0, :12].view(2, 6))
    assert known.numpy() == pytest.approx(np.stack([rows[39], rows[36:40].mean(0)]), rel=1e-4)


def test_a_test_file_changes_neither_spaces_nor_normalisation(measured):
    rows = random_rows(50)
    held_out, separate = measured(rows), measured(rows, rows[39:])
    assert held_out.spec == separate.spec
    action = fixed_action(held_out)
    assert torch.equal(play(held_out, action)[3].obs, play(separate, action)[4].obs)


def test_static_lp_never_sees_validation_or_test_rows(measured):
    rows = random_rows(50)
    changed = np.vstack([rows[:34], 9 * random_rows(16, seed=1) ** 2])
    envs = [measured(rows), measured(changed)]
    for env in envs:
        play_baseline(env, "static_lp")
    assert first_shares(envs[0]) == first_shares(envs[1])


@pytest.mark.parametrize("baseline", ["random", "static_lp", "previous_lp", "optimal_lp"])
def test_all_zero_matrices_give_no_nan(measured, baseline):
    rows = random_rows(30)
    rows[[0, 7, 25, 26]] = 0
    env = measured(rows, horizon=6, buffer=0.5)
    metrics = play_baseline(env, baseline)
    assert all(values.isfinite().all() for values in metrics.values())
    assert metrics["mlu_ratio"][0, 1:3].tolist() == [1, 1]
    action = fixed_action(env)
    steps = play(env, action)
    assert all(now.obs.isfinite().all() and now.shaped_reward.isfinite().all() for now in steps)
    assert steps[2].shaped_reward.abs().max() == 0
    assert env.action_features(steps[2].state, action).max() < 1e-3


def test_a_changed_file_is_read_again_even_with_the_same_size_and_date(tmp_path):
    path, demands = tmp_path / "traffic.csv", []
    for value in (10, 20):
        os.utime(write_traffic(path, np.full((10, 6), value)), (0, 0))
        env = make_batched("packet_routing", 1, topology=triangle(), traffic=path)
        demands.append(play_baseline(env, "optimal_lp")["mlu"][0, 0].item())
    assert demands == pytest.approx([0.1, 0.2])


def test_chosen_splits_is_a_tidy_table(measured):
    env = measured(random_rows(50), num_envs=2, horizon=6)
    play_baseline(env, "previous_lp")
    table = env.chosen_splits()
    assert list(table) == ["episode", "step", "time", "source", "target", "path", "share"]
    assert table.iloc[-1, :6].tolist() == [1, 3, "1049", "C", "B", "C>A>B"]
    totals = table.groupby(["time", "source", "target"], observed=True)["share"].sum()
    assert totals.tolist() == pytest.approx([1] * 60)


def test_settings_are_validated_without_touching_files():
    config = RoutingConfig.parse({"topology": "absent.csv", "traffic": "absent.npy"})
    assert config.topology.name == "absent.csv"


def test_a_graph_is_saved_as_a_file_that_gives_the_same_network(tmp_path):
    graph = triangle()
    graph.add_edge("B", 7, capacity=np.float32(5))
    path = RoutingConfig.parse({"topology": graph}).write_input("topology", tmp_path)
    networks = [make_batched("packet_routing", 1, topology=each).network for each in (graph, path)]
    assert networks[0].topology == networks[1].topology


@pytest.mark.parametrize(
    ("train", "test", "message"),
    [
        ("A>C,C>A\n" + "1,2\n" * 5, None, "traffic from C to A, but A is unreachable from C"),
        ("A>C\n1\n2\n", None, "at least 3 matrices"),
        ("A>C\n0\n0\n0\n0\n1\n", None, "are all zero"),
        ("A>C\n1\n2\n3\n", "B>D\n1\n", "does not name"),
    ],
)
def test_traffic_that_cannot_be_used(tmp_path, train, test, message):
    files = {"traffic": train, "test_traffic": test}
    for name, text in files.items():
        if text:
            files[name] = tmp_path / name
            files[name].write_text(text)
    with pytest.raises(UserError, match=message):
        make_batched("packet_routing_small", 1, **files)


def test_real_abilene(real_data):
    files = {"topology": "topology.csv", "traffic": "week1.csv.gz", "test_traffic": "week2.csv.gz"}
    settings = {name: real_data(f"abilene/{file}") for name, file in files.items()}
    env = make_batched("packet_routing", 1, split="test", **settings)
    assert env.network.topology == PRESETS["abilene"].topology
    assert env.recorded_episodes * env.spec.horizon == 2016
    assert play_baseline(env, "shortest_path")["mlu_ratio"].min() >= 1
    assert env.episodes.demand[0, 0, :2].tolist() == pytest.approx([0.278376, 0.493760])
    assert env.chosen_splits()["time"][0] == "2004-03-08 00:00"
