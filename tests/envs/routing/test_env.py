from itertools import islice, pairwise

import networkx as nx
import numpy as np
import pytest
import torch

from benchmarks.routing_networks import random_backbone
from marl_zoo.envs.catalog import make_batched
from marl_zoo.envs.errors import UserError
from marl_zoo.envs.routing.paths import as_graph
from tests.envs.routing.playing import first_shares, fixed_action, play, play_baseline, triangle

SMALL, LARGE, XLARGE, ABILENE = NETWORKS = [
    f"packet_routing_{name}" for name in ("small", "large", "xlarge", "abilene")
]


def hand_loads(env, shares, demand):
    """Traffic on each link, added up path by path."""
    loads = dict.fromkeys(env.network.link_number, 0.0)
    for path, share in zip(env.network.paths, shares.tolist(), strict=True):
        for hop in pairwise(path):
            loads[hop] += share * demand[env.network.demands.index((path[0], path[-1]))].item()
    return np.array(list(loads.values()))


@pytest.mark.parametrize(
    ("name", "routers", "agents", "horizon"),
    [(SMALL, 6, 2, 20), (LARGE, 12, 7, 50), (XLARGE, 24, 17, 100), (ABILENE, 12, 12, 24)],
)
def test_sizes(name, routers, agents, horizon):
    env = make_batched(name, 1)
    assert len(env.network.topology.routers) == routers
    assert (env.spec.n_agents, env.spec.horizon) == (agents, horizon)


def test_reward_is_one_minus_the_busiest_link():
    env = make_batched(SMALL, 4)
    env.reset()
    a, b = env.episodes.demand[:, 0].T
    reward = env.step(torch.tensor([[0.7, 0.3], [0.4, 0.6]]).expand(4, 2, 2)).reward
    busiest = torch.maximum(0.7 * a, 0.3 * a + 0.6 * b)
    torch.testing.assert_close(reward, (1 - busiest / 100).unsqueeze(-1).expand(4, 2))


def test_a_paths_share_is_the_product_of_the_splits_along_it():
    env = make_batched(LARGE, 1)
    action = fixed_action(env)
    play(env, action)
    split = {choice: action.flatten()[column] for column, choice in env.network.options.items()}
    expected = split[("A", "C"), "2"] * split[("2", "C"), "4"] * split[("4", "C"), "7"]
    assert len(first_shares(env)) == 20
    assert first_shares(env)["A>2>4>7>C"] == pytest.approx(expected.item())


def test_generated_demands_have_the_stated_distribution():
    env = make_batched(SMALL, 8000)
    env.reset()
    z = (env.episodes.demand / 45).log() / 0.45
    assert z.mean().abs() < 0.03
    assert z.std((0, 2)).tolist() == pytest.approx([1] * 21, abs=0.03)
    for lag in (1, 3, 17):
        assert (z[:, lag:] * z[:, :-lag]).mean() == pytest.approx(0.95**lag, abs=0.03)
    assert (z[..., 0] * z[..., 1]).mean().abs() < 0.03


@pytest.mark.parametrize("name", [SMALL, LARGE])
def test_traffic_is_conserved_at_raised_load(name):
    env = make_batched(name, 1, load=2.5, seed=3)
    capacity, action = env.network.capacity, fixed_action(env)
    offered, delivered, dropped, queued = np.zeros((4, len(capacity)))
    env.reset()
    for step in range(env.spec.horizon):
        env.step(action)
        arriving = hand_loads(env, env.shares[0, step], env.episodes.demand[0, step])
        load = env.utilisation[0].numpy() * capacity
        assert load == pytest.approx(arriving + queued, rel=1e-5)
        offered += arriving
        delivered += np.minimum(load, capacity)
        dropped += np.maximum(load - 1.25 * capacity, 0)
        queued = env.backlog[0].numpy() * capacity
    assert dropped.any()
    assert queued.any()
    assert offered == pytest.approx(delivered + dropped + queued, rel=1e-5)


def test_queue_metrics_against_a_worked_example(tmp_path):
    path = tmp_path / "traffic.csv"
    path.write_text("A>C,B>D\n" + "120,30\n" * 15)
    env = make_batched(SMALL, 1, traffic=path, split="test")
    env.reset()
    for direct in (1.0, 1.0, 0.5):
        env.step(torch.tensor([[[direct, 1 - direct], [1.0, 0.0]]]))
    metrics = {name: values[0, :3].tolist() for name, values in env.episode_metrics().items()}
    # A>C gets 120, then 120 + 20 waiting, then 60 + 25 waiting; 15 are lost in the second step.
    assert metrics["mlu"] == pytest.approx([1.2, 1.4, 0.85])
    assert metrics["mlu_ratio"] == pytest.approx([1.2 / 0.6, 1.4 / 0.6, 0.85 / 0.6])
    assert metrics["drop_rate"] == pytest.approx([0, 15 / 150, 0], abs=1e-6)
    assert metrics["queueing_delay"] == pytest.approx([0.2 * 0.8, 0.25 * 0.8, 0], abs=1e-6)
    assert metrics["churn"] == pytest.approx([0, 0, 60 / 150], abs=1e-6)


