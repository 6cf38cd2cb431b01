"""S2RL's entity layers, a few rows at a time, so that no entity's embedding leaves the cache.

A block has B rows of M slots of size d. Attention works on the present entities alone, listed
end to end, and its logits are laid out as [key within the row, query in that list]. The backward
pass repeats the forward one, which spares writing every result to memory.
"""

from typing import NamedTuple

from marl_zoo.agents.networks.compiling import (
    Floats,
    Integers,
    Launcher,
    f32,
    kernel,
    rectify_backward,
)
from marl_zoo.agents.networks.product_kernel import (
    NARROW,
    ROWS,
    accumulate,
    add_product,
    set_product,
)
from marl_zoo.agents.value.s2rl.column_kernels import (
    add_logit_gradients,
    softmax,
    sparsemax,
    subtract_peaks,
)

BLOCK = 3 * ROWS
STRIDE = 32
"""Loops over columns are rounded up to this, so that they have no scalar tail."""

# Places in `Scratch.tokens`: by slot, and listed. `ATTENDED` is the first of one for each branch.
EMBEDDING, D_EMBEDDING, LISTED, D_LISTED, PROJECTED, PASSING, ATTENDED = range(7)
# Places in `Scratch.grids`. `WEIGHTS` is the first of one for each branch.
LOGITS, D_LOGITS, WEIGHTS = range(3)


class Scratch(NamedTuple):
    """One thread's. Q is B M, with room for rounding up."""

    tokens: Floats  # [., B M, d]
    grids: Floats  # [., M, Q]
    columns: Floats  # [4, Q]: the number of keys, then temporaries
    turned: Floats  # [d, Q]
    places: Integers  # [2, Q]: where each row starts in the list, and each listed entity's slot


@kernel
def _round_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


@kernel
def _embed(features: Floats, slots: Integers, table: Floats, out: Floats) -> None:
    count, entities = len(features), len(slots)
    for m in range(entities):
        column, width, row = slots[m, 0], slots[m, 1], slots[m, 2]
        inputs, bias = features[:, column : column + width], table[row + width :][:1]
        add_product(inputs, table[row:], bias, out[m : count * entities : entities], f32(0))


@kernel
def _list_present(present: Floats, scratch: Scratch) -> tuple[int, int]:
    """Fill `places` and `LISTED`, and clear absent slots. Returns the most keys, and the total."""
    (count, entities), starts, slots = present.shape, scratch.places[0], scratch.places[1]
    embedding, heights = scratch.tokens[EMBEDDING], scratch.columns[0]
    heights[:] = 1
    most = total = 0
    for i in range(count):
        for m in range(entities):
            if present[i, m]:
                slots[total] = i * entities + m
                total += 1
            else:
                embedding[i * entities + m][:] = 0
        starts[i + 1] = total
        heights[starts[i] : total] = total - starts[i]
        most = max(most, total - starts[i])
    _gather(embedding, slots[:total], scratch.tokens[LISTED])
    return most, total


@kernel
def _gather(by_slot: Floats, slots: Integers, listed: Floats) -> None:
    for place in range(len(slots)):
        source, target = by_slot[slots[place]], listed[place]
        for j in range(len(target)):
            target[j] = source[j]


@kernel
def _scatter_add(listed: Floats, slots: Integers, by_slot: Floats) -> None:
    for place in range(len(slots)):
        source, target = listed[place], by_slot[slots[place]]
        for j in range(len(target)):
            target[j] += source[j]


@kernel
def _match(count: int, queries: Floats, scratch: Scratch) -> None:
    """Each row's entities times its `queries`, into `LOGITS`.

    Whole registers are written, and what spills over is overwritten by the next row or hidden.
    """
    turned, starts = scratch.turned, scratch.places[0]
    for place in range(starts[count]):
        for j in range(len(turned)):
            turned[j, place] = queries[place, j]
    for i in range(count):
        first, size = starts[i], starts[i + 1] - starts[i]
        out = scratch.grids[LOGITS, :size, first : first + _round_up(size, NARROW)]
        set_product(scratch.tokens[LISTED, first:], turned[:, first:], out)


@kernel
def _mix(count: int, grid: Floats, scratch: Scratch) -> None:
    """For each query, the sum of its row's entities weighted by `grid`, into `PASSING`."""
    tokens, starts = scratch.tokens, scratch.places[0]
    for i in range(count):
        first, end = starts[i], starts[i + 1]
        shares = grid[: end - first, first:end].T
        set_product(shares, tokens[LISTED, first:], tokens[PASSING, first:end])


@kernel
def _mix_backward(count: int, grid: Floats, queries: Floats, scratch: Scratch) -> None:
    """For each key, add the sum of its row's `queries` weighted by `grid` to `D_LISTED`."""
    starts = scratch.places[0]
    for i in range(count):
        first, end = starts[i], starts[i + 1]
        accumulate(grid[:, first:end], queries[first:], scratch.tokens[D_LISTED, first:end])


