import pytest
import torch
from torch.distributions import Categorical, Normal

from marl_zoo.agents.learner import AlgorithmLearner
from marl_zoo.agents.ppo.algorithm import PPO
from marl_zoo.agents.ppo.config import PPOConfig
from marl_zoo.agents.ppo.rollout import Rollout, generalised_advantages
from marl_zoo.agents.replay import Decision
from marl_zoo.envs.base import BatchedEnv, TimeStep
from marl_zoo.envs.errors import UserError
from marl_zoo.envs.randomness import uniform
from marl_zoo.envs.spec import EnvSpec

CPU = torch.device("cpu")
KINDS = ["discrete", "box", "splits"]
CRITICS = ["state", "observation", "both"]


def unequal_spec(kind):
    return EnvSpec(
        name="cue",
        agents=("a", "b"),
        obs_sizes=(3, 2),
        state_size=2,
        action_kind=kind,
        action_sizes=(4, 2),
        splits=((2, 2), (2,)) if kind == "splits" else (),
        action_low=((0.0,) * 4, (0.0,) * 2) if kind == "box" else (),
        action_high=((1.0,) * 4, (1.0,) * 2) if kind == "box" else (),
        horizon=4,
        has_masks=True,
        shared_reward=False,
    )


class Cue(BatchedEnv):
    """Agents are paid for choosing the option, 0 or 1, that they saw at the episode's start.

    Episodes last 3 or 4 steps and end either way. The second agent dies after two.
    """

    def __init__(self, kind, num_envs, *, forgetful=False):
        super().__init__("cue", None, num_envs=num_envs, device=CPU, seed=0, split="train")
        self.spec = unequal_spec(kind)
        self.forgetful = forgetful
        self.time = torch.zeros(num_envs)

    def _reset(self, mask):
        self.time = self.time * ~mask
        return self._report(torch.zeros(self.num_envs, 2))

    def _coin(self, draw):
        return uniform(self.episode_key, 0, draw) < 0.5

    def _alive(self):
        return torch.stack([self.time >= 0, self.time < 2], -1)

    def current_action_mask(self):
        mask = self.spec.real_actions().repeat(self.num_envs, 1, 1)
        if self.spec.action_kind == "discrete":
            mask[:, 0, 2] = self._coin(1)
            mask[:, 1, 1] = self._alive()[:, 1]
        return mask

    def _report(self, reward):
        cue = self._coin(0) * 2.0 - 1
        shown = cue * (self.time == 0) if self.forgetful else cue
        obs = torch.zeros(self.num_envs, 2, 3)
        obs[..., :2] = torch.stack([shown, self.time], -1).unsqueeze(1)
        over = self.time >= 3 + self._coin(2)
        return TimeStep(
            obs * self._alive().unsqueeze(-1),
            torch.stack([cue, self.time], -1),
            self.current_action_mask(),
            self._alive(),
            reward,
            over & self._coin(3),
            over & ~self._coin(3),
        )

    def step(self, action):
        if self.spec.action_kind == "discrete":
            assert self.current_action_mask().gather(-1, action.unsqueeze(-1)).all()
            action = torch.nn.functional.one_hot(action, 4)
        lead = (action[..., 1] - action[..., 0]) * (self._coin(0) * 2.0 - 1).unsqueeze(-1)
        reward = lead * self._alive()
        self.time = self.time + 1
        return self._report(reward)


def make_learner(kind="discrete", *, forgetful=False, **hyperparams):
    usual = {"num_envs": 16, "rollout_length": 8, "chunk_length": 4, "hidden_size": 16}
    config = PPOConfig.parse(usual | {"epochs": 2, "minibatches": 2, "lr": 0.01} | hyperparams)
    return AlgorithmLearner(PPO, Cue(kind, config.num_envs, forgetful=forgetful), config, seed=0)


def train(learner, rollouts):
    for _ in range(rollouts * learner.algorithm.config.rollout_length):
        learner.advance(10**6)


def next_rollout(learner):
    while True:
        learner.collect()
        for batch in learner.replay.due(learner.generator):
            return batch


def first_minibatch(algorithm, batch):
    algorithm.generator.manual_seed(0)
    return next(algorithm.minibatches(*algorithm.prepare(batch)))


