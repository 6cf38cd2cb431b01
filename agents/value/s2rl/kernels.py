"""Sparsemax on a CPU, without sorting."""

from marl_zoo.agents.networks.gru_kernels import Floats, f32, kernel

BLOCK = 128


@kernel
def project(logits: Floats, weights: Floats, scratch: Floats) -> None:
    """Find each row's threshold by Newton's method, which is exact once the support is stable.

    Rows are short, so a block of them is turned on its side and solved together with SIMD.
    """
    rows, size = logits.shape
    peak, threshold, total, kept = scratch[size], scratch[-3], scratch[-2], scratch[-1]
    for first in range(0, rows, BLOCK):
        count = min(BLOCK, rows - first)
        for i in range(count):
            row = logits[first + i]
            for k in range(size):
                scratch[k, i] = row[k]
        for i in range(count):
            peak[i], threshold[i] = scratch[0, i], -1
        for k in range(size):
            column = scratch[k]
            for i in range(count):
                peak[i] = column[i] if column[i] > peak[i] else peak[i]
        kept_before = f32(-1)
        for _ in range(size):
            for i in range(count):
                total[i], kept[i] = 0, 0
            for k in range(size):
                column = scratch[k]
                for i in range(count):
                    shifted = column[i] - peak[i]
                    total[i] += shifted if shifted > threshold[i] else f32(0)
                    kept[i] += f32(1) if shifted > threshold[i] else f32(0)
            kept_now = f32(0)
            for i in range(count):
                threshold[i] = (total[i] - f32(1)) / kept[i]
                kept_now += kept[i]
            if kept_now == kept_before:
                break
            kept_before = kept_now
        for i in range(count):
            row, result, top, cut = logits[first + i], weights[first + i], peak[i], threshold[i]
            for k in range(size):
                excess = row[k] - top - cut
                result[k] = f32(0) if excess < 0 else excess


@kernel
def centre_on_support(gradient: Floats, weights: Floats, d_logits: Floats) -> None:
    """The backward pass: the gradient less its mean over the non-zero weights, and 0 elsewhere."""
    for i in range(len(weights)):
        incoming, weight, outgoing = gradient[i], weights[i], d_logits[i]
        total = kept = f32(0)
        for k in range(len(weight)):
            inside = f32(1) if weight[k] > 0 else f32(0)
            total += inside * incoming[k]
            kept += inside
        for k in range(len(weight)):
            outgoing[k] = (incoming[k] - total / kept) * (f32(1) if weight[k] > 0 else f32(0))
