"""The operators that stand for a send wherever PyTorch traces, and the routes that they take."""

import ast
import functools
import importlib
import itertools
import weakref
from typing import Any

import torch
from torch._guards import TracingContext
from torch.fx.experimental.sym_node import DynamicInt
from torch.library import EffectType

from hoststream import _tap
from hoststream._errors import UsageError


class Route:
    """A tap, or what stands in for one, and the start of a name, as a number for an operator.

    The number is dynamic. So one compiled graph serves all taps and modules.
    """

    def __init__(self, tap: Any, prefix: str = "") -> None:
        number = next(_numbers)
        self.tap, self.prefix, self.number = weakref.ref(tap), prefix, DynamicInt(number)
        self.device_type = "cuda" if getattr(tap, "_on_gpu", False) else "cpu"
        self.is_used = self.is_muted = False
        # Each of these lives until its checkpoint can no longer repeat the code that has sent.
        self.checkpoints: weakref.WeakSet[Any] = weakref.WeakSet()
        _routes[number] = self


_numbers = itertools.count(2)  # PyTorch compiles 0 and 1 apart.
_routes: weakref.WeakValueDictionary[int, Route] = weakref.WeakValueDictionary()
_open_tickets: set[int] = set()
_TICKET = torch.float64  # The backward pass of torch.cond takes no result that is an integer.


_parsed = functools.lru_cache(1024)(ast.literal_eval)


def _send(tensors: list[torch.Tensor], number: int, name: str, structure: str) -> None:
    """`structure` is the text of a tree's, or empty for one tensor that is sent as it is."""
    if TracingContext.try_get() is not None:
        return  # The compiler is trying to fold constants.
    route = _routes.get(number)
    if route is not None and route.is_muted:
        return
    if route is None or (tap := route.tap()) is None:
        raise UsageError("hoststream: a compiled function has sent to a tap that no longer exists")
    route.is_used = True
    saving = torch._C._autograd._top_saved_tensors_default_hooks(True)
    if saving and getattr(saving[1], "__module__", None) == "torch.utils.checkpoint":
        route.checkpoints.add(saving[1])
    if structure:
        tap._send_leaves(tensors, _parsed(structure), route.prefix + name)
    else:
        tap._send_array(tensors[0], route.prefix + name)


def _open_ticket() -> torch.Tensor:
    _open_tickets.add(number := next(_numbers))
    return torch.tensor(number, dtype=_TICKET, device="cpu")


def _send_with_ticket(
    tensors: list[torch.Tensor], number: int, name: str, structure: str, ticket: torch.Tensor
) -> torch.Tensor:
    """The backward pass runs a branch or a loop again, with a ticket that is closed by then."""
    if int(ticket) in _open_tickets:
        _send(tensors, number, name, structure)
    return ticket.clone()


def _close_ticket(ticket: torch.Tensor) -> None:
    _open_tickets.discard(int(ticket))


def fake_ticket(*_arguments: object) -> torch.Tensor:
    return torch.empty((), dtype=_TICKET, device="cpu")


_library = torch.library.Library("hoststream", "DEF")


def _define(schema: str, function: Any, ordered: bool) -> Any:
    """`torch.library.custom_op` would make each call take several times as long."""
    name = _library.define(schema)
    _library.impl(name, torch.compiler.disable(function), "CompositeExplicitAutograd")
    fake = fake_ticket if schema.endswith("Tensor") else lambda *_arguments: None
    torch.library.register_fake(f"hoststream::{name}", fake, lib=_library)
    operator = getattr(torch.ops.hoststream, name).default
    if ordered:  # Otherwise the compiler could move it, or remove it since nothing uses its result.
        torch.library._register_effectful_op(operator, EffectType.ORDERED, lib=_library)
    return operator


_ARGUMENTS = "Tensor[] tensors, SymInt route, str name, str structure"
send = _define(f"send({_ARGUMENTS}) -> ()", _send, ordered=True)
# _torch_graphs.py puts these three in the place of a send within control flow.
open_ticket = _define("open_ticket() -> Tensor", _open_ticket, ordered=True)
close_ticket = _define("close_ticket(Tensor ticket) -> ()", _close_ticket, ordered=True)
send_with_ticket = _define(
    f"send_with_ticket({_ARGUMENTS}, Tensor ticket) -> Tensor", _send_with_ticket, ordered=False
)


@functools.cache
def keep_order_in_inductor() -> None:
    """Some releases of Inductor, such as 2.11, file an effect's order under a name that they never
    look up. Only those have `additional_star_deps`. Inductor's import is slow, so this waits until
    something is compiled."""
    from torch._inductor import lowering
    from torch._inductor.virtualized import V

    def lower(operator: Any, *arguments: object) -> object:
        result = lowering.fallback_handler(operator, add_to_fallback_set=False)(*arguments)
        earlier = V.graph.effectful_ops.get(EffectType.ORDERED)
        if earlier is not None and hasattr(V.graph, "additional_star_deps"):
            own = next(op for op in reversed(V.graph.operations) if _runs(op, operator))
            # A strong dependency would become an input where a graph is cut, and it has no value.
            V.graph.additional_buffer_deps[own.get_operation_name()].add(earlier.get_name())
        return result

    for operator in send, open_ticket, close_ticket:
        lowering.register_lowering(operator, type_promotion_kind=None)(
            functools.partial(lower, operator)
        )


@functools.cache
def keep_sends_in_compiled_autograd() -> None:
    """It copies a compiled backward pass, and then removes the effects in it as dead code."""
    compiler: Any = importlib.import_module(
        "torch._dynamo.compiled_autograd"
    ).AutogradCompilerInstance
    remove_dead_code, prims = compiler.dce, torch.ops.prims

    def restore_sends_first(self: Any) -> None:
        graph = self.fx_tracer.graph
        for node in graph.find_nodes(
            op="call_function", target=torch.ops.higher_order.with_effects
        ):
            if node.args[1] is send:
                with graph.inserting_before(node):
                    graph.call_function(send, node.args[2:])
                for result in list(node.users):
                    result.replace_all_uses_with(node.args[0])
        for sink in graph.find_nodes(op="call_function", target=prims._sink_tokens.default):
            if all(token.target is prims._make_token.default for token in sink.args[0]):
                graph.erase_node(sink)  # Inductor cannot compile a token that orders nothing.
        remove_dead_code(self)

    compiler.dce = restore_sends_first


def _runs(operation: object, operator: object) -> bool:
    return getattr(operation, "op_overload", None) is operator


def _send_batch(
    _info: object, axes: tuple[Any, ...], tensors: list[torch.Tensor], *rest: object
) -> tuple[None, None]:
    pairs = zip(tensors, axes[0], strict=True)
    send([each if axis is None else each.movedim(axis, 0) for each, axis in pairs], *rest)
    return None, None


torch.library.register_vmap(send, _send_batch, lib=_library)
# A compiled function cannot make a route, so each tap has its own from the start.
_tap.for_every_tap(lambda tap: setattr(tap, "_route", Route(tap)))
