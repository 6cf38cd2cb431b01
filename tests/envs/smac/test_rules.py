"""Small battles of our own whose outcome follows from the units' statistics."""

import json
from pathlib import Path

import pytest
import torch

from marl_zoo.envs.catalog import make_batched
from marl_zoo.envs.errors import UserError
from marl_zoo.envs.smac import columns as c

STOP, NORTH, SOUTH, EAST, WEST, ATTACK = range(1, 7)
HARMLESS = {"speed": 0, "radius": 0.5, "weapon": {"damage": 1, "range": 0}}
TARGETS = {
    "post": HARMLESS | {"health": 1000},
    "bunker": HARMLESS | {"health": 1000, "armour": 1, "attributes": ["armoured"]},
    "vault": HARMLESS | {"health": 1000, "armour": 50},
    "pylon": HARMLESS | {"health": 100, "shield": 10, "armour": 1},
}


@pytest.fixture
def stage(tmp_path):
    """Starts a battle between teams given as (unit, x, y)."""

    def start(allies, enemies, num_envs=1, continuing_episode=False, **settings):
        teams = {
            side: [{"unit": unit, "at": place} for unit, *place in team]
            for side, team in {"allies": allies, "enemies": enemies}.items()
        }
        path = tmp_path / "battle.yaml"
        path.write_text(json.dumps({"units": TARGETS, **teams, **settings}))
        env = make_batched("smac_sim", num_envs, battle=path, continuing_episode=continuing_episode)
        env.reset()
        return env

    return start


def play(env, *action, steps=1):
    return [env.step(torch.tensor(action).expand(env.num_envs, -1)) for _ in range(steps)]


def column(env, name):
    return env.tensors.units[0, :, name].tolist()


def place(env, unit):
    return env.tensors.units[0, unit, : c.Y + 1].tolist()


@pytest.mark.parametrize(
    ("unit", "action", "offset"),
    [
        ("marine", NORTH, (0, 1.125)),
        ("marine", WEST, (-1.125, 0)),
        ("stalker", SOUTH, (0, -1.47655)),
        ("zergling", EAST, (1.47655, 0)),
        ("marine", STOP, (0, 0)),
        ("marine", ATTACK, (0, 0)),  # out of range, so unavailable
        ("marine", 99, (0, 0)),
        ("marine", -1, (0, 0)),
    ],
)
def test_a_step_is_half_a_game_second(stage, unit, action, offset):
    env = stage([(unit, 10, 10)], [("post", 25, 25)])
    play(env, action)
    assert place(env, 0) == pytest.approx([10 + offset[0], 10 + offset[1]])


@pytest.mark.parametrize(
    ("unit", "target", "damage"),
    [
        ("marine", "post", 6),
        ("marine", "bunker", 5),
        ("marine", "vault", 0.5),
        ("stalker", "post", 10),
        ("stalker", "bunker", 13),
        ("marauder", "bunker", 19),
        ("zealot", "bunker", 14),
        ("zealot", "pylon", 8 + 2 + 5),  # armour lessens only what gets through the shield
        ("colossus", "bunker", 38),
    ],
)
def test_the_damage_of_one_attack(stage, unit, target, damage):
    env = stage([(unit, 10, 10)], [(target, 11.05 if unit == "zealot" else 13, 10)])
    play(env, ATTACK)
    play(env, STOP, steps=3)
    kind = TARGETS[target]
    left = column(env, c.HEALTH)[1] + column(env, c.SHIELD)[1]
    assert kind["health"] + kind.get("shield", 0) - left == damage


def test_the_rate_of_fire_is_the_cooldown_plus_half_a_loop(stage):
    env = stage([("marine", 10, 10)], [("post", 13, 10)], num_envs=64)
    play(env, ATTACK, steps=140)
    shots = (1000 - env.tensors.units[:, 1, c.HEALTH].mean()) / 6
    assert shots == pytest.approx(140 * 8 / (0.8608 * 16 + 0.5) + 0.5, abs=0.3)


def test_range_is_measured_edge_to_edge(stage):
    env = stage([("marine", 10, 10)], [("post", 16, 10)])
    play(env, ATTACK, steps=3)
    assert 5.875 - 2.25 / 16 < 16 - place(env, 0)[0] <= 5.875


def test_agents_never_fire_unprompted_or_on_the_move(stage):
    env = stage([("stalker", 10, 10)], [("post", 13, 10)])
    for action in [STOP, NORTH, SOUTH] * 5:
        play(env, action)
    assert column(env, c.HEALTH)[1] == 1000


def test_moving_off_during_the_wind_up_cancels_the_shot(stage):
    slow = HARMLESS | {"health": 9, "weapon": {"damage": 5, "range": 5, "wind_up": 0.75}}
    env = stage([("slow", 10, 10)], [("post", 13, 10)], units=TARGETS | {"slow": slow})
    for _ in range(4):
        play(env, ATTACK)
        assert play(env, NORTH)[0].state[0, 1] == 0
    assert column(env, c.HEALTH)[1] == 1000
    play(env, ATTACK, steps=2)
    assert column(env, c.HEALTH)[1] == 995


