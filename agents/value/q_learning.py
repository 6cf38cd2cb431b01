"""IQL, VDN, QMIX and QPLEX: one temporal-difference loss through a mixer."""

from functools import partial

from torch import Tensor, nn

from marl_zoo.agents.algorithm import Metrics
from marl_zoo.agents.value.base import ValueAlgorithm
from marl_zoo.agents.value.batch import EpisodeBatch
from marl_zoo.agents.value.network import Inputs, Utilities


class QLearning(ValueAlgorithm):
    """The loss of Rashid et al. (2018), with double Q-learning as in PyMARL.

    The online agents choose the next joint action; the target agents and mixer value it.
    """

    def build_heads(self) -> dict[str, nn.Module]:
        return {"agent": self.policy.network, "mixer": self.mixer}

    def losses(self, batch: EpisodeBatch, inputs: Inputs) -> Metrics:
        target = self.unroll(self.targets["agent"], batch, inputs)
        return self.compare(self.unroll(self.policy.network, batch, inputs), target, batch)

    def compare(self, online: Utilities, target: Utilities, batch: EpisodeBatch) -> Metrics:
        return {"td_loss": self.td_loss(online.q, target.q, batch)}

    def td_loss(self, q: Tensor, target_q: Tensor, batch: EpisodeBatch) -> Tensor:
        situation = {"action_mask": batch.action_mask, "state": batch.state}
        target_value = partial(self.targets["mixer"], target_q, **situation)
        returns, _ = self.bootstrap(target_value, self.greedy(q, batch), batch)
        return batch.mean((self.mixer(q, batch.action, **situation) - returns).square())
