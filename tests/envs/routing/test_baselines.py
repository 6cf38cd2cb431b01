from itertools import pairwise

import networkx as nx
import numpy as np
import pytest
import torch
from scipy.optimize import linprog

from benchmarks.routing_networks import random_backbone
from marl_zoo.envs.catalog import make_batched
from marl_zoo.envs.routing import lp
from marl_zoo.envs.routing.static_split import descend, solve_exactly
from tests.envs.routing.playing import first_shares, play_baseline

RULES = ["shortest_path", "ecmp", "wcmp", "static_lp", "previous_lp", "optimal_lp"]


def small_optimum(demand):
    a, b = demand.unbind(-1)
    return torch.stack([a / 200, b / 200, (a + b) / 300]).amax(0)


def textbook_lp(network, matrices):
    """The least mean MLU of one split over `matrices`, with every constraint written out."""
    usage = np.zeros((len(network.capacity), len(network.paths)))
    for number, path in enumerate(network.paths):
        usage[[network.link_number[hop] for hop in pairwise(path)], number] = 1
    usage /= network.capacity[:, None]
    count = len(matrices)
    loads = np.vstack([usage * matrix[network.path_demand] for matrix in matrices])
    totals = np.eye(len(network.demands))[network.path_demand].T
    return linprog(
        np.r_[np.zeros(len(network.paths)), np.full(count, 1 / count)],
        np.c_[loads, -np.eye(count).repeat(len(usage), axis=0)],
        np.zeros(len(loads)),
        np.c_[totals, np.zeros((len(totals), count))],
        np.ones(len(totals)),
        bounds=[(0, None if works else 0) for works in [*network.path_works, *[True] * count]],
    ).fun


@pytest.mark.parametrize("load", [1e-6, 1, 1e6])
def test_the_lp_matches_the_closed_form(load):
    env = make_batched("packet_routing_small", 16, load=load, buffer=0)
    metrics = play_baseline(env, "optimal_lp")
    expected = small_optimum(env.episodes.demand[:, :-1])
    torch.testing.assert_close(metrics["mlu"], expected, rtol=1e-5, atol=0)
    torch.testing.assert_close(metrics["mlu_ratio"], torch.ones_like(expected))


@pytest.mark.parametrize("failures", [0, 1])
def test_the_fast_solvers_reach_the_optimum_of_the_whole_programme(failures):
    graph = random_backbone(15, seed=1)
    failed = [f"{a}<>{b}" for a, b in nx.find_cycle(graph)[:failures]]
    env = make_batched("packet_routing", 1, topology=graph, failed_links=failed, horizon=6)
    assert len(env.network.demands) > lp.FEW_DEMANDS
    mlu = play_baseline(env, "optimal_lp")["mlu"][0]
    matrices = env.episodes.demand[0, :-1]
    least = np.array([textbook_lp(env.network, [matrix]) for matrix in matrices.double().numpy()])
    assert mlu.numpy() == pytest.approx(least, rel=1e-5)

    optimiser, relative = lp.optimiser_for(env.scenario), matrices.numpy() / least[:, None]
    best, demand = textbook_lp(env.network, relative), relative / optimiser.unit
    for fit, tolerance in [(solve_exactly, 1.1e-3), (descend, 5e-3)]:
        score = optimiser.loads(fit(optimiser, demand), demand).max(axis=1).mean()
        assert score == pytest.approx(best, rel=tolerance)


@pytest.mark.parametrize("routers", [6, 14])
def test_no_rule_beats_the_optimum_when_sizes_span_many_orders_of_magnitude(tmp_path, routers):
    graph, rng = random_backbone(routers), np.random.default_rng(0)
    for *_, link in graph.edges(data=True):
        link["capacity"] = 10 ** rng.uniform(4, 11)
    shape = (30, routers, routers)
    np.save(tmp_path / "traffic.npy", rng.lognormal(5, 4, shape) * (rng.random(shape) < 0.7))
    settings = {"topology": graph, "traffic": tmp_path / "traffic.npy", "horizon": 6}
    env = make_batched("packet_routing", 1, split="test", **settings)
    for rule in RULES:
        assert play_baseline(env, rule)["mlu_ratio"].min() > 1 - 1e-4


