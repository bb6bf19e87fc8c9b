"""Rewrites a graph of Dynamo's, so that sends within control flow happen as in eager code.

Only an ordered effect keeps a send in its place, and PyTorch mishandles one in a subgraph that is
compiled apart: it drops the send, crashes, or computes wrong gradients. So a region that sends is
inlined. In a branch or a loop, the sends become plain operators that hand a ticket on. An ordered
effect makes that ticket before the control flow, and another takes it afterwards.
"""

import operator
from typing import Any

import torch
from torch._dynamo import external_utils
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch.fx import Graph, GraphModule, Node

from hoststream import _torch_operator as ops
from hoststream._errors import UsageError

# The compiler inlines these subgraphs by itself, before it looks at effects.
_INLINED_LATER = {
    "autograd_function_apply",
    "hints_wrapper",
    "register_hook",
    "tag_activation_checkpoint",
    "wrap",
    "wrap_activation_checkpoint",
    "wrap_with_autocast",
    "wrap_with_set_grad_enabled",
}
_HOOK_CLASS = getattr(external_utils, "_ApplyBackwardHook", None)
_HOOK_CALLER = _HOOK_CLASS and _HOOK_CLASS.backward.__code__


class _Refusal(UsageError, AssertionError):
    """Dynamo passes an AssertionError on as it is, and reports others as its own faults."""

    def __init__(self, place: str) -> None:
        super().__init__(
            f"hoststream: PyTorch cannot keep a send within {place}. Return the tensor from there, "
            "and send it afterwards."
        )


def prepare_send() -> bool:
    """Dynamo calls this as it traces a send. Returns True if the route must be a constant.

    That is so in a tensor's hook under PyTorch 2.11, which moves the inputs of such a hook into the
    middle of the graph, and in an export.
    """
    ops.keep_order_in_inductor()
    ops.keep_sends_in_compiled_autograd()
    output = InstructionTranslator.current_tx().output
    if torch._C._are_functorch_transforms_active() and _is_in_control_flow(output.current_tracer):
        raise _Refusal("a branch or a loop under torch.vmap or torch.func")
    if _rewrite not in output.register_finalizer_fns:
        output.add_graph_finalizer(_rewrite)
    frame = output.current_tx
    while frame is not None and frame.f_code is not _HOOK_CALLER:
        frame = frame.parent
    return frame is not None or torch.compiler.is_exporting()


def _is_in_control_flow(tracer: Any) -> bool:
    return tracer is not None and (
        getattr(tracer.source_target, "__name__", "") in ("cond", "while_loop")
        or _is_in_control_flow(tracer.parent)
    )


def _rewrite(module: GraphModule, ticket: Node | None = None) -> Node | None:
    """Within control flow there is a `ticket`, and it returns that of the last send."""
    graph = module.graph
    while regions := [
        n for n in graph.nodes if _kind(n) == "invoke_subgraph" and _sends(module, n)
    ]:
        _inline(module, regions[0])
    for node in [node for node in graph.nodes if _sends(module, node)]:
        if node.target is ops.send:
            if ticket is not None:
                node.target, node.args = ops.send_with_ticket, (*node.args, ticket)
                ticket = _described(node)
        elif _kind(node) in ("cond", "while_loop"):
            with graph.inserting_before(node):
                first = ticket or _described(graph.call_function(ops.open_ticket))
            last = _pass_through(module, node, first)
            if ticket is None:
                with graph.inserting_after(last):
                    graph.call_function(ops.close_ticket, (last,))
            else:
                ticket = last
        elif _kind(node) in _INLINED_LATER and ticket is None:
            for inner in _subgraphs(module, node):
                _rewrite(inner)
                # The backward pass would need the ticket again, and cannot repeat an effect.
                if "checkpoint" in _kind(node) and _opens_a_ticket(inner) and _has_gradient(node):
                    raise _Refusal("a branch or a loop in a checkpoint")
        else:
            raise _Refusal(_kind(node) + (" in a branch or a loop" if ticket else ""))
    module.recompile()
    return ticket


def _has_gradient(node: Node) -> bool:
    return any(getattr(each, "requires_grad", False) for each in node.meta["example_value"])


def _opens_a_ticket(module: GraphModule) -> bool:
    return any(node.target is ops.open_ticket for node in module.graph.nodes)


def _example() -> torch.Tensor:
    with InstructionTranslator.current_tx().output.fake_mode:
        return ops.fake_ticket()


def _described(ticket: Node) -> Node:
    ticket.meta["example_value"] = _example()
    return ticket


def _detached(ticket: Node) -> Node:
    with ticket.graph.inserting_after(ticket):
        return _described(ticket.graph.call_method("detach", (ticket,)))


def _kind(node: Node) -> str:
    is_of_subgraphs = isinstance(node.target, torch._ops.HigherOrderOperator)
    return str(node.target.name()) if is_of_subgraphs else ""


