"""Monitor: the summaries of a model's outputs and gradients, one report for each step."""

import functools
import itertools
import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import torch

from hoststream import _trees
from hoststream._callbacks import require_callable
from hoststream._errors import UsageError
from hoststream._reports import Report, Reporter
from hoststream._tap import Tap
from hoststream._torch_hooks import Sender, add_hooks
from hoststream._torch_modules import choose
from hoststream._torch_operator import Route
from hoststream._torch_sending import send_flat

if TYPE_CHECKING:
    from typing_extensions import Self

_GRADIENTS_IN_A_SEND = 500  # That leaves as much room for the user's values.


class Monitor:
    """Summarizes the outputs of the named submodules, and at `step` every parameter's gradient.

    The names are those that `hook` takes. `on_step(report)` is called on a library thread for step
    0 and each `every` steps after it, and must not wait for the GPU. Use the monitor in a `with`
    block, or call `close`. `capacity_bytes` is that of its tap, and limits the values of a step.
    """

    def __init__(
        self,
        model: torch.nn.Module,
        *names: str,
        on_step: Callable[[Report], object],
        every: int = 1,
        capacity_bytes: int = 16 << 20,
    ) -> None:
        if not isinstance(model, torch.nn.Module):
            raise TypeError(
                f"hoststream: model is of type {type(model).__name__}; allowed: a Module"
            )
        require_callable("on_step", on_step)
        if type(every) is not int or every < 1:
            raise ValueError(f"hoststream: every is {every!r}; allowed: an integer from 1")
        chosen = choose(model, names) if names else {}
        self._model = model
        self._raised: BaseException | None = None
        self._outlet = _Outlet(model, Reporter(on_step, every), every, capacity_bytes)
        self._route, self._hooks = Route(self._outlet), ExitStack()
        if _device_of(model).type == "cuda":  # A tap cannot be made during a capture.
            self._outlet.tap()
        add_hooks(self._hooks, chosen, functools.partial(_Summarizer, model, self._outlet))

    @torch.compiler.disable  # type: ignore[misc, unused-ignore]
    def step(self, **values: Any) -> None:
        """Ends a step. Call it before the gradients are cleared. It waits for nothing.

        `values` are trees of tensors and numbers, which the report has as they are. If `on_step`
        has raised an exception since the last call, this raises it.
        """
        outlet = self._outlet
        if outlet.is_closed:
            raise UsageError("hoststream: step came after the monitor was closed")
        outlet.is_captured |= outlet.is_capturing()
        if outlet.is_wanted():
            self._send_step(values)
        else:
            self._send(("step", {}, {}))
        outlet.steps += 1
        self._raise_failure()

    def drain(self) -> None:
        """Waits for the reports of the steps on the current stream, and raises as `step` does."""
        if self._outlet.opened is not None:
            self._outlet.opened.drain()
        self._raise_failure()

    def close(self) -> None:
        """Removes the hooks, waits for the last reports, and raises as `step` does."""
        self.__exit__(None, None, None)

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *error: Any) -> None:
        # The steps that were under way when a guard stopped the run will fail it too.
        self._outlet.is_quiet = error[1] is not None and error[1] is self._raised
        self._outlet.is_closed = True
        try:
            self._hooks.__exit__(*error)
            if error[1] is None and self._outlet.opened is not None and not self._outlet.steps:
                text = "hoststream: the monitor's step was never called, so it has reported nothing"
                warnings.warn(text, RuntimeWarning, stacklevel=2)
        finally:
            self._outlet.ending.__exit__(*error)
        # A NaN often makes the loss function raise, so that its step is never reported.
        crashed = error[1] is not None and not self._outlet.is_quiet
        if crashed and (rest := self._outlet.reporter.report({})).first_non_finite:
            text = (
                f"hoststream: step {rest.step} did not end, and its first output with a NaN or an "
                f"infinity was that of {rest.first_non_finite!r}"
            )
            warnings.warn(text, RuntimeWarning, stacklevel=2)

    def _send_step(self, values: dict[str, Any]) -> None:
        named = self._model.named_parameters()
        found = ((name, _real(grad)) for name, each in named if (grad := each.grad) is not None)
        if not (some := dict(itertools.islice(found, _GRADIENTS_IN_A_SEND))):
            self._warn_if_cleared()
        while len(some) == _GRADIENTS_IN_A_SEND:
            self._send(("gradients", some, {}))
            some = dict(itertools.islice(found, _GRADIENTS_IN_A_SEND))
        self._send(("step", some, values))

    def _warn_if_cleared(self) -> None:
        trains = self._model.training and torch.is_grad_enabled()
        if trains and any(each.requires_grad for each in self._model.parameters()):
            text = (
                "hoststream: the model is training, but has no gradient to report. Call the "
                "monitor's step after backward, and before zero_grad."
            )
            warnings.warn(text, RuntimeWarning, stacklevel=5)

    def _send(self, item: tuple[str, dict[str, torch.Tensor], dict[str, Any]]) -> None:
        flat = _trees.Flat(torch.Tensor)
        for part, treatment in zip(item, (_trees.ARRAY, _trees.SUMMARY, _trees.ARRAY), strict=True):
            flat.add(part, treatment)
        flat.steps.append(("item", len(item)))
        send_flat(self._outlet, self._route, flat, "")

    def _raise_failure(self) -> None:
        if (failure := self._outlet.reporter.take_failure()) is not None:
            self._raised = failure
            raise failure