@kernel
def _attend(present: Floats, pairing: Floats, gains: Floats, scratch: Scratch) -> tuple[int, int]:
    """From the embedding to each branch's weights and attended entities."""
    tokens, grids, columns, _, places = scratch
    keys, total = _list_present(present, scratch)
    logits, spare, width = grids[LOGITS][:keys], columns[1:], _round_up(total, STRIDE)
    set_product(tokens[LISTED], pairing, tokens[PROJECTED, :total])
    _match(len(present), tokens[PROJECTED], scratch)
    subtract_peaks(logits, columns[0][:width], spare)
    for branch, gain in enumerate(gains):
        weights, attended = grids[WEIGHTS + branch], tokens[ATTENDED + branch]
        if gain:
            sparsemax(logits, width, gain, weights, spare)
        else:
            softmax(logits, width, weights, spare)
        _mix(len(present), weights, scratch)
        attended.reshape(-1)[:] = 0
        _scatter_add(tokens[PASSING], places[1][:total], attended)
    return keys, total


@kernel
def _forward(
    part: int, parts: int,
    features: Floats, present: Floats, slots: Integers, gains: Floats,
    table: Floats, pairing: Floats, head: Floats, trunk: Floats,
    tokens: Floats, grids: Floats, columns: Floats, turned: Floats, places: Integers,
    utilities: Floats, encoded: Floats,
) -> None:  # fmt: skip
    scratch = Scratch(tokens[part], grids[part], columns[part], turned[part], places[part])
    flat = scratch.tokens.reshape(len(scratch.tokens), BLOCK, -1)
    for first in range(part * BLOCK, len(features), parts * BLOCK):
        rows = slice(first, first + BLOCK)
        _embed(features[rows], slots, table, scratch.tokens[EMBEDDING])
        _attend(present[rows], pairing, gains, scratch)
        set_product(flat[EMBEDDING], trunk, encoded[rows])
        for branch in range(len(gains)):
            set_product(flat[ATTENDED + branch], head, utilities[branch, rows])


@kernel
def _embed_backward(features: Floats, slots: Integers, tokens: Floats, d_table: Floats) -> None:
    count, entities = len(features), len(slots)
    rectify_backward(tokens[EMBEDDING].reshape(-1), tokens[D_EMBEDDING].reshape(-1))
    for m in range(entities):
        column, width, row = slots[m, 0], slots[m, 1], slots[m, 2]
        inputs, d_bias = features[:, column : column + width], d_table[row + width]
        accumulate(inputs.T, tokens[D_EMBEDDING, m::entities], d_table[row : row + width])
        for i in range(count):
            d_token = tokens[D_EMBEDDING, i * entities + m]
            for j in range(len(d_bias)):
                d_bias[j] += d_token[j]


@kernel
def _backward(
    part: int, parts: int,
    features: Floats, present: Floats, slots: Integers, gains: Floats,
    table: Floats, pairing: Floats, pairing_t: Floats, head_t: Floats, trunk_t: Floats,
    tokens: Floats, grids: Floats, columns: Floats, turned: Floats, places: Integers,
    d_utilities: Floats, d_encoded: Floats,
    d_table: Floats, d_pairing: Floats, d_head_t: Floats, d_trunk_t: Floats,
) -> None:  # fmt: skip
    """Adds to the last four, which have one copy for each part. `_t` marks a transpose."""
    scratch = Scratch(tokens[part], grids[part], columns[part], turned[part], places[part])
    own, grid = scratch.tokens, scratch.grids
    flat, passing, d_logits = own.reshape(len(own), BLOCK, -1), own[PASSING], grid[D_LOGITS]
    for first in range(part * BLOCK, len(features), parts * BLOCK):
        rows, count = slice(first, first + BLOCK), min(BLOCK, len(features) - first)
        _embed(features[rows], slots, table, own[EMBEDDING])
        keys, total = _attend(present[rows], pairing, gains, scratch)
        listed, width = scratch.places[1][:total], _round_up(total, STRIDE)
        d_logits.reshape(-1)[:] = 0
        flat[D_LISTED].reshape(-1)[:] = 0
        for branch, gain in enumerate(gains):
            d_utility, weights = d_utilities[branch, rows], grid[WEIGHTS + branch][:keys]
            accumulate(d_utility.T, flat[ATTENDED + branch], d_head_t[part])
            # The attended entities make way for their gradient, as the logits do for the weights'.
            set_product(d_utility, head_t, flat[ATTENDED + branch, :count])
            _gather(own[ATTENDED + branch], listed, passing)
            _mix_backward(count, weights, passing, scratch)
            _match(count, passing, scratch)
            add_logit_gradients(grid[LOGITS], width, gain, weights, d_logits, scratch.columns)
        _mix_backward(count, d_logits, own[PROJECTED], scratch)
        _mix(count, d_logits, scratch)
        accumulate(own[LISTED, :total].T, passing, d_pairing[part])
        accumulate(passing, pairing_t, own[D_LISTED, :total])
        accumulate(d_encoded[rows].T, flat[EMBEDDING], d_trunk_t[part])
        set_product(d_encoded[rows], trunk_t, flat[D_EMBEDDING, :count])
        _scatter_add(own[D_LISTED], listed, own[D_EMBEDDING])
        _embed_backward(features[rows], slots, own, d_table[part])


forward, backward = Launcher(_forward), Launcher(_backward)
