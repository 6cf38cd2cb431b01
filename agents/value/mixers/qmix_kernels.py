"""QMIX's mixer on a CPU, a block of rows at a time, while its generated weights are in the cache.

A row of `outputs` holds every hypernetwork layer's outputs side by side, and `cuts` says where
each of the pieces below begins. `biases` and their gradients have the same columns.
"""

from marl_zoo.agents.networks.compiling import (
    Floats,
    Integers,
    Launcher,
    f32,
    kernel,
    rectify_backward,
    tanh,
)
from marl_zoo.agents.networks.product_kernel import (
    NO_FLOOR,
    ROWS,
    accumulate,
    add_product,
    add_rows,
    set_product,
)

BLOCK = 8 * ROWS
FOR_W1, B1, FOR_W2, FOR_B2, W1, W2, B2 = range(7)


@kernel
def _span(cuts: Integers, piece: int) -> slice:
    return slice(cuts[piece], cuts[piece + 1])


@kernel
def _mix(utilities: Floats, row: Floats, cuts: Integers, mixed: Floats) -> f32:
    """One row's value. `mixed` gets ELU(q |W1| + b1)."""
    size, b1, w2 = len(mixed), row[cuts[B1] :], row[cuts[W2] :]
    for j in range(size):
        mixed[j] = b1[j]
    for agent, utility in enumerate(utilities):
        w1 = row[cuts[W1] + agent * size :]
        for j in range(size):
            mixed[j] += utility * abs(w1[j])
    value: f32 = row[cuts[B2]]
    for j in range(size):
        half = tanh(mixed[j] * f32(0.5))
        mixed[j] = mixed[j] if mixed[j] > 0 else f32(2) * half / (f32(1) - half)
        value += mixed[j] * abs(w2[j])
    return value


@kernel
def _forward(
    part: int, parts: int, utilities: Floats, state: Floats, cuts: Integers,
    first_t: Floats, w1_t: Floats, w2_t: Floats, b2_t: Floats, biases: Floats,
    outputs: Floats, mixed: Floats, value: Floats,
) -> None:  # fmt: skip
    begin, end = len(state) * part // parts, len(state) * (part + 1) // parts
    for top in range(begin, end, BLOCK):
        block = outputs[top : min(top + BLOCK, end)]
        for piece in range(W1):
            span, floor = _span(cuts, piece), NO_FLOOR if piece == B1 else f32(0)
            add_product(state[top:], first_t[:, span], biases[:, span], block[:, span], floor)
        for source, weight, piece in ((FOR_W1, w1_t, W1), (FOR_W2, w2_t, W2), (FOR_B2, b2_t, B2)):
            inputs, span = block[:, _span(cuts, source)], _span(cuts, piece)
            add_product(inputs, weight, biases[:, span], block[:, span], NO_FLOOR)
        for i in range(top, top + len(block)):
            value[i, 0] = _mix(utilities[i], outputs[i], cuts, mixed[i])


@kernel
def _signed(value: f32, like: f32) -> f32:
    return value if like > 0 else -value if like < 0 else f32(0)


@kernel
def _mix_backward(
    utilities: Floats, row: Floats, cuts: Integers, mixed: Floats,
    d_value: f32, d_row: Floats, d_utilities: Floats,
) -> None:  # fmt: skip
    size, w2, d_b1, d_w2 = len(mixed), row[cuts[W2] :], d_row[cuts[B1] :], d_row[cuts[W2] :]
    d_row[cuts[B2]] = d_value
    for j in range(size):
        d_w2[j] = _signed(d_value * mixed[j], w2[j])
    for j in range(size):
        d_b1[j] = d_value * abs(w2[j]) * min(mixed[j] + f32(1), f32(1))
    for agent, utility in enumerate(utilities):
        w1, d_w1 = row[cuts[W1] + agent * size :], d_row[cuts[W1] + agent * size :]
        total = f32(0)
        for j in range(size):
            d_w1[j] = _signed(utility * d_b1[j], w1[j])
            total += abs(w1[j]) * d_b1[j]
        d_utilities[agent] = total


@kernel
def _backward(
    part: int, parts: int, utilities: Floats, state: Floats, cuts: Integers,
    w1: Floats, w2: Floats, b2: Floats, outputs: Floats, mixed: Floats,
    d_value: Floats, scratch: Floats, d_utilities: Floats,
    d_first: Floats, d_w1: Floats, d_w2: Floats, d_b2: Floats, d_biases: Floats,
) -> None:  # fmt: skip
    """Adds to the last five. They and `scratch` have one copy for each part."""
    begin, end = len(state) * part // parts, len(state) * (part + 1) // parts
    later = (FOR_W1, w1, d_w1, W1), (FOR_W2, w2, d_w2, W2), (FOR_B2, b2, d_b2, B2)
    for top in range(begin, end, BLOCK):
        block = outputs[top : min(top + BLOCK, end)]
        d_block = scratch[part][: len(block)]
        for i in range(top, top + len(block)):
            gradients = d_value[i, 0], d_block[i - top], d_utilities[i]
            _mix_backward(utilities[i], outputs[i], cuts, mixed[i], *gradients)
        for source, weight, d_weight, piece in later:
            span, d_outputs = _span(cuts, source), d_block[:, _span(cuts, piece)]
            accumulate(d_outputs.T, block[:, span], d_weight[part])
            set_product(d_outputs, weight, d_block[:, span])
            for i in range(len(block)):
                rectify_backward(block[i][span], d_block[i][span])
        accumulate(d_block.T, state[top:], d_first[part])
        add_rows(d_block, d_biases[part])


forward, backward = Launcher(_forward), Launcher(_backward)