@pytest.mark.parametrize("name", NETWORKS)
def test_an_episode_is_the_same_at_any_batch_size(name):
    together, alone = (make_batched(name, count, seed=5, horizon=6) for count in (3, 1))
    expected = play(together, fixed_action(together))
    for episode in range(3):
        for step, wanted in zip(play(alone, fixed_action(alone)), expected, strict=True):
            torch.testing.assert_close(step.obs[0], wanted.obs[episode])
            torch.testing.assert_close(step.reward[0], wanted.reward[episode])
        assert torch.equal(alone.episodes.demand[0], together.episodes.demand[episode])


def test_state_dict_round_trip_in_mid_episode():
    env, other = (make_batched(LARGE, 2, seed=seed, load=3, horizon=5) for seed in (1, 2))
    env.reset()
    env.step(env.sample_action())
    env.reset(torch.tensor([False, True]))
    env.step(env.sample_action())
    other.load_state_dict({name: value.clone() for name, value in env.state_dict().items()})
    for seed in range(5):
        action = fixed_action(env, seed)
        torch.testing.assert_close(other.step(action), env.step(action), rtol=0, atol=0)
    torch.testing.assert_close(other.episode_metrics(), env.episode_metrics(), rtol=0, atol=0)
    torch.testing.assert_close(other.reset(), env.reset(), rtol=0, atol=0)


def test_a_router_sees_only_its_own_demands_and_links():
    env = make_batched(SMALL, 2)
    now = play(env, fixed_action(env))[3]
    links = [env.network.link_number[tuple(link)] for link in ("AC", "AE", "EF", "FC")]
    expected = [now.state[:, :1], now.state[:, 2:][:, links], fixed_action(env)[:, 0]]
    assert torch.equal(now.obs[:, 0], torch.cat(expected, dim=-1))


@pytest.mark.parametrize("name", NETWORKS)
def test_action_features_predict_the_next_utilisations(name):
    env = make_batched(name, 3, load=2, horizon=4)
    now = env.reset()
    for _ in range(4):
        action = env.sample_action()
        features = env.action_features(now.state, action)
        now = env.step(action)
        relative = env.utilisation / env.utilisation.amax(-1, keepdim=True)
        close = {"atol": 1e-4, "rtol": 0}
        torch.testing.assert_close(features / features.amax(-1, keepdim=True), relative, **close)
        torch.testing.assert_close(-features.amax(-1).log(), now.shaped_reward[:, 0], **close)


@pytest.mark.parametrize("failed", [[], ["R0<>R3"]])
def test_sparse_unilateral_features_and_gradients_match_a_plain_loop(failed):
    graph = random_backbone(16)
    graph.add_edge("R0", "R3", capacity=5000, weight=1)
    env = make_batched("packet_routing", 2, topology=graph, failed_links=failed)
    assert not env.flows.to_links.is_dense
    state, features = env.reset().state, env.action_features
    own, others = env.sample_action().requires_grad_(), env.sample_action()
    usage = env.flows.to_links(torch.eye(len(env.network.paths)))
    demand = env.flows.per_path(env.episodes.demand[:, 0])
    env.step(others)
    by_hand = hand_loads(env, env.shares[0, 0], env.episodes.demand[0, 0]) / env.network.capacity
    assert env.utilisation[0].numpy() == pytest.approx(by_hand, rel=1e-4)

    rows = []
    for agent in range(env.spec.n_agents):
        joint = torch.cat([others[:, :agent], own[:, agent, None], others[:, agent + 1 :]], dim=1)
        rows.append((env.flows.shares(joint) * demand) @ usage / features.reference_mlu(demand))
    results = [features.unilateral(state, own, others), torch.stack(rows)]
    gradients = [torch.autograd.grad(result.square().sum(), own)[0] for result in results]
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-3)
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(("capacity", "load"), [(1e11, 1), (1e-3, 1), (100, 1e-3), (100, 40)])
def test_what_learners_see_depends_on_neither_units_nor_load(capacity, load):
    def seen(**settings):
        env = make_batched("packet_routing", 2, horizon=3, **settings)
        last = play(env, fixed_action(env))[-1]
        features = env.action_features(last.state, fixed_action(env))
        return (
            last.obs,
            last.state,
            last.shaped_reward,
            features,
            env.episode_metrics()["mlu_ratio"],
        )

    changed = seen(topology=triangle(capacity), load=load)
    torch.testing.assert_close(changed, seen(topology=triangle()), atol=1e-4, rtol=1e-4)