def _subgraphs(module: GraphModule, node: Node) -> list[GraphModule]:
    found = [_attribute(module, each) for each in node.all_input_nodes if each.op == "get_attr"]
    return [each for each in found if isinstance(each, GraphModule)]


def _attribute(module: GraphModule, node: Any) -> Any:
    return operator.attrgetter(node.target)(module)


def _sends(module: GraphModule, node: Node) -> bool:
    return node.target is ops.send or any(
        _sends(inner, each) for inner in _subgraphs(module, node) for each in inner.graph.nodes
    )


def _add_attribute(module: GraphModule, value: object) -> Node:
    name = f"hoststream_{len(dir(module))}"
    setattr(module, name, value)
    return module.graph.create_node("get_attr", name)


def _erase(graph: Graph, node: Node) -> None:
    attributes = [each for each in node.all_input_nodes if each.op == "get_attr"]
    graph.erase_node(node)
    for each in attributes:
        if not each.users:
            graph.erase_node(each)


def _inline(module: GraphModule, call: Any) -> None:
    graph, region = module.graph, _attribute(module, call.args[0])
    copies = dict(zip(region.graph.find_nodes(op="placeholder"), call.args[2:], strict=True))
    with graph.inserting_before(call):
        for node in region.graph.find_nodes(op="get_attr", sort=True):
            copies[node] = _add_attribute(module, _attribute(region, node))
        results: Any = graph.graph_copy(region.graph, copies)
    for user in list(call.users):
        user.replace_all_uses_with(results[user.args[1]])
        graph.erase_node(user)
    _erase(graph, call)


def _pass_through(module: GraphModule, node: Any, ticket: Node) -> Node:
    """Makes the ticket the last operand and the last result of a cond or a while_loop."""
    graph, arguments = module.graph, list(node.args)
    functions, operands = ((1, 2), 3) if _kind(node) == "cond" else ((0, 1), 2)
    for place in functions:
        original = _attribute(module, arguments[place])
        is_condition = place == 0
        if is_condition and any(_sends(original, each) for each in original.graph.nodes):
            raise _Refusal("the condition of a while_loop")
        changed, results = _with_ticket(original, len(arguments[operands]), not is_condition)
        with graph.inserting_before(node):
            arguments[place] = _add_attribute(module, changed)
    skipped = len(arguments[2]) + 1 if operands == 2 else 0
    inputs = [
        _attribute(module, arguments[at]).graph.find_nodes(op="placeholder") for at in functions
    ]
    arguments[operands] = (*arguments[operands], ticket)
    arguments[3] = tuple(
        _without_gradient(node, operand) if _is_only_sent(*uses) else operand
        for operand, *uses in zip(arguments[3], *(each[skipped:] for each in inputs), strict=True)
    )
    node.args = tuple(arguments)
    node.meta["example_value"] = (*node.meta["example_value"], _example())
    with graph.inserting_after(node):
        last = _described(graph.call_function(operator.getitem, (node, results)))
    return _detached(last)


def _is_only_sent(*nodes: Node) -> bool:
    """True if a send is the only reason for these nodes, and there is one."""
    users = [u for node in nodes for u in node.users if u.users or u.target is not getattr]
    return bool(users) and all(
        user.meta.get("is_sent")
        or (user.target is ops.send_with_ticket and user.args[-1] not in nodes)
        or (not getattr(user.meta.get("example_value"), "_version", 0) and _is_only_sent(user))
        for user in users
    )


def _without_gradient(user: Node, operand: Node) -> Node:
    """Control flow gives each operand a gradient, if only of zeros, which can turn into NaN."""
    if not getattr(example := operand.meta.get("example_value"), "requires_grad", False):
        return operand
    with user.graph.inserting_before(user):
        detached = user.graph.call_method("detach", (operand,))
    detached.meta.update(example_value=example.detach(), is_sent=True)
    return detached


def _with_ticket(original: GraphModule, place: int, returns: bool) -> tuple[GraphModule, int]:
    """A copy, since several calls may share the original, and the number of its other results."""
    graph = Graph()
    results: Any = graph.graph_copy(original.graph, {})
    inputs = graph.find_nodes(op="placeholder")
    with graph.inserting_after(inputs[place - 1]) if place else graph.inserting_before(None):
        entry = _described(graph.placeholder("hoststream_ticket"))
    output = graph.output(results)
    with graph.inserting_before(next(node for node in graph.nodes if node.op != "placeholder")):
        given = _described(graph.call_method("detach", (entry,)))
    changed = GraphModule(original, graph)
    if not returns:
        return changed, 0
    last = _rewrite(changed, given)
    with graph.inserting_before(output):  # A subgraph must not return its own input.
        last = _described(graph.call_method("clone", (given,))) if last is given else last
    output.args = ((*output.args[0], last),)
    changed.recompile()
    return changed, len(results)
