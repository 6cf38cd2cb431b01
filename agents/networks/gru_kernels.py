"""A GRU over whole sequences, forwards and backwards.

A block of sequences runs from its first step to its last while its gates stay in the cache, and
threads take different blocks, so they never wait for each other.
"""

from marl_zoo.agents.networks.compiling import (
    Floats,
    Integers,
    Launcher,
    f32,
    kernel,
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


@kernel
def _step_forward(
    gates: Floats, recurrent: Floats, first: int, before: Floats, after: Floats
) -> None:
    """Turn the projected inputs in `gates` [., 4H], from row `first`, into the gates themselves.

    They are the reset gate, the update gate, the candidate, and the state's share of the last.
    """
    size = after.shape[1]
    for i in range(len(after)):
        gate, fed_back = gates[first + i], recurrent[i]
        for j in range(2 * size):
            gate[j] = f32(0.5) + f32(0.5) * tanh(f32(0.5) * (gate[j] + fed_back[j]))
        update, candidate, echo = gate[size:], gate[2 * size :], gate[3 * size :]
        fed_back, old, new = fed_back[2 * size :], before[i], after[i]
        for j in range(size):
            echo[j] = fed_back[j]
            candidate[j] = tanh(candidate[j] + gate[j] * fed_back[j])
        for j in range(size):
            new[j] = candidate[j] + update[j] * (old[j] - candidate[j])


@kernel
def _forward(
    part: int,
    parts: int,
    sizes: Integers,
    inputs: Floats,
    initial: Floats,
    input_weight: Floats,
    state_weight: Floats,
    biases: Floats,
    scratch: Floats,
    gates: Floats,
    states: Floats,
    keep_gates: bool,
) -> None:
    width = state_weight.shape[1]
    input_bias, state_bias = biases[:1], biases[1:]
    for block in range(part * BLOCK, sizes[0], parts * BLOCK):
        first, before = block, initial[block:]
        for size in sizes:
            count = min(size - block, BLOCK)
            if count <= 0:
                break
            at = first if keep_gates else part * BLOCK
            projected, recurrent = gates[at : at + count, :width], scratch[part, :count]
            add_product(inputs[first:], input_weight, input_bias, projected, NO_FLOOR)
            add_product(before, state_weight, state_bias, recurrent, NO_FLOOR)
            after = states[first : first + count]
            _step_forward(gates, recurrent, at, before, after)
            first, before = first + size, after


@kernel
def _step_backward(
    gates: Floats,
    before: Floats,
    d_states: Floats,
    d_carried: Floats,
    d_projected: Floats,
    d_recurrent: Floats,
) -> None:
    """Fill the gradients of both projections; leave the direct path's in `d_carried`."""
    size = d_carried.shape[1]
    for i in range(len(d_carried)):
        reset, d_reset = gates[i], d_projected[i]
        update, candidate, echo = reset[size:], reset[2 * size :], reset[3 * size :]
        d_update, d_candidate = d_reset[size:], d_reset[2 * size :]
        old, d_output, d_state, d_fed_back = before[i], d_states[i], d_carried[i], d_recurrent[i]
        for j in range(size):
            total = d_state[j] + d_output[j]
            renewed = total * (f32(1) - update[j])
            d_state[j] = total - renewed
            d_update[j] = renewed * update[j] * (old[j] - candidate[j])
            d_candidate[j] = renewed * (f32(1) - candidate[j] * candidate[j])
        d_echo = d_fed_back[2 * size :]
        for j in range(size):
            d_echo[j] = d_candidate[j] * reset[j]
            d_reset[j] = d_echo[j] * echo[j] * (f32(1) - reset[j])
        for j in range(2 * size):
            d_fed_back[j] = d_reset[j]


@kernel
def _backward(
    part: int,
    parts: int,
    sizes: Integers,
    inputs: Floats,
    initial: Floats,
    input_weight: Floats,
    state_weight: Floats,
    gates: Floats,
    states: Floats,
    d_states: Floats,
    scratch: Floats,
    d_inputs: Floats,
    d_initial: Floats,
    d_input_weights: Floats,
    d_state_weights: Floats,
    d_biases: Floats,
) -> None:
    """Adds to the last four, of which the parameters' gradients have one copy for each part."""
    for block in range(part * BLOCK, sizes[0], parts * BLOCK):
        first = len(inputs) + block
        for step in range(len(sizes) - 1, -1, -1):
            first -= sizes[step]
            count = min(sizes[step] - block, BLOCK)
            if count <= 0:
                continue
            rows = slice(first, first + count)
            before = states[first - sizes[step - 1] :] if step else initial[block:]
            d_projected, d_recurrent = scratch[part, 0, :count], scratch[part, 1, :count]
            d_carried = d_initial[block : block + count]
            _step_backward(gates[rows], before, d_states[rows], d_carried, d_projected, d_recurrent)
            accumulate(d_recurrent, state_weight, d_carried)
            set_product(d_projected, input_weight, d_inputs[rows])
            accumulate(d_projected.T, inputs[rows], d_input_weights[part])
            accumulate(d_recurrent.T, before, d_state_weights[part])
            add_rows(d_projected, d_biases[part, 0])
            add_rows(d_recurrent, d_biases[part, 1])


forward, backward = Launcher(_forward), Launcher(_backward)
