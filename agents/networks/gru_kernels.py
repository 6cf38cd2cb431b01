"""A GRU's gates for one time step, forwards and backwards, as loops that compile to SIMD."""

from typing import TypeVar

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
f32 = np.float32

Function = TypeVar("Function")


def kernel(function: Function) -> Function:
    """Compile with the freedom to reorder sums, but not to assume that NaN never occurs."""
    options = {"error_model": "numpy", "fastmath": {"contract", "reassoc"}, "_nrt": False}
    compiled: Function = numba.njit(function, cache=True, nogil=True, **options)
    return compiled


@kernel
def expm1(x: f32) -> f32:
    """exp(x) - 1 to float32 precision, saturating beyond ±18. The C library's is not SIMD."""
    y = min(max(x, f32(-18)), f32(18)) * f32(1 / 32)
    series = f32(1 / 6) + y * (f32(1 / 24) + y * f32(1 / 120))
    result = y + y * y * (f32(1 / 2) + y * series)
    for _ in range(5):
        result *= result + f32(2)  # doubles the argument
    return result


@kernel
def step_forward(
    first: int,
    count: int,
    gates: Floats,
    recurrent: Floats,
    bias: Floats,
    carried: Floats,
    echoes: Floats,
    states: Floats,
) -> None:
    """Advance `carried` [B, H] through `count` rows from `first`, and record it in `states`.

    `gates` [P, 3H] arrives as the projected inputs and leaves as the reset gate, update gate and
    candidate. `echoes` keeps the state's share of the candidate, before the reset gate.
    """
    size = carried.shape[1]
    for i in range(count):
        gate, fed_back, state = gates[first + i], recurrent[i], carried[i]
        for j in range(2 * size):
            gate[j] = f32(1) / (f32(2) + expm1(-(gate[j] + fed_back[j] + bias[j])))
        echo, fed_back, echo_bias = echoes[first + i], fed_back[2 * size :], bias[2 * size :]
        for j in range(size):
            echo[j] = fed_back[j] + echo_bias[j]
        update, candidate = gate[size:], gate[2 * size :]
        for j in range(size):
            grown = expm1(f32(2) * (candidate[j] + gate[j] * echo[j]))
            candidate[j] = grown / (grown + f32(2))
        record = states[first + i]
        for j in range(size):
            record[j] = state[j] = candidate[j] + update[j] * (state[j] - candidate[j])


@kernel
def step_backward(
    first: int,
    count: int,
    gates: Floats,
    echoes: Floats,
    previous: Floats,
    d_states: Floats,
    d_carried: Floats,
    d_projected: Floats,
    d_recurrent: Floats,
) -> None:
    """Fill the gradients of both projections; leave the direct path's in `d_carried`."""
    size = d_carried.shape[1]
    for i in range(count):
        row = first + i
        reset, update, candidate = gates[row], gates[row, size:], gates[row, 2 * size :]
        d_reset, d_update = d_projected[row], d_projected[row, size:]
        d_candidate, d_echo = d_projected[row, 2 * size :], d_recurrent[row, 2 * size :]
        echo, before, d_output, d_state = echoes[row], previous[row], d_states[row], d_carried[i]
        for j in range(size):
            total = d_state[j] + d_output[j]
            renewed = total * (f32(1) - update[j])
            d_state[j] = total - renewed
            d_update[j] = renewed * update[j] * (before[j] - candidate[j])
            d_candidate[j] = renewed * (f32(1) - candidate[j] * candidate[j])
        for j in range(size):
            d_echo[j] = d_candidate[j] * reset[j]
            d_reset[j] = d_echo[j] * echo[j] * (f32(1) - reset[j])
        d_fed_back = d_recurrent[row]
        for j in range(2 * size):
            d_fed_back[j] = d_reset[j]