def test_regrowing_shields_pay_smacs_reward_but_cannot_be_farmed_for_the_shaped_one(stage):
    env = stage([("marine", 10, 10)], [("pylon", 13, 10)])
    unit = 20 / (110 + 10 + 200)
    first = play(env, ATTACK) + play(env, STOP, steps=19)
    assert column(env, c.SHIELD)[1] == 4  # nothing for ten seconds, then two a second
    later = play(env, STOP, steps=3)
    assert column(env, c.SHIELD)[1] == pytest.approx(7, abs=0.3)
    later += play(env, STOP, steps=5) + play(env, ATTACK)
    assert sum(now.reward for now in first + later).item() == pytest.approx(18 * unit)
    assert sum(now.shaped_reward for now in first + later).item() == pytest.approx(6 * unit)


def test_zerg_regenerate(stage):
    env = stage([("hydralisk", 10, 10)], [("post", 25, 25)])
    env.tensors.units[0, 0, c.HEALTH] = 1
    play(env, STOP, steps=20)
    assert column(env, c.HEALTH)[0] == pytest.approx(1 + 2.734)


def test_medivacs_heal_for_energy(stage):
    env = stage([("marine", 10, 10), ("medivac", 12, 10)], [("post", 25, 25)])
    env.tensors.units[0, 0, c.HEALTH] = 9
    now, _ = play(env, STOP, ATTACK, steps=2)
    assert now.action_mask[0, 1, ATTACK:].tolist() == [True, False]
    assert column(env, c.HEALTH)[0] == 18
    assert column(env, c.ENERGY)[1] == pytest.approx(50 - 9 * 0.33 + 0.5625)


def test_enemy_medivacs_heal_unprompted_and_marauders_cannot_hit_them(stage):
    env = stage([("marauder", 10, 10)], [("marine", 18, 10), ("medivac", 15, 10)])
    env.tensors.units[0, 1, c.HEALTH] = 9
    play(env, ATTACK + 1, steps=10)
    assert column(env, c.HEALTH) == [125, 45, 150]


def test_a_side_left_with_only_a_medivac_has_lost(stage):
    env = stage(
        [("marine", 10, 10), ("medivac", 5, 5)], [("marine", 20, 20), ("medivac", 25, 25)], 3
    )
    env.tensors.units[[0, 1, 2, 2], [0, 2, 0, 2], c.HEALTH] = 0
    assert play(env, STOP, STOP)[0].terminated.all()
    assert env.episode_metrics()["win_rate"].tolist() == [0, 1, 0]


def test_the_colossus_sweeps_across_its_target(stage):
    posts = [(15, 10), (15, 11.5), (15, 8.5), (15, 12.5), (16.1, 10)]
    env = stage([("colossus", 10, 10)], [("post", *post) for post in posts])
    places = [tuple(place(env, unit)) for unit in range(1, 6)]
    play(env, ATTACK + places.index((15, 10)), steps=3)
    health = dict(zip(places, column(env, c.HEALTH)[1:], strict=True))
    assert [health[post] for post in posts] == [960, 960, 960, 1000, 1000]


def test_a_baneling_explodes_when_killed_and_spares_its_friends(stage):
    allies = [("marine", 10, 10), ("marine", 12, 12), ("marine", 12, 13)]
    env = stage(allies, [("baneling", 12, 10), ("post", 13, 10)])
    env.tensors.units[0, 3, c.HEALTH] = 1
    play(env, ATTACK, STOP, STOP)
    assert column(env, c.HEALTH) == [10, 10, 45, 0, 1000]


def test_mutual_destruction_is_no_win(stage):
    env = stage([("marine", 10, 10)], [("baneling", 10.9, 10)])
    env.tensors.units[0, 0, c.HEALTH] = 1
    *_, last = play(env, STOP, steps=2)
    assert last.terminated.item() and column(env, c.HEALTH) == [0, 0]
    assert env.episode_metrics()["win_rate"].item() == 0


@pytest.mark.parametrize("continuing", [False, True])
def test_the_time_limit(stage, continuing):
    env = stage([("marine", 10, 10)], [("post", 13, 10)], limit=2, continuing_episode=continuing)
    first, last, frozen = play(env, STOP) + play(env, ATTACK, steps=2)
    assert not first.done.item()
    assert (last.terminated.item(), last.truncated.item()) == (not continuing, continuing)
    assert last.shaped_reward.item() > 0 and frozen.shaped_reward.item() == 0


def test_enemies_prefer_their_attacker_to_the_closest(stage):
    env = stage([("marine", 10, 10), ("marine", 12, 11)], [("marine", 15, 10)])
    play(env, STOP, STOP, steps=2)
    far, near, _ = column(env, c.HEALTH)
    assert far == 45 and near < 45
    play(env, ATTACK, STOP, steps=2)
    near = column(env, c.HEALTH)[1]
    play(env, ATTACK, STOP, steps=4)
    assert column(env, c.HEALTH)[0] < 45 and column(env, c.HEALTH)[1] == near