def scripted_rollout(endings):
    """One environment whose state counts the observations, and which pays 1, 2, 3, ..."""
    spec = unequal_spec("discrete")
    rollout = Rollout(spec, length=len(endings), num_envs=1, device=CPU)

    def seen(count, reward=0.0, ending=""):
        return TimeStep(
            torch.zeros(1, 2, 3),
            torch.full((1, 2), float(count)),
            torch.ones(1, 2, 4, dtype=torch.bool),
            torch.ones(1, 2, dtype=torch.bool),
            torch.full((1, 2), reward),
            terminated=torch.tensor([ending == "terminated"]),
            truncated=torch.tensor([ending in ("truncated", "crashed")]),
            discarded=torch.tensor([ending == "crashed"]),
        )

    count = 1
    for step, ending in enumerate(endings):
        decision = Decision(torch.zeros(1, 2, dtype=torch.long), torch.zeros(1, 2, 0))
        rollout.add(seen(count), decision, seen(count + 1, step + 1.0, ending))
        count += 2 if ending else 1
    return next(rollout.due(None))


def test_advantages_match_a_calculation_by_hand():
    batch = scripted_rollout(["", "truncated", "", "terminated", ""])
    advantage = generalised_advantages(
        batch, batch.rows["state"], batch.following["state"], gamma=0.5, gae_lambda=0.5
    )
    # The values are 1, 2, (3); 4, 5, (6); 7, (8), with the final observations' in brackets.
    errors = [1 + 2 / 2 - 1, 2 + 3 / 2 - 2, 3 + 5 / 2 - 4, 4 - 5, 5 + 8 / 2 - 7]
    expected = [errors[0] + errors[1] / 4, errors[1], errors[2] + errors[3] / 4, *errors[3:]]
    assert advantage[:, 0, 0].tolist() == expected


def test_a_rollout_has_room_for_episodes_of_one_step():
    batch = scripted_rollout(["truncated"] * 4)
    assert batch.rows["state"][:, 0, 0].tolist() == [1, 3, 5, 7]
    assert batch.following["state"][:, 0, 0].tolist() == [2, 4, 6, 8]


def test_a_crashed_episode_is_left_out():
    batch = scripted_rollout(["terminated", "", "crashed", ""])
    assert batch.valid.flatten().tolist() == [True, False, False, True]


def test_discrete_probabilities_match_torch():
    distribution = make_learner().policy.distribution
    generator = torch.Generator().manual_seed(0)
    scores = torch.tensor([0.5, -1.0, 3.0, 1.0]).expand(20_000, 4)
    mask = torch.tensor([True, True, False, True])
    reference = Categorical(logits=scores.masked_fill(~mask, -torch.inf))
    action = distribution.perturb(scores, generator).masked_fill(~mask, -torch.inf).argmax(-1)
    torch.testing.assert_close(action.bincount() / 20_000, reference.probs[0], atol=0.01, rtol=0)
    torch.testing.assert_close(
        distribution(scores, mask, action), (reference.log_prob(action), reference.entropy())
    )


@torch.no_grad()
def test_continuous_densities_match_torch_and_leave_out_the_padding():
    policy = make_learner("box").policy
    generator = torch.Generator().manual_seed(0)
    std = policy.distribution.log_std.uniform_(-1, 0, generator=generator).exp()
    scores = torch.randn(2, 4, generator=generator).expand(20_000, 2, 4)
    sample = policy.distribution.perturb(scores, generator)
    torch.testing.assert_close(sample.std(0), std, atol=0.02, rtol=0)
    log_prob, entropy = policy.distribution(scores, policy.action_space.real, sample)
    for agent, size in enumerate(policy.spec.action_sizes):
        reference = Normal(scores[0, agent, :size], std[agent, :size])
        expected = reference.log_prob(sample[:, agent, :size]).sum(-1)
        torch.testing.assert_close(log_prob[:, agent], expected)
        torch.testing.assert_close(entropy[agent], reference.entropy().sum())


