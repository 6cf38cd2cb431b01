"""Small tensor work on a CPU, recorded once and then repeated as a flat list of calls.

Small networks spend most of their time in modules, autograd, views and allocation. A tape has
none of those: each operation writes to the memory that it wrote to before, as in a CUDA graph.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode

from marl_zoo.agents.nested import map_tensors, tensors_in

MAX_BYTES = 128 << 20
"""Work that makes more than this gains little, and recording it would hold all of it at once."""
PATIENCE = 3
"""Recording costs many calls, so it is not for shapes that agree by chance."""

Binder = Callable[..., Callable[[], object]]
"""Takes the arguments of a call, and returns that call, ready to be made any number of times."""

aten = torch.ops.aten
# Torch's own bindings take a third of the time of a call by schema, and for these take the same
# arguments.
_BINDINGS: dict[Any, Callable[..., Tensor]] = {
    aten.add.Tensor: torch.add,
    aten.addmm.default: torch.addmm,
    aten.amax.default: torch.amax,
    aten.baddbmm.default: torch.baddbmm,
    aten.bmm.default: torch.bmm,
    aten.clamp_min.default: torch.clamp_min,
    aten.div.Tensor: torch.div,
    aten.gather.default: torch.gather,
    aten.lerp.Tensor: torch.lerp,
    aten.linalg_vector_norm.default: torch.linalg.vector_norm,
    aten.mm.default: torch.mm,
    aten.mul.Tensor: torch.mul,
    aten.sub.Tensor: torch.sub,
    aten.sum.dim_IntList: torch.sum,
}


class _Step(NamedTuple):
    bind: Binder
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]


def record(bind: Binder, *arguments: Any) -> None:
    """Make a call that torch cannot see, such as a kernel's, and put it on any running tape."""
    if isinstance(tape := _get_current_dispatch_mode(), _Tape):
        tape.add(bind, *arguments)
    with torch._C.DisableTorchFunction():
        bind(*arguments)()