class _Outlet:
    """Stands in for the tap, and leaves out what no report needs.

    It makes the tap when that is first needed, since a trainer may yet move the model to its GPU.
    """

    def __init__(self, model: torch.nn.Module, reporter: Reporter, every: int, size: int) -> None:
        self.reporter, self.steps, self.ending = reporter, 0, ExitStack()
        self.opened: Tap | None = None
        self.is_closed = self.is_quiet = self.is_captured = False
        self._model, self._every, self._size, self._lock = model, every, size, threading.Lock()

    def tap(self) -> Tap:
        with self._lock:
            if self.opened is None:
                device = _device_of(self._model)
                options = {"device": device.index} if device.type == "cuda" else {"backend": "cpu"}
                tap = self.ending.enter_context(Tap(capacity_bytes=self._size, **options))
                tap.subscribe(self.reporter, on_end=self._raise_last_failure)
                self.opened = tap
            return self.opened

    def is_capturing(self) -> bool:
        return (
            self.opened is not None
            and self.opened._on_gpu
            and torch.cuda.is_current_stream_capturing()
        )

    def is_wanted(self) -> bool:
        """A graph may serve any step. Once `step` is in one, only the reporter can count them."""
        return self.steps % self._every == 0 or self.is_captured or self.is_capturing()

    def _send_leaves(self, leaves: Sequence[Any], structure: _trees.Structure, name: str) -> None:
        # A module that runs within the backward pass is being repeated by a checkpoint.
        is_output = structure[0] == ("constant", "outputs")
        if is_output and (not self.is_wanted() or torch._C._current_graph_task_id() != -1):
            return
        (self.opened or self.tap())._send_leaves(leaves, structure, name)

    def _raise_last_failure(self, _stats: object) -> None:
        if (failure := self.reporter.take_failure()) is not None and not self.is_quiet:
            raise failure


class _Summarizer(Sender):
    def __init__(self, model: torch.nn.Module, outlet: _Outlet, path: str) -> None:
        super().__init__(outlet, path)
        self.model = getattr(model, "_orig_mod", model)  # Dynamo cannot trace its own wrapper.

    def send(self, tensors: dict[str, torch.Tensor]) -> None:
        mode = "train" if self.model.training else "eval"
        grad = "grad" if torch.is_grad_enabled() else "no_grad"
        real = {name: _real(tensor) for name, tensor in tensors.items()}
        flat = _trees.Flat(torch.Tensor)
        flat.add(("outputs", mode, grad, real), _trees.SUMMARY)
        send_flat(self.tap, self.route, flat, "")


def _real(tensor: torch.Tensor) -> torch.Tensor:
    """A form that can be summarized."""
    if tensor.layout is not torch.strided:
        tensor = tensor.detach().to_dense()
    return torch.view_as_real(tensor.detach().resolve_conj()) if tensor.is_complex() else tensor


def _device_of(model: torch.nn.Module) -> torch.device:
    devices = (each.device for each in itertools.chain(model.parameters(), model.buffers()))
    return next((device for device in devices if device.type == "cuda"), torch.device("cpu"))