def test_enemies_cannot_be_sniped_from_beyond_their_scan_range(stage):
    env = stage([("stalker", 10, 10)], [("zealot", 17, 10), ("zealot", 19, 10)])
    play(env, STOP, steps=4)
    nearer = column(env, c.X)[1:].index(17)
    for _ in range(4):
        env.step_unmasked(torch.tensor([[ATTACK + nearer]]))
    assert max(column(env, c.X)[1:]) < 16


@pytest.mark.parametrize(("guards", "gets_through"), [([15.5], True), ([15.5, 16.5], False)])
def test_bodies_block_a_choke(stage, guards, gets_through):
    rows = ["." * 28] * 14 + ["#" * 13 + ".." + "#" * 13] + ["." * 28] * 13
    wall = HARMLESS | {"health": 10_000, "radius": 0.5}
    allies = [("marine", 5, 5)] + [("wall", x, 15.5) for x in guards]
    units = {
        "wall": wall,
        "runner": {"health": 9, "speed": 3, "radius": 0.375, "weapon": {"damage": 1, "range": 0.1}},
    }
    env = stage(allies, [("runner", 16, 20)], terrain="\n".join(rows), hunt=True, units=units)
    env.tensors.pairs[-1, 1:, c.EFFECT] = 0  # it wants only the marine
    play(env, *[STOP] * len(allies), steps=30)
    assert (column(env, c.HEALTH)[0] < 45) == gets_through


@pytest.mark.parametrize("terrain", ["corridor", "valley", "plateau", "arena"])
def test_enemies_find_their_way_between_any_two_points(stage, terrain):
    env = stage([("post", 14, 15)], [("zealot", 18, 17)], 300, terrain=terrain, hunt=True)
    ground, random = (env.tensors.cells[0] == c.GROUND).nonzero(), torch.Generator().manual_seed(0)
    cells = ground[torch.randint(len(ground), (300, 2), generator=random)]
    env.tensors.units[..., :2] = cells + 0.32 + 0.36 * torch.rand(300, 2, 2, generator=random)
    play(env, STOP, steps=45)
    assert (env.tensors.units[:, 0, c.HEALTH] < 1000).all()


@pytest.mark.parametrize("y", [8, 17])
def test_a_colossus_on_a_cliff_is_attacked_from_either_side(stage, y):
    env = stage([("colossus", 16, 12.5)], [("zergling", 12, y)], terrain="plateau", hunt=True)
    play(env, STOP, steps=6)
    assert column(env, c.SHIELD)[0] < 150


def test_only_the_colossus_strides_over_a_cliff(stage):
    allies = [("colossus", 14, 14.1), ("stalker", 18, 14.1)]
    env = stage(allies, [("post", 3, 18)], terrain="plateau")
    play(env, SOUTH, SOUTH)
    env.step_unmasked(torch.tensor([[SOUTH, SOUTH]]))
    assert place(env, 0)[1] < 12 and place(env, 1)[1] > 13.3


@pytest.mark.parametrize(
    ("allies", "settings", "message"),
    [
        ([("marnie", 9, 9)], {}, r"battle\.yaml.*Did you mean marine\?$"),
        ([("marine", 40, 9)], {}, "less than 30"),
        ([("marine", 9, 3)], {"terrain": "band"}, "in a wall"),
        ([("medivac", 9, 9)], {}, "allies need at least one unit with a weapon"),
        ([("marine", 9, 9)] * 300, {}, "at most 250"),
        ([("marine", 9, 9)], {"terrain": "bnad"}, "Did you mean band"),
        ([("marine", 9, 9)], {"terrain": "...\n..."}, "28 rows of 28"),
        ([("marine", 9, 9)], {"terrain": ("#" * 28 + "\n") * 28}, "no ground"),
        ([("marine", 9, 9)], {"limt": 5}, "Did you mean limit"),
        ([("marine", 9, 9)], {"enemy_types": ["post"]}, "enemy_types"),
        ([("marine", 9, 9)], {"units": {"post": HARMLESS | {"health": -1}}}, "units.post.health"),
    ],
)
def test_a_bad_battle_file_is_explained(stage, allies, settings, message):
    with pytest.raises(UserError, match=message):
        stage(allies, [("post", 20, 20)], **settings)


@pytest.mark.parametrize(("name", "settings"), [("smac_sim", {}), ("smac_sim_3m", {"battle": "x"})])
def test_exactly_one_battle_must_be_chosen(name, settings):
    with pytest.raises(UserError, match="Choose one battle"):
        make_batched(name, 1, **settings)


def test_the_documented_battle_is_playable(tmp_path):
    page = (Path(__file__).parents[3] / "docs" / "smac_battles.md").read_text()
    (tmp_path / "choke.yaml").write_text(page.split("```yaml")[1].split("```")[0])
    env = make_batched("smac_sim", 1, battle=tmp_path / "choke.yaml")
    assert env.reset().action_mask.shape == (1, 6, 6 + 16)
    assert play(env, *[STOP] * 6, steps=200)[-1].terminated.item()
    assert env.episode_metrics()["dead_allies"].item() == 6
