"""Softmax and sparsemax down the columns of a wide matrix, which suits SIMD although keys are few.

Only the first `width` columns count. `spare` has three rows for temporaries. A `gain` multiplies
the logits before sparsemax, and a gain of zero stands for softmax.
"""

from marl_zoo.agents.networks.compiling import Floats, f32, kernel, tanh

HIDDEN = f32(-1e30)


@kernel
def subtract_peaks(logits: Floats, heights: Floats, spare: Floats) -> None:
    """Also hide each column's logits beyond its height."""
    peak = spare[0]
    peak[:] = HIDDEN
    for key in range(len(logits)):
        logit, level = logits[key], f32(key)
        for i in range(len(heights)):
            value = logit[i] if level < heights[i] else HIDDEN
            logit[i], peak[i] = value, max(peak[i], value)
    for key in range(len(logits)):
        logit = logits[key]
        for i in range(len(heights)):
            logit[i] -= peak[i]


@kernel
def softmax(logits: Floats, width: int, weights: Floats, spare: Floats) -> None:
    """Of logits whose peaks are zero."""
    total = spare[0]
    total[:] = 0
    for key in range(len(logits)):
        logit, weight = logits[key], weights[key]
        for i in range(width):
            half = tanh(logit[i] * f32(0.5))
            weight[i] = f32(0) if logit[i] < f32(-16) else (f32(1) + half) / (f32(1) - half)
            total[i] += weight[i]
    for key in range(len(logits)):
        weight = weights[key]
        for i in range(width):
            weight[i] /= total[i]


@kernel
def sparsemax(logits: Floats, width: int, gain: f32, weights: Floats, spare: Floats) -> None:
    """Likewise. Newton's method finds the thresholds, exactly once the support is stable."""
    total, kept, threshold = spare[0], spare[1], spare[2]
    mass, kept_before = f32(1) / gain, f32(-1)
    threshold[:] = -mass
    for _ in range(len(logits)):
        total[:] = 0
        kept[:] = 0
        for key in range(len(logits)):
            logit = logits[key]
            for i in range(width):
                inside = f32(logit[i] > threshold[i])
                total[i] += inside * logit[i]
                kept[i] += inside
        kept_now = f32(0)
        for i in range(width):
            threshold[i] = (total[i] - mass) / kept[i]
            kept_now += kept[i]
        if kept_now == kept_before:
            break
        kept_before = kept_now
    for key in range(len(logits)):
        logit, weight = logits[key], weights[key]
        for i in range(width):
            excess = (logit[i] - threshold[i]) * gain
            weight[i] = f32(0) if excess < 0 else excess


@kernel
def add_logit_gradients(
    d_weights: Floats, width: int, gain: f32, weights: Floats, d_logits: Floats, spare: Floats
) -> None:
    """s (g - Σ s g / Σ s). The slopes s replace `weights`.

    They are softmax's weights themselves, or `gain` on sparsemax's support.
    """
    mean, total = spare[0], spare[1]
    mean[:] = 0
    total[:] = 0
    for key in range(len(weights)):
        slope, incoming = weights[key], d_weights[key]
        if gain:
            for i in range(width):
                slope[i] = gain if slope[i] > 0 else f32(0)
        for i in range(width):
            mean[i] += slope[i] * incoming[i]
            total[i] += slope[i]
    for i in range(width):
        mean[i] /= total[i]
    for key in range(len(weights)):
        slope, incoming, outgoing = weights[key], d_weights[key], d_logits[key]
        for i in range(width):
            outgoing[i] += slope[i] * (incoming[i] - mean[i])