@pytest.mark.parametrize("recurrent", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_the_ratio_is_one_at_the_first_minibatch(kind, recurrent):
    learner = make_learner(kind, recurrent=recurrent)
    train(learner, 2)
    samples, _ = first_minibatch(learner.algorithm, next_rollout(learner))
    scores = learner.policy.unroll(samples.inputs, samples.memory[0], samples.continues)
    log_prob, _ = learner.policy.distribution(scores, samples.action_mask, samples.sample)
    torch.testing.assert_close(log_prob, samples.log_prob)


@pytest.mark.parametrize(
    ("ratio", "advantage", "objective"),
    [(1.1, 1, 1.1), (1.5, 1, 1.2), (0.5, 1, 0.5), (1.5, -1, -1.5), (0.5, -1, -0.8)],
)
def test_the_surrogate_is_clipped_only_where_that_is_pessimistic(ratio, advantage, objective):
    learner = make_learner(entropy_weight=0)
    samples, _ = first_minibatch(learner.algorithm, next_rollout(learner))
    samples = samples._replace(
        log_prob=samples.log_prob - torch.tensor(ratio).log(),
        advantage=torch.full_like(samples.advantage, advantage),
    )
    assert learner.algorithm.actor_loss(samples)[0].item() == pytest.approx(-objective, abs=1e-5)


@pytest.mark.parametrize("critic_input", CRITICS)
def test_each_loss_reaches_its_own_network_and_no_other(critic_input):
    learner = make_learner("box", critic_input=critic_input, recurrent=True, clip_values=True)
    algorithm = learner.algorithm
    samples, inputs = first_minibatch(algorithm, next_rollout(learner))
    losses = {
        "policy.": algorithm.actor_loss(samples)[0],
        "critic.": algorithm.critic_loss(samples, inputs),
    }
    for owner, loss in losses.items():
        algorithm.zero_grad()
        loss.backward()
        for name, parameter in algorithm.named_parameters():
            reached = parameter.grad is not None and bool(parameter.grad.any())
            assert reached == name.startswith(owner), name


@pytest.mark.parametrize("critic_input", CRITICS)
def test_a_critic_reads_only_what_it_should(critic_input):
    critic = make_learner(critic_input=critic_input).algorithm.critic
    obs, state = torch.rand(8, 2, 3).requires_grad_(), torch.rand(8, 2).requires_grad_()
    value = critic(critic.normalise({"obs": obs, "state": state}))[:, 0].sum()
    from_obs, from_state = torch.autograd.grad(value, (obs, state), materialize_grads=True)
    assert bool(from_state.any()) == (critic_input != "observation")
    assert bool(from_obs[:, 0].any()) == (critic_input != "state")
    assert not from_obs[:, 1].any()


def test_what_a_dead_agent_does_teaches_the_actor_nothing():
    plain, garbled = make_learner("box"), make_learner("box")
    plain.algorithm.update(next_rollout(plain))
    batch = next_rollout(garbled)
    dead = ~batch.rows["alive"]
    assert dead.any()
    for name in ("obs", "perturbed", "log_prob"):
        batch.rows[name][dead] = -1000.0
    garbled.algorithm.update(batch)
    torch.testing.assert_close(garbled.policy.state_dict(), plain.policy.state_dict())


def greedy_return(policy, env):
    now, memory, total = env.reset(), policy.initial_memory(env.num_envs), 0
    for _ in range(3):
        action, memory = policy(now.obs, now.action_mask, memory)
        now = env.step(action)
        total += now.reward.sum(-1).mean().item()
    return total


@pytest.mark.parametrize(("kind", "critic_input"), list(zip(KINDS, CRITICS, strict=True)))
def test_unequal_agents_learn_with_every_kind_of_action(kind, critic_input):
    learner = make_learner(kind, critic_input=critic_input)
    train(learner, 25)
    assert greedy_return(learner.policy, Cue(kind, 64)) > 4.5  # of 5; chance gives 0


def test_a_recurrent_actor_remembers_a_cue():
    learner = make_learner(forgetful=True, recurrent=True)
    train(learner, 25)
    assert greedy_return(learner.policy, Cue("discrete", 64, forgetful=True)) > 4.5  # without: 2


def test_chunks_must_divide_the_rollout():
    with pytest.raises(UserError, match="rollout_length=10 must be a multiple of chunk_length=4"):
        make_learner(recurrent=True, rollout_length=10)


@pytest.mark.parametrize(("kind", "recurrent"), [("discrete", True), ("splits", False)])
def test_the_exported_actor_carries_its_normalisation(kind, recurrent):
    onnxruntime = pytest.importorskip("onnxruntime")
    learner = make_learner(kind, recurrent=recurrent)
    train(learner, 2)
    inputs = (learner.now.obs, learner.now.action_mask, learner.memory)
    program = torch.onnx.export(learner.policy.eval(), inputs, verbose=False)
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    names = [each.name for each in session.get_inputs()]
    action, _ = session.run(None, {n: x.numpy() for n, x in zip(names, inputs, strict=True)})
    torch.testing.assert_close(torch.from_numpy(action), learner.policy(*inputs)[0])
