"""A recurrent policy with fixed random weights, which reacts to any error in its inputs."""

import torch

from marl_zoo.agents.policy import Policy, PolicyController


class RandomWeights(Policy):
    def __init__(self, spec):
        super().__init__(spec, memory_size=spec.action_size)
        shape = (spec.n_agents, spec.obs_size, spec.action_size)
        self.weight = torch.randn(shape, generator=torch.Generator().manual_seed(0))
        self.weight /= spec.obs_size  # Larger weights make routing chaotic.

    def forward(self, obs, action_mask, memory):
        memory = 0.5 * memory + (obs.unsqueeze(-1) * self.weight).sum(-2)
        return self.action_space(memory, action_mask), memory


def batched_returns(policy, env):
    """[B, N]: the returns of one episode in each environment."""
    now, controller, returns = env.reset(), PolicyController(env, policy), 0
    while not now.done.all():
        now = controller.step(now)
        returns += now.reward
    return returns.numpy()