def _memory(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


@cache
def _writing_form(operation: Any) -> tuple[Any, list[str]] | None:
    """The overload that writes its results to given tensors, and what it calls them."""
    wanted = [(each.name, each.type) for each in operation._schema.arguments]
    for name in operation.overloadpacket.overloads():
        other = getattr(operation.overloadpacket, name)
        outputs = [each.name for each in other._schema.arguments if each.is_out]
        inputs = [(each.name, each.type) for each in other._schema.arguments if not each.is_out]
        if outputs and inputs == wanted:
            return other, outputs
    return None


def _copying(operation: Any, results: list[Tensor], *arguments: Any, **keywords: Any) -> None:
    torch._foreach_copy_(results, tensors_in(operation(*arguments, **keywords)))


class _Tape(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.steps: list[_Step] | None = []
        """None once the work has proved unfit for a tape."""
        self.made: dict[int, Tensor] = {}
        self.size = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise torch spends a second importing its compiler."""
        return False

    def give_up(self) -> None:
        self.steps, self.made = None, {}

    def add(self, bind: Binder, /, *arguments: Any, **keywords: Any) -> None:
        if self.steps is not None:
            # Aliases keep the shapes that the tensors have now.
            self.steps.append(_Step(bind, *map_tensors(Tensor.detach, (arguments, keywords))))

    def __torch_dispatch__(
        self, operation: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        result = operation(*arguments, **(keywords or {}))
        if self.steps is not None:
            self._note(operation, arguments, keywords or {}, result)
        return result

    def _note(self, operation: Any, arguments: Any, keywords: Any, result: Any) -> None:
        results = tensors_in(result)
        given = {_memory(each) for each in tensors_in((arguments, keywords))}
        fresh = {_memory(each): each for each in results if _memory(each) not in given}
        self.made |= fresh
        self.size += sum(each.nbytes for each in fresh.values())
        if _involves_python(operation, arguments) or self.size > MAX_BYTES:
            self.give_up()
        elif operation._schema.is_mutable and torch.Tag.inplace_view not in operation.tags:
            self.add(partial, operation._op, *arguments, **keywords)
        elif not fresh or "empty" in operation.name():
            return
        elif operation in (aten.new_zeros.default, aten.zeros_like.default, aten.ones_like.default):
            self.add(partial, Tensor.fill_, result, int(operation is aten.ones_like.default))
        elif operation in (aten.clone.default, aten._to_copy.default):
            self.add(partial, Tensor.copy_, result, arguments[0])
        elif operation in _BINDINGS:
            self.add(partial, _BINDINGS[operation], *arguments, **keywords, out=result)
        elif form := _writing_form(operation):
            writer, names = form
            outputs = dict(zip(names, result if names[1:] else [result], strict=True))
            self.add(partial, writer._op, *arguments, **keywords, **outputs)
        else:
            self.add(partial, _copying, operation._op, results, *arguments, **keywords)

    def calls(self, kept: list[Tensor]) -> Iterator[Callable[[], object]]:
        """The steps, with each temporary moved to memory that was just used, and so is cached."""
        steps = self.steps or []
        temporary = self.made.keys() - set(map(_memory, kept))
        last_use = {_memory(each): step for step in steps for each in tensors_in(step)}
        homes: dict[int, Any] = {}
        vacant: dict[int, list[Any]] = {}

        def move(tensor: Tensor) -> Tensor:
            if (key := _memory(tensor)) not in temporary:
                return tensor
            if key not in homes:
                own = tensor.untyped_storage()
                homes[key] = (vacant.get(own.nbytes()) or [own]).pop()
            place = tensor.storage_offset(), tensor.shape, tensor.stride()
            return tensor.new_empty(0).set_(homes[key], *place)

        for step in steps:
            moved = map_tensors(move, step)
            yield step.bind(*moved.arguments, **moved.keywords)
            for key in [key for key in homes if last_use[key] is step]:
                vacant.setdefault(homes[key].nbytes(), []).append(homes.pop(key))


class _ExportWatch(TorchFunctionMode):
    """Notices the ways into Python that are not operations, and so pass the tape by."""

    def __init__(self, tape: _Tape) -> None:
        super().__init__()
        self.tape = tape

    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        if function in (Tensor.tolist, Tensor.numpy, Tensor.__array__):
            self.tape.give_up()
        return function(*arguments, **(keywords or {}))


def _involves_python(operation: Any, arguments: Any) -> bool:
    """Whether a value passes to or from Python, or a shape depends on one."""
    if operation is aten.index.Tensor:
        return any(each.dtype == torch.bool for each in tensors_in(arguments[1]))
    tags = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
    return operation is aten.lift_fresh.default or not tags.isdisjoint(operation.tags)


class Taped:
    """Stands in for a function of nested tensors, and gives the same results to the last bit.

    After its first call, the function must do the same operations whenever its tensors have the
    same shapes and its other arguments are equal, and keep its state in tensors that it changes
    in place. It is recorded once such arguments have come `PATIENCE` times in a row. The results
    carry no gradients, and the next call may overwrite them. Work that is large, or that reads a
    value into Python, just runs directly.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.setup: Any = None
        self.streak = 0
        self.calls: list[Callable[[], object]] = []

    def __call__(self, *arguments: Any) -> Any:
        setup = torch.get_num_threads(), map_tensors(Tensor.size, arguments)
        if setup != self.setup:
            self.setup, self.streak, self.calls = setup, 0, []
        self.streak += 1
        if self.streak == PATIENCE:
            self._record(arguments)
        elif self.calls:
            with torch.inference_mode():
                torch._foreach_copy_(self.inputs, tensors_in(arguments))
                for call in self.calls:
                    call()
        else:
            return self.function(*arguments)
        return self.results

    def _record(self, arguments: Any) -> None:
        arguments = map_tensors(torch.clone, arguments)
        self.inputs = tensors_in(arguments)
        with _Tape() as tape, _ExportWatch(tape):
            self.results = self.function(*arguments)
        self.calls = list(tape.calls(kept=tensors_in(self.results)))