def test_static_lp_matches_a_search_over_all_splits():
    env = make_batched("packet_routing_small", 1)
    play_baseline(env, "static_lp")
    matrices = env.traffic.training_matrices()
    a, b = (matrices / small_optimum(matrices).unsqueeze(-1) / 100).T

    def score(x, y):
        return torch.maximum(torch.maximum(x * a, y * b), (1 - x) * a + (1 - y) * b).mean(-1)

    grid = torch.linspace(0.4, 0.8, 81)
    searched = score(grid[:, None, None], grid[:, None]).min().item()
    shares = first_shares(env)
    assert score(shares["A>C"], shares["B>D"]).item() == pytest.approx(searched, rel=2e-3)


def test_previous_lp_lags_the_optimum_by_one_step():
    shares = {}
    for name in ("previous_lp", "optimal_lp"):
        env = make_batched("packet_routing_large", 2, horizon=5)
        play_baseline(env, name)
        shares[name] = env.shares[:, :-1]
    assert torch.equal(shares["previous_lp"][:, 1:], shares["optimal_lp"][:, :-1])


def test_ecmp_splits_over_next_hops_not_over_paths():
    graph = nx.Graph(["SA", "SB", "AC", "AD", "BE", "CT", "DT", "ET"])
    graph.add_edge("S", "T")
    nx.set_edge_attributes(graph, 1, "weight")
    graph["S"]["T"]["weight"] = 3.5
    env = make_batched("packet_routing", 1, topology=graph, default_capacity=1, horizon=1)
    play_baseline(env, "ecmp")
    shares = [first_shares(env)[path] for path in ("S>A>C>T", "S>A>D>T", "S>B>E>T", "S>T")]
    assert shares == pytest.approx([0.25, 0.25, 0.5, 0])


@pytest.mark.parametrize(
    ("network", "rule", "path", "share"),
    [
        ("small", "shortest_path", "A>C", 1),
        ("large", "ecmp", "A>1>4>7>C", 1 / 8),
        ("large", "wcmp", "A>1>4>7>C", 400 / 1000 * 300 / 400 * 600 / 900),
        ("abilene", "shortest_path", "ATLAng>IPLSng", 1),
        ("abilene", "wcmp", "ATLAng>IPLSng", 2480 / (2480 + 3 * 9920)),
    ],
)
def test_fixed_rules(network, rule, path, share):
    env = make_batched(f"packet_routing_{network}", 1, horizon=1)
    play_baseline(env, rule)
    assert first_shares(env)[path] == pytest.approx(share)


@pytest.mark.parametrize("rule", RULES)
def test_rules_route_around_a_failed_link(rule):
    env = make_batched("packet_routing_small", 1, failed_links="A>C")
    assert play_baseline(env, rule)["mlu_ratio"].min() > 1 - 1e-5
    assert (first_shares(env)["A>C"], first_shares(env)["A>E>F>C"]) == (0, 1)


@pytest.mark.parametrize(
    ("network", "episodes", "expected"),
    [
        ("small", 256, [1.47, 1.47, 1.18, 1.06, 1]),
        ("large", 48, [1.43, 1.29, 1.04, 1.12, 1]),
        pytest.param("xlarge", 32, [2.34, 1.69, 1.07, 1.15, 1], marks=pytest.mark.slow),
    ],
)
def test_scores_agree_with_an_independent_prototype(network, episodes, expected):
    env, scores = make_batched(f"packet_routing_{network}", episodes, split="test"), []
    for rule in RULES[1:]:
        env.seed(0)
        scores.append(play_baseline(env, rule)["mlu_ratio"].mean().item())
    assert scores == pytest.approx(expected, rel=0.015)
