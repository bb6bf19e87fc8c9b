"""Keeps PyTorch from reusing the memory of a GPU's tensor before the stream has passed its send."""

import functools
import sys
import weakref
from typing import Any

# The addresses of the outputs that are known for each graph. Asking PyTorch takes a walk over all.
_outputs: weakref.WeakKeyDictionary[Any, set[int]] = weakref.WeakKeyDictionary()


def protect(tensor: Any, device: int, current_stream: int) -> object:
    """Returns what must stay alive for that, if anything."""
    storage = tensor.untyped_storage()
    if "torch._inductor.cudagraph_trees" in sys.modules and _belongs_to_a_graph(storage, device):
        return None
    # A storage of a fixed size has borrowed its memory from another library.
    if not storage.resizable() or (stream := _stream_at(device, current_stream)) is None:
        return storage
    # PyTorch reuses memory in the order of the stream that allocated it, unless it is told of ours.
    # Keeping the tensor instead would hold on to activations for as long as the host runs ahead.
    tensor.record_stream(stream)
    return None


@functools.lru_cache
def _stream_at(device: int, handle: int) -> object:
    """The current stream, or None if it is another library's, which may destroy it at any time."""
    stream = sys.modules["torch"].cuda.current_stream(device)
    return None if handle and stream.stream_id == handle else stream


def _belongs_to_a_graph(storage: Any, device: int) -> bool:
    """True for an output of `reduce-overhead`. Only graphs reuse that, in the order of their
    caller's stream. `record_stream` makes the next recording fail, and a reference adds one."""
    internals = sys.modules["torch"]._C
    if not internals._is_key_in_tls("tree_manager_containers"):
        return False
    container = internals._get_obj_in_tls("tree_manager_containers").get(device)
    manager = container and container.tree_manager
    if not manager or (graph := manager.current_node) is None:
        return False
    if storage.resizable() and not (manager.in_warmup or manager.in_recording):
        return False
    if (address := storage.data_ptr()) not in (known := _outputs.setdefault(graph, set())):
        known.update(each.data_ptr() for each in graph.path_live_weakrefs())
    return address in known
