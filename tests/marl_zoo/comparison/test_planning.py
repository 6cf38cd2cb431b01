from pathlib import Path

import pytest

from marl_zoo import compare, loading
from marl_zoo.comparison.jobs import Planner
from marl_zoo.comparison.plan import AgentChoice, Plan
from marl_zoo.envs.routing.env import RoutingEnv
from tests.marl_zoo.comparison.support import LINKS, words

SMALL = "--envs packet_routing_small"


def folders(plugins=(), **changes):
    plan = {"agents": ["maddpg", "ecmp"], "envs": ["packet_routing_small"], "seeds": 1} | changes
    return [job.folder for job in Planner(Plan.parse(plan), plugins).jobs]


@pytest.mark.parametrize(
    ("change", "affects_rule"),
    [
        ({"n_timesteps": 77}, False),
        ({"hyperparams": {"tau": 0.5}}, False),
        ({"preset": "paper"}, False),
        ({"env_kwargs": {"load": 0.5}}, True),
        ({"episodes": 5}, True),
    ],
)
def test_changed_settings_are_other_work(change, affects_rule):
    (learned, rule), (new_learned, new_rule) = folders(), folders(**change)
    assert learned != new_learned
    assert (rule != new_rule) == affects_rule


def test_labels_more_seeds_and_spelling_out_a_default_are_the_same_work():
    agents = ["ecmp", {"agent": "maddpg", "label": "Ours", "hyperparams": {"sharing": "none"}}]
    assert {*folders()} < {*folders(agents=agents, seeds=2, env_kwargs={"load": 1})}


def test_an_input_file_counts_by_its_content_and_not_by_its_name():
    def with_links(name, last):
        Path(name).write_text(LINKS.format(last=last))
        return {*folders(envs=["packet_routing"], env_kwargs={"topology": name})}

    first = with_links("a.csv", 5)
    assert with_links("b.csv", 5) == first
    assert not with_links("a.csv", 6) & first


def test_a_new_version_of_an_environment_is_other_work(monkeypatch):
    before, build = folders(), RoutingEnv.__init__

    def build_newer(self, *arguments, **options):
        build(self, *arguments, **options)
        self.spec = self.spec.model_copy(update={"version": self.spec.version + 1})

    monkeypatch.setattr(RoutingEnv, "__init__", build_newer)
    assert not {*folders()} & {*before}


def test_editing_a_plugin_redoes_only_what_may_use_it():
    def with_code(code):
        Path("mine.py").write_text(code)
        return folders(["mine.py"], agents=["maddpg:critic=attention", "maddpg"])

    first = with_code("width = 1")
    assert with_code("width = (1)  # Only a remark is new.") == first
    own, built_in = with_code("width = 2")
    assert (own != first[0], built_in) == (True, first[1])


def test_variants_on_the_command_line():
    choice = AgentChoice.model_validate("maddpg:actor_layers=[8,8],tau=1e-2,preset=paper")
    assert choice.hyperparams == {"actor_layers": [8, 8], "tau": 0.01}
    assert choice.name == "maddpg (preset=paper, actor_layers=[8, 8], tau=0.01)"
    assert AgentChoice.model_validate("att_maddpg:heads=2,label=K = 2").name == "K = 2"
    assert AgentChoice.model_validate("pretrained:qmix").name == "qmix (pretrained)"


def test_a_pair_that_cannot_play_is_left_out_and_named():
    plan = {"agents": ["vdn", "ecmp"], "envs": ["packet_routing_small", "matrix_game"], "seeds": 1}
    planner = Planner(Plan.parse(plan))
    assert [*map(str, planner.jobs)] == [
        "ecmp on packet_routing_small",
        "vdn on matrix_game, seed 0",
    ]
    assert [line.split(":")[0] for line in planner.left_out] == [
        "vdn is left out of packet_routing_small",
        "ecmp is left out of matrix_game",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (f"--agents maddpg wcpm {SMALL}", "Did you mean wcmp"),
        ("--agents maddpg --envs packet_routing_small matrix_gam", "Did you mean matrix_game"),
        (f"--agents maddpg att_maddpg:head=2 {SMALL}", "Did you mean heads"),
        (f"--agents maddpg att_maddpg:heads {SMALL}", "expected key=value"),
        (f"--agents maddpg qmix {SMALL}", "qmix cannot learn on packet_routing_small"),
        (f"--agents maddpg attack_closest {SMALL}", "attack_closest cannot play"),
        (f"--agents maddpg pretrained:ippo {SMALL}", "There is no pretrained ippo"),
        (f"--agents maddpg maddpg {SMALL}", "'maddpg' is listed twice"),
        (f"--agents wcmp:tau=1 {SMALL}", "takes no hyperparameters"),
        (f"--agents maddpg:test_episodes=9 {SMALL}", "the same test episodes"),
        (f"--agents wcmp {SMALL} --env-kwargs traffic=absent.csv", "absent.csv"),
        (f"--agents wcmp {SMALL} --device tpu", "Unknown device"),
        (f"--agents wcmp {SMALL} --seeds 0", "above 0"),
        (f"--agents wcmp {SMALL} --jobs 2 --ray auto", "not allowed with"),
        (SMALL, "--agents is required"),
        ("--runs . --seeds 3", "leave out --seeds"),
        ("--runs .", "no finished run"),
    ],
)
def test_bad_requests_are_refused_before_anything_is_written(
    arguments, message, capsys, monkeypatch
):
    monkeypatch.setattr(loading, "PRETRAINED", Path("none"))
    assert compare.main([*words(arguments), "--out", "out"]) == 2
    assert message in capsys.readouterr().err
    assert not Path("out").exists()


def test_files_of_the_users_are_not_overwritten(capsys):
    Path("results.csv").write_text("mine")
    assert compare.main(words(f"--agents ecmp {SMALL} --out .")) == 2
    assert "would be overwritten" in capsys.readouterr().err
    assert Path("results.csv").read_text() == "mine"