def test_failed_paths_give_their_shares_to_the_others_in_proportion():
    intact, damaged = make_batched(LARGE, 1), make_batched(LARGE, 1, failed_links="2>4")
    assert damaged.spec == intact.spec
    for env in (intact, damaged):
        play(env, fixed_action(env))
    before = {
        path: share
        for path, share in first_shares(intact).items()
        if path[:: len(path) - 1] == "AC"
    }
    surviving = sum(share for path, share in before.items() if "2>4" not in path)
    for path, share in before.items():
        expected = 0 if "2>4" in path else share / surviving
        assert first_shares(damaged)[path] == pytest.approx(expected, rel=1e-5)


def test_a_demand_that_loses_every_candidate_takes_a_detour():
    graph = nx.complete_graph("ABCD")
    settings = {"topology": graph, "k_paths": 2, "default_capacity": 1}
    intact = make_batched("packet_routing", 1, **settings)
    second = intact.network.paths[1]
    env = make_batched("packet_routing", 1, failed_links=["A <-> B", second[:2]], **settings)
    assert env.spec == intact.spec
    assert play_baseline(env, "optimal_lp")["mlu_ratio"].mean() == pytest.approx(1)
    (spare,) = set("ABCD") - set(second)
    assert first_shares(env)[f"A>{spare}>B"] == 1


def test_candidates_are_as_short_as_those_of_networkx():
    network = make_batched(ABILENE, 1).network
    graph = as_graph(network.topology)
    for pair in network.demands:
        ours = [path for path in network.paths if (path[0], path[-1]) == pair]
        theirs = islice(nx.shortest_simple_paths(graph, *pair, weight="weight"), 4)
        lengths = [
            [nx.path_weight(graph, path, "weight") for path in each] for each in (ours, theirs)
        ]
        assert lengths[0] == lengths[1]


def test_a_picture_shows_load():
    frames = []
    for direct in (0.0, 1.0):
        env = make_batched(SMALL, 1)
        env.reset()
        env.step(torch.tensor([[[direct, 1 - direct]] * 2]))
        frames.append(env.render())
    assert frames[0].shape == (560, 800, 3)
    # The middle of the top link, A>C, turns from pale to a warm or a full colour.
    idle, busy = (frame[60:100, 340].astype(int).min() for frame in frames)
    assert busy < 150 < idle


def test_names_are_drawn_as_text():
    env = make_batched("packet_routing", 1, topology=nx.relabel_nodes(triangle(), {"A": r"$\a$"}))
    env.reset()
    assert env.render().dtype == np.uint8


ONE_WAY = nx.DiGraph(triangle().edges(data=True))


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("packet_routing", {}, "topology=FILE"),
        ("packet_routing", {"topology": 3}, "a file or a networkx graph"),
        ("packet_routing", {"topology": "absent.csv"}, "absent.csv: there is no such file"),
        ("packet_routing", {"topology": triangle(-5)}, "A>B has the capacity -5"),
        ("packet_routing", {"topology": ONE_WAY}, "A is unreachable from B.*bidirectional=true"),
        (
            "packet_routing",
            {"topology": nx.path_graph(3), "default_capacity": 1},
            "nothing to decide",
        ),
        ("packet_routing", {"topology": nx.cycle_graph(301)}, "the limits are 300"),
        (
            "packet_routing",
            {"topology": nx.cycle_graph(200), "default_capacity": 1, "k_paths": 20},
            "Lower k_paths",
        ),
        (SMALL, {"topology": triangle()}, "use --env packet_routing"),
        (SMALL, {"test_traffic": "week2.csv"}, "needs traffic="),
        (SMALL, {"bufer": 1}, "Did you mean buffer"),
        (SMALL, {"load": 0}, "load=0"),
        (SMALL, {"failed_links": "C>A"}, "Unknown link 'C>A'"),
        (SMALL, {"failed_links": "A>C,F>C"}, "C is unreachable from A"),
        (ABILENE, {"control": "hop"}, "without cycles"),
    ],
)
def test_bad_input(name, settings, message):
    with pytest.raises(UserError, match=message):
        make_batched(name, 1, **settings)
