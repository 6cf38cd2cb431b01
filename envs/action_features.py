"""What an environment knows of a joint action's consequences, offered to critics."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn


class ActionFeatures(nn.Module, ABC):
    """A pure, differentiable summary of a joint action, such as the link loads that it implies."""

    @abstractmethod
    def forward(self, state: Tensor, action: Tensor) -> Tensor:
        """From state [B, S] and action [..., B, N, A] to [..., B, F]."""

    def unilateral(self, state: Tensor, own: Tensor, others: Tensor) -> Tensor:
        """[N, B, F]: row i has agent i playing `own`, and its teammates `others`, both [B, N, A].

        This costs N joint actions. Override it where the agents' effects simply add up.
        """
        is_own = torch.eye(own.shape[1], dtype=torch.bool, device=own.device)
        features: Tensor = self(state, torch.where(is_own[:, None, :, None], own, others))
        return features
