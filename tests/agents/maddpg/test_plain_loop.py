"""The stacked update against MADDPG written out one agent at a time, with torch's own parts."""

import copy
import math

import pytest
import torch
from torch import nn
from torch.nn import functional

from marl_zoo.agents.networks.layers import StackedLinear
from tests.agents.maddpg.teams import SPECS, Congestion, build, random_batch


def stacks(network):
    return [layer for layer in network.modules() if isinstance(layer, StackedLinear)]


def unstack(network, agent):
    layers = nn.ModuleList()
    for stack in stacks(network):
        layer = nn.Linear(*stack.weight.shape[1:])
        layer.load_state_dict({"weight": stack.weight[agent].T, "bias": stack.bias[agent, 0]})
        layers.append(layer)
    return layers


class PlainTeam:
    def __init__(self, algorithm, features, gumbel):
        self.spec, self.config = algorithm.spec, algorithm.config
        self.features, self.gumbel = features, gumbel
        self.agents = range(self.spec.n_agents)
        self.actors = [unstack(algorithm.policy, i) for i in self.agents]
        self.critics = [unstack(algorithm.critic, i) for i in self.agents]
        self.target_actors, self.target_critics = copy.deepcopy((self.actors, self.critics))
        self.adam = {
            network: torch.optim.Adam(network.parameters(), rate)
            for networks, rate in [
                (self.actors, self.config.actor_lr),
                (self.critics, self.config.critic_lr),
            ]
            for network in networks
        }

    def squash(self, i, logits):
        if self.spec.action_kind == "splits":
            return torch.cat([g.softmax(-1) for g in logits.split(self.spec.splits[i], -1)], -1)
        low, high = (torch.tensor(b[i]) for b in (self.spec.action_low, self.spec.action_high))
        return low + (high - low) * (logits.tanh() + 1) / 2

    def act(self, actors, i, now):
        size = self.spec.action_sizes[i]
        logits = actors[i][1](actors[i][0](now.obs[:, i]).relu())[:, :size]
        if self.spec.action_kind != "discrete":
            return logits, self.squash(i, logits)
        scores = logits + self.gumbel[:, i, :size]
        soft = scores.masked_fill(~now.action_mask[:, i, :size], -torch.inf).softmax(-1)
        return logits, functional.one_hot(soft.argmax(-1), size) - soft.detach() + soft

    def middle(self, i):
        zeros = torch.zeros(1, self.spec.action_sizes[i])
        return zeros if self.spec.action_kind == "discrete" else self.squash(i, zeros)

    def read(self, now, actions, intended, shown):
        """The critic's input when only the agents in `shown` leave the neutral action."""
        even = self.config.neutral_action == "even"
        neutral = [self.middle(j) if even else intended[j] for j in self.agents]
        chosen = [(actions if j in shown else neutral)[j] for j in self.agents]
        chosen = [chosen[j].where(now.alive[:, j, None], self.middle(j)) for j in self.agents]
        if self.features is None:
            radius = 1.5 if self.spec.action_kind == "box" else 1
            return torch.cat([(chosen[j] - self.middle(j)) / radius for j in self.agents], -1)
        padded = [functional.pad(each, (0, 5 - each.shape[1])) for each in chosen]
        loads = self.features(now.state, torch.stack(padded, 1))
        if self.config.top_features:
            loads = loads.sort(descending=True).values[:, : self.config.top_features]
        return 3 * (loads.asinh() - math.asinh(1))

    def q(self, critics, i, now, actions, intended):
        mates = [j for j in self.agents if j != i]
        joint, own, others, nobody = (
            self.read(now, actions, intended, shown) for shown in (self.agents, [i], mates, [])
        )
        others = others - nobody
        seen = now.obs.flatten(1) if self.config.critic_observations else torch.empty(32, 0)
        first, second, last, *query = critics[i]
        if self.config.critic == "dense":
            return last(second(first(torch.cat([seen, joint], -1)).relu()).relu())[:, 0]
        heads = second(first(torch.cat([seen, own], -1)).relu()).relu().chunk(self.config.heads, -1)
        if self.config.critic == "k_head":
            return last(sum(heads) / len(heads))[:, 0]
        hidden = query[0](others).relu()
        scores = [(hidden * head).sum(-1, keepdim=True).exp() for head in heads]
        weights = [score / sum(scores) for score in scores]  # equation 8
        contextual = sum(w * head for w, head in zip(weights, heads, strict=True))  # equation 9
        return last(contextual)[:, 0]

    def descend(self, network, loss):
        network.zero_grad()
        loss.backward(inputs=list(network.parameters()))
        nn.utils.clip_grad_norm_(network.parameters(), self.config.max_grad_norm)
        self.adam[network].step()

    def update(self, batch):
        taken = batch.action
        if self.spec.action_kind == "discrete":
            taken = functional.one_hot(taken, 5).float()
        taken, intended = (
            [action[:, i, :size] for i, size in enumerate(self.spec.action_sizes)]
            for action in (taken, batch.intended)
        )
        following = [self.act(self.target_actors, i, batch.after)[1] for i in self.agents]
        current = [self.act(self.actors, i, batch.now)[1].detach() for i in self.agents]
        for i in self.agents:
            future = self.q(self.target_critics, i, batch.after, following, following)
            target = (batch.reward[:, i] + batch.discount * future).detach()
            value = self.q(self.critics, i, batch.now, taken, intended)
            self.descend(self.critics[i], functional.mse_loss(value, target))

            actions = list(current if self.config.current_teammates else taken)
            neutral = current if self.config.current_teammates else intended
            logits, actions[i] = self.act(self.actors, i, batch.now)
            losses = self.config.logit_penalty * logits.square().mean(-1)
            losses = losses - self.q(self.critics, i, batch.now, actions, neutral)
            self.descend(self.actors[i], (losses * batch.now.alive[:, i]).mean())
        targets = nn.ModuleList(self.target_actors + self.target_critics).parameters()
        sources = nn.ModuleList(self.actors + self.critics).parameters()
        for target, source in zip(targets, sources, strict=True):
            target.data = (1 - self.config.tau) * target.data + self.config.tau * source.data


