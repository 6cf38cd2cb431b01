"""Standardising by running statistics."""

import torch
from torch import Tensor, nn

MAX_DEVIATIONS = 5.0


class RunningNormaliser(nn.Module):
    """The mean and variance of all samples so far, of one `shape` (Chan et al., 1979).

    The statistics are buffers, so they are saved and exported with the network that holds them.
    Before the first `update` it changes nothing.
    """

    count: Tensor
    mean: Tensor
    variance: Tensor
    scale: Tensor

    def __init__(self, *shape: int, min_scale: float = 1e-4) -> None:
        super().__init__()
        self.min_scale = min_scale
        for name, start in {"count": 0.0, "mean": 0.0, "variance": 1.0, "scale": 1.0}.items():
            self.register_buffer(name, torch.full(shape, start))

    @torch.no_grad()
    def update(self, samples: Tensor, mask: Tensor | None = None) -> None:
        """Add `samples` [..., *shape] where `mask`, which broadcasts to them, is true."""
        if mask is None:
            mask = torch.ones((), dtype=torch.bool, device=samples.device)
        mask = mask.expand_as(samples).reshape(-1, *self.mean.shape)
        samples = samples.reshape(mask.shape)
        count = mask.sum(0)
        divisor = count.clamp(min=1)
        mean = samples.where(mask, 0).sum(0) / divisor
        variance = (samples - mean).where(mask, 0).square().sum(0) / divisor
        self.count += count
        share = count / self.count.clamp(min=1)
        between = share * (1 - share) * (mean - self.mean).square()
        self.variance.lerp_(variance, share).add_(between)
        self.mean.lerp_(mean, share)
        self.scale.copy_(self.variance.sqrt().clamp(min=self.min_scale))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.scale

    def restore(self, standardised: Tensor) -> Tensor:
        return standardised * self.scale + self.mean


class BoundedNormaliser(RunningNormaliser):
    """A feature that barely varied in training must not swamp the rest when it finally does."""

    def forward(self, values: Tensor) -> Tensor:
        return super().forward(values).clamp_(-MAX_DEVIATIONS, MAX_DEVIATIONS)
