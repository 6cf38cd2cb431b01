"""The built-in maps, against the sizes that oxwhirl/smac reports and under random play."""

import pytest
import torch

from marl_zoo.envs.catalog import make_batched
from marl_zoo.envs.smac import columns as c
from marl_zoo.envs.smac.baselines import AttackClosest
from marl_zoo.envs.smac.battle import map_names

# limit, observation, state, actions, enemy width, ally width, own width, unscaled full return
SIZES = {
    "2s_vs_1sc": (300, 17, 27, 7, 5, 6, 2, 510),
    "2s3z": (120, 80, 120, 11, 8, 8, 4, 1020),
    "3s5z": (150, 128, 216, 14, 8, 8, 4, 1510),
    "1c3s5z": (180, 162, 270, 15, 9, 9, 5, 1870),
    "10m_vs_11m": (150, 105, 243, 17, 5, 5, 1, 805),
    "2c_vs_64zg": (400, 332, 342, 70, 5, 6, 2, 3080),
    "bane_vs_bane": (200, 336, 984, 30, 7, 7, 3, 1260),
    "5m_vs_6m": (70, 55, 98, 12, 5, 5, 1, 530),
    "3s_vs_5z": (250, 48, 68, 11, 6, 6, 2, 1000),
    "3s5z_vs_3s6z": (170, 136, 230, 15, 8, 8, 4, 1670),
    "6h_vs_8z": (150, 78, 140, 14, 6, 5, 1, 1480),
    "27m_vs_30m": (180, 285, 1170, 36, 5, 5, 1, 1850),
    "MMM2": (180, 176, 322, 18, 8, 8, 4, 1205),
    "corridor": (400, 156, 282, 30, 5, 6, 2, 1280),
    "5s10z": (200, 240, 510, 21, 8, 8, 4, 2650),
    "3m": (60, 30, 48, 9, 5, 5, 1, 365),
    "8m": (120, 80, 168, 14, 5, 5, 1, 640),
    "25m": (150, 250, 950, 31, 5, 5, 1, 1575),
    "8m_vs_9m": (120, 85, 179, 15, 5, 5, 1, 695),
    "MMM": (150, 160, 290, 16, 8, 8, 4, 1015),
    "3s_vs_3z": (150, 36, 54, 9, 6, 6, 2, 680),
    "3s_vs_4z": (200, 42, 61, 10, 6, 6, 2, 840),
    "2m_vs_1z": (150, 16, 26, 7, 6, 5, 1, 360),
    "so_many_baneling": (100, 202, 397, 38, 5, 6, 2, 1480),
}


def test_every_map_has_known_sizes():
    assert sorted(SIZES) == map_names()


@pytest.mark.parametrize("map_name", SIZES)
def test_sizes(map_name):
    env = make_batched(f"smac_sim_{map_name}", 1)
    spec, (enemies, allies) = env.spec, env.spec.entities
    own_width = spec.obs_size - allies.start - allies.count * allies.width
    full_return = round(20 / env.tensors.rules[c.REWARD_SCALE].item())
    sizes = spec.horizon, spec.obs_size, spec.state_size, spec.action_size
    assert (*sizes, enemies.width, allies.width, own_width, full_return) == SIZES[map_name]
    assert enemies.first_action == (None if "MMM" in map_name else 6)
    assert "not from StarCraft" in spec.note


@pytest.mark.parametrize(
    ("map_name", "ally_bits", "enemy_bits"),
    [
        ("2s3z", [0, 0, 1, 1, 1], [1, 1, 0, 0, 0]),  # SMAC swaps the enemies' bits
        ("1c3s5z", [0, 1, 1, 1, 2, 2, 2, 2, 2], [0, 1, 1, 1, 2, 2, 2, 2, 2]),
        ("MMM", [0, 0, 1, 1, 1, 1, 1, 1, 1, 2], [0, 0, 1, 1, 1, 1, 1, 1, 1, 2]),
    ],
)
def test_type_bits(map_name, ally_bits, enemy_bits):
    env = make_batched(f"smac_sim_{map_name}", 1)
    count, bits, width = len(ally_bits), max(ally_bits) + 1, env.spec.entities[0].width
    allies, enemies, _ = (
        env.reset().state[0].tensor_split([count * (width - 1), count * (2 * width - 3)])
    )
    assert allies.view(count, -1)[:, -bits:].argmax(1).tolist() == ally_bits
    assert enemies.view(count, -1)[:, -bits:].argmax(1).tolist() == enemy_bits