@pytest.mark.parametrize("agent", ["maddpg", "att_maddpg", "khead_maddpg"])
@pytest.mark.parametrize(
    ("kind", "features", "changes"),
    [
        ("box", None, {"max_grad_norm": 0.01}),
        ("discrete", None, {}),
        ("splits", None, {"current_teammates": True, "max_grad_norm": 100}),
        ("splits", Congestion(), {}),
        ("splits", Congestion(), {"neutral_action": "intended", "critic_observations": False}),
        (
            "splits",
            Congestion(),
            {"neutral_action": "intended", "current_teammates": True, "top_features": 3},
        ),
    ],
)
def test_stacked_agents_equal_a_plain_loop(agent, kind, features, changes, monkeypatch):
    settings = {"tau": 0.3, "logit_penalty": 0.1, "actor_lr": 1e-2, "critic_lr": 1e-2} | changes
    algorithm = build(agent, SPECS[kind], features=features, **settings)
    gumbel = -torch.empty(32, 3, 5).exponential_().log()
    monkeypatch.setattr("marl_zoo.agents.maddpg.algorithm.gumbel_noise", lambda *_: gumbel)
    plain = PlainTeam(algorithm, features, gumbel)
    for seed in range(3):
        batch = random_batch(algorithm.spec, seed=seed)
        algorithm.update(batch)
        plain.update(batch)
        for ours, theirs in [(algorithm.policy, plain.actors), (algorithm.critic, plain.critics)]:
            for stack, *layers in zip(stacks(ours), *theirs, strict=True):
                weights = torch.stack([layer.weight.grad.T for layer in layers])
                biases = torch.stack([layer.bias.grad[None] for layer in layers])
                assert weights.any()
                torch.testing.assert_close(stack.weight.grad, weights, rtol=1e-3, atol=2e-6)
                torch.testing.assert_close(stack.bias.grad, biases, rtol=1e-3, atol=2e-6)
