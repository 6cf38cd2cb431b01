import json
from statistics import fmean, variance

import pytest

from experiments import page
from experiments.claims import by_return_without_wins, judge, over_training
from experiments.records import HERE, KEPT, collect, read_plan, read_tasks
from experiments.verdicts import Lead, Verdict, lead, of_all
from marl_zoo.agents.catalog import AGENTS, find_agent
from marl_zoo.comparison.plan import Plan
from marl_zoo.comparison.runner import run_comparison
from marl_zoo.comparison.statistics import Sample
from marl_zoo.comparison.work import Setup
from marl_zoo.envs.catalog import ENVS
from tests.tiny import small_hyperparams

HOLDS, FAILS, UNDECIDED = Verdict


def test_the_page_is_what_the_kept_results_give():
    assert (HERE.parent / "docs/results.md").read_text("utf-8") == page.text(page.read_results())


@pytest.mark.parametrize("file", sorted(HERE.glob("*/*.yaml")), ids=lambda file: file.name)
def test_every_plans_settings_exist(file):
    plan = read_plan(file)
    for env in plan.envs:
        assert env.env in ENVS
        for agent in filter(lambda choice: choice.agent in AGENTS, plan.agents):
            learning = plan.learning | agent.learning
            config = find_agent(agent.agent).configure(env.env, plan.preset, learning)
            assert learning.items() <= config.model_dump().items()


def test_intervals_are_the_textbooks():
    ours, theirs = [5.0, 6, 10], [1.0, 2, 6]
    # With equal sizes and variances, Welch's degrees of freedom are 4; one sample has 2.
    half = 2.776445 * (2 * variance(ours) / 3) ** 0.5
    assert lead(Sample(ours), Sample(theirs), "return") == pytest.approx(
        (4, 4 - half, 4 + half, 0.15)
    )
    half = 4.302653 * (variance(ours) / 3) ** 0.5
    assert lead(Sample(ours), Sample([2.0], fixed=True), "win_rate") == pytest.approx(
        (5, 5 - half, 5 + half, 0.05)
    )
    assert lead(Sample([1.0] * 3), Sample([1.0] * 3), "win_rate") == (0, 0, 0, 0.05)
    assert lead(Sample(ours), Sample(theirs[:2]), "return") is None


@pytest.mark.parametrize(
    ("low", "high", "beats", "keeps_up"),
    [
        (0.5, 3, HOLDS, HOLDS),
        (0.1, 0.5, FAILS, HOLDS),  # certain, but too small to matter
        (0.1, 1.5, UNDECIDED, HOLDS),
        (-0.5, 0.5, FAILS, HOLDS),
        (-2, 5, UNDECIDED, UNDECIDED),
        (-1.5, -0.1, FAILS, UNDECIDED),
        (-3, -0.5, FAILS, FAILS),
    ],
)
def test_verdicts_follow_the_pages_table(low, high, beats, keeps_up):
    found = Lead((low + high) / 2, low, high, margin=1)
    assert (found.beats(), found.keeps_up()) == (beats, keeps_up)


def test_a_claim_needs_every_rival():
    assert of_all([HOLDS, HOLDS]) == HOLDS
    assert of_all([HOLDS, UNDECIDED]) == UNDECIDED
    assert of_all([UNDECIDED, FAILS, HOLDS]) == FAILS


def battles(folder, **runs):
    """Each agent's seeds, as (win rate, return, validation win rates)."""
    records = [
        dict.fromkeys(KEPT, "")
        | {"run": "", "seed": seed, "curve": {"win_rate": curve}}
        | {"labels": {"agent": agent, "env": "map", "kind": "learned"}}
        | {"test": {"episodes": 100, "win_rate": win_rate, "return": earned}}
        for agent, seeds in runs.items()
        for seed, (win_rate, earned, curve) in enumerate(seeds)
    ]
    (file := folder / "kept.jsonl").write_text("\n".join(map(json.dumps, records)))
    return read_tasks(file)["map"]


@pytest.mark.parametrize(("wins", "figure"), [(0.04, "`vdn` +4.0 ["), (0.06, "`vdn` +0.060 [")])
def test_returns_are_compared_until_an_agent_wins(tmp_path, wins, figure):
    qmix, vdn = [(wins, x, []) for x in (13, 14, 15)], [(0, x, []) for x in (9, 10, 11)]
    task = by_return_without_wins(battles(tmp_path, qmix=qmix, vdn=vdn))
    assert judge(task, [("qmix", "vdn")]).figures.startswith(figure)


def test_the_mean_over_training_tells_early_from_late(tmp_path):
    task = battles(tmp_path, qmix=[(1, 20, [0, 1, 1, 1])], vdn=[(1, 20, [0, 0, 0, 1])])
    assert [entry.scores for entry in over_training(task).entries] == [[0.75], [0.25]]


def test_kept_results_add_up_over_studies_and_never_mix_settings(tmp_path):
    def plan(seeds, **changes):
        hyperparams = small_hyperparams("maddpg", n_timesteps=200, **changes)
        hyperparams["test_episodes"] = 2
        settings = {"agents": ["maddpg", "optimal_lp"], "envs": ["packet_routing_small"]}
        return Plan.parse(settings | {"seeds": seeds, "hyperparams": hyperparams})

    file, whole = tmp_path / "kept.jsonl", plan([0, 1, 2])
    counts = []
    for name, seeds in {"first": [1], "second": [0, 2]}.items():
        run_comparison(plan(seeds), Setup(tmp_path / name, (), "cpu", False, 60), jobs=1)
        counts.append(collect(whole, tmp_path / name, file))
    assert counts == [(2, 4), (4, 4)]
    assert str(tmp_path) not in file.read_text()

    summaries = sorted(tmp_path.glob("*/runs/*/*/seed*/summary.json"), key=lambda f: f.parent.name)
    ratios = [json.loads(summary.read_text())["test"]["mlu_ratio"] for summary in summaries]
    [task] = read_tasks(file).values()
    assert task.learned[0].scores == pytest.approx(ratios, rel=1e-5)
    # A higher ratio is worse, so the lead over the optimum is negative.
    figures, verdict = judge(task, [("maddpg", "optimal_lp")])
    assert figures.startswith(f"`optimal_lp` {1 - fmean(ratios):+.3f}") and verdict == FAILS

    assert collect(plan([0, 1, 2], tau=0.5), tmp_path / "first", file) == (1, 4)