@pytest.mark.parametrize("play", ["at random", "running away", "attacking"])
@pytest.mark.parametrize("map_name", SIZES)
def test_what_always_holds(map_name, play):
    env = make_batched(f"smac_sim_{map_name}", 8, seed=1)
    now, heuristic, live = env.reset(), AttackClosest(env), env.tensors
    stats, shaped_return = live.stats, 0
    escape = (2 + torch.arange(8)[:, None] % 4).expand(8, env.spec.n_agents)
    for _ in range(min(env.spec.horizon, 60)):
        before = live.units.clone()
        if play == "attacking":
            now = heuristic.step(now)
        else:
            now = env.step(env.sample_action() if play == "at random" else escape)
        units, shaped_return = live.units, shaped_return + now.shaped_reward
        health, place = units[..., c.HEALTH], units[..., : c.Y + 1]
        assert all(each.isfinite().all() for each in (units, now.obs, now.state, now.reward))
        assert (live.cells[0][place.long().unbind(-1)] <= stats[:, c.CROSSES]).all()
        assert ((health >= 0) & (health <= stats[:, c.MAX_HEALTH])).all()
        assert (health[before[..., c.HEALTH] == 0] == 0).all()
        travelled = (place - before[..., : c.Y + 1]).norm(dim=-1)
        assert (travelled <= 1.01 * c.LOOPS_PER_STEP * stats[:, c.SPEED]).all()
        assert torch.equal(now.action_mask[..., 0], ~now.alive) and not now.obs[~now.alive].any()
        assert (now.shaped_reward >= 0).all() and (shaped_return <= 20.001).all()


@pytest.mark.parametrize("map_name", ["3s5z", "MMM2", "corridor", "bane_vs_bane"])
def test_a_battle_does_not_depend_on_its_neighbours(map_name):
    batch, single = (make_batched(f"smac_sim_{map_name}", size, seed=2) for size in (4, 1))
    batch.reset()
    for _ in range(3):
        single.reset()
    for step in range(40):
        action = batch.sample_action()
        together, alone = batch.step(action), single.step(action[2:3])
        for ours, theirs in zip(together[:8], alone[:8], strict=True):
            assert torch.equal(ours[2:3], theirs)
        batch.reset(torch.tensor([step % 3 == 0, False, False, step % 7 == 0]))


@pytest.mark.parametrize("map_name", ["corridor", "27m_vs_30m"])
def test_crowds_do_not_fight_from_one_spot(map_name):
    env = make_batched(f"smac_sim_{map_name}", 16)
    now, heuristic, units = env.reset(), AttackClosest(env), env.tensors.units
    for _ in range(12):
        now = heuristic.step(now)
    fighting = (units[..., c.FIRM] > 0) & (units[..., c.HEALTH] > 0)
    distance = torch.cdist(units[..., :2], units[..., :2]) + 99 * torch.eye(units.shape[1])
    nearest = distance.masked_fill(~fighting[:, None], 99).amin(-1)
    assert nearest[fighting].quantile(0.1) > 0.55


def test_the_picture_shows_health_and_shields():
    env = make_batched("smac_sim_2s3z", 1)
    env.reset()

    def pixels(colour):
        return (abs(env.render().astype(int) - colour).max(-1) < 30).sum()

    green, blue = (46, 158, 68), (70, 180, 240)
    full = pixels(green)
    assert full > 0 and pixels(blue) > 0
    env.tensors.units[..., c.HEALTH] /= 2
    env.tensors.units[..., c.SHIELD] = 0
    assert pixels(green) == pytest.approx(full / 2, rel=0.25) and pixels(blue) == 0
