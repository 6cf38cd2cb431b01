"""What reaches each critic, what agents share, and critics from outside the package."""

import pytest
import torch
from torch import nn

from marl_zoo.agents.maddpg import critics
from marl_zoo.agents.maddpg.inputs import CriticInput
from marl_zoo.envs.catalog import make_batched
from marl_zoo.envs.errors import UserError
from tests.agents.maddpg.teams import SPECS, Congestion, build, random_batch

SPEC = SPECS["splits"]
READINGS = {
    "raw": {},
    "even": {"features": Congestion()},
    "intended": {"features": Congestion(), "neutral_action": "intended", "top_features": 3},
}
every_reading = pytest.mark.parametrize("reading", READINGS.values(), ids=READINGS)


def inputs_for(algorithm, now, action):
    intended = algorithm.policy(now.obs, now.action_mask, None)[0].detach()
    return CriticInput(algorithm.reader, now, action, action, intended)


def with_other_teammates(algorithm):
    """Two inputs in which agent 0 does the same and its teammates do not."""
    batch = random_batch(SPEC, death_rate=0)
    changed = torch.cat([batch.action[:, :1], random_batch(SPEC, seed=1).action[:, 1:]], dim=1)
    return (inputs_for(algorithm, batch.now, action) for action in (batch.action, changed))


@every_reading
def test_teammates_actions_enter_only_through_the_query(reading):
    algorithm = build("att_maddpg", SPEC, **reading)
    critic = algorithm.critic
    first, second = with_other_teammates(algorithm)
    assert torch.equal(critic.heads(first)[0], critic.heads(second)[0])
    assert not torch.allclose(critic.heads(first)[1], critic.heads(second)[1])
    assert not torch.equal(critic(first)[0], critic(second)[0])
    nn.init.zeros_(critic.query[0].weight)
    assert torch.equal(critic(first)[0], critic(second)[0])


@every_reading
def test_an_agents_own_action_is_not_in_its_query(reading):
    algorithm = build("att_maddpg", SPEC, **reading)
    batch = random_batch(SPEC, death_rate=0)
    changed = torch.cat([random_batch(SPEC, seed=1).action[:, :1], batch.action[:, 1:]], dim=1)
    first, second = (inputs_for(algorithm, batch.now, each) for each in (batch.action, changed))
    assert torch.equal(first.teammates()[0], second.teammates()[0])
    assert not torch.allclose(first.teammates()[1], second.teammates()[1])


@every_reading
@pytest.mark.parametrize(("agent", "heads"), [("att_maddpg", 1), ("khead_maddpg", 4)])
def test_without_attention_teammates_actions_do_not_enter(agent, heads, reading):
    algorithm = build(agent, SPEC, heads=heads, **reading)
    first, second = with_other_teammates(algorithm)
    assert torch.equal(algorithm.critic(first)[0], algorithm.critic(second)[0])


@every_reading
@pytest.mark.parametrize("agent", ["maddpg", "att_maddpg"])
def test_no_critic_trains_a_teammates_actor(agent, reading):
    algorithm = build(agent, SPEC, **reading)
    batch = random_batch(SPEC, death_rate=0)
    own = batch.action.clone().requires_grad_()
    inputs = CriticInput(algorithm.reader, batch.now, own, batch.action, batch.intended)
    algorithm.critic(inputs)[1].sum().backward()
    assert own.grad.any(-1).any(0).tolist() == [False, True, False]


@every_reading
def test_a_dead_agents_action_changes_no_value(reading):
    algorithm = build("maddpg", SPEC, **reading)
    batch = random_batch(SPEC, death_rate=0.5)
    other = random_batch(SPEC, seed=1).action
    changed = torch.where(batch.now.alive.unsqueeze(-1), batch.action, other)
    first, second = (inputs_for(algorithm, batch.now, each) for each in (batch.action, changed))
    assert torch.equal(algorithm.critic(first), algorithm.critic(second))


@pytest.mark.parametrize("heads", [1, 2, 16])
def test_the_heads_weighted_values_add_up_to_q(heads):
    env = make_batched("packet_routing_large", 5)
    algorithm = build("att_maddpg", env.spec, features=env.action_features, heads=heads)
    now, action = env.reset(), env.sample_action()
    values, weights = algorithm.attention(now, action)
    assert values.shape == weights.shape == (5, 7, heads)
    torch.testing.assert_close(weights.sum(-1), torch.ones(5, 7))
    q = algorithm.critic(inputs_for(algorithm, now, action))
    torch.testing.assert_close((values * weights).sum(-1), q.T)


def test_a_critic_without_attention_says_so():
    with pytest.raises(UserError, match="dense critic has no attention"):
        build("maddpg", SPEC).attention(None, None)


@pytest.mark.parametrize(
    ("changes", "actors", "trunks", "outputs"),
    [
        ({"sharing": "none"}, 3, 3, 3),
        ({"sharing": "v0"}, 2, 2, 2),
        ({"sharing": "v1"}, 2, 3, 3),
        ({}, 2, 2, 3),
        ({"sharing": "none", "team_critic": True}, 3, 1, 1),
    ],
)
def test_agents_with_equal_spaces_share(changes, actors, trunks, outputs):
    algorithm = build("ps_maddpg", SPEC, **changes)
    networks = algorithm.policy, algorithm.critic.trunk, algorithm.critic.value
    heights = [{len(weight) for weight in network.parameters()} for network in networks]
    assert heights == [{actors}, {trunks}, {outputs}]

    batch = random_batch(SPEC)
    algorithm.update(batch)
    logits = algorithm.policy.logits(batch.now.obs[:, :1].expand(-1, 3, -1))
    assert torch.equal(logits[:, 0], logits[:, 2]) == (actors == 2)
    values = algorithm.critic(inputs_for(algorithm, batch.now, batch.action))
    assert torch.equal(values[0], values[2]) == (outputs < 3)


def test_a_users_critic_of_ordinary_layers_is_trained(monkeypatch):
    class TeamLinear(critics.Critic):
        def __init__(self, spec, config, observation_size, action_size):
            super().__init__(spec, config, observation_size, action_size)
            self.layer = nn.Linear(action_size, 1)

        def forward(self, inputs):
            return self.layer(inputs.joint()).squeeze(-1)

    monkeypatch.setattr(
        critics.CRITICS, "_parts", {name: critics.CRITICS[name] for name in critics.CRITICS}
    )
    critics.register_critic("team_linear", TeamLinear)
    algorithm, batch = build("maddpg", SPEC, critic="team_linear"), random_batch(SPEC)
    losses = [algorithm.update(batch)["critic_loss"] for _ in range(10)]
    assert losses[-1] < losses[0]
    with pytest.raises(UserError, match="Did you mean team_linear"):
        build("maddpg", SPEC, critic="team_linaer")
