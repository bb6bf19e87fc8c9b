"""Makes one report for each step from the items that a Monitor sends."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

from hoststream._results import Summary

_EMPTY = Summary(0, 0, 0, *[math.nan] * 4)


@dataclasses.dataclass(frozen=True)
class Report:
    """What a Monitor has seen of one step. Outputs and gradients are in the order of computing, and
    `first_non_finite` names the first of them that has a NaN or an infinity."""

    step: int
    values: dict[str, Any]
    outputs: dict[str, Summary]
    gradients: dict[str, Summary]
    first_non_finite: str | None


@dataclasses.dataclass
class _Runs:
    """The outputs that one module has given under one name, in one mode."""

    module: str
    summary: Summary
    first_non_finite: int | None = None  # The number of that item.


class Reporter:
    """A tap's subscriber. Each item starts with its kind:

    - "outputs" goes on with the model's mode, "grad" or "no_grad", and the summaries.
    - "gradients" goes on with some summaries, in the order of the model's parameters.
    - "step" goes on with the rest of those, and the user's values. It ends the step.
    """

    def __init__(self, on_step: Callable[[Report], object], every: int) -> None:
        self._on_step, self._every = on_step, every
        self._step = self._items = 0
        self._runs: dict[tuple[str, str, str], _Runs] = {}
        self._gradients: dict[str, Summary] = {}
        self._failures: dict[None, BaseException] = {}  # Its methods need no lock.

    def __call__(self, module: str, item: tuple[Any, ...]) -> None:
        self._items += 1
        if item[0] == "outputs":
            return self._add_outputs(module, *item[1:])
        self._gradients |= item[1]
        if item[0] != "step":
            return
        try:
            if self._step % self._every == 0:
                self._on_step(self.report(item[2]))
        except BaseException as failure:  # Raising it here would cancel the tap.
            self._failures.setdefault(None, failure)
        self._step, self._runs, self._gradients = self._step + 1, {}, {}

    def take_failure(self) -> BaseException | None:
        """The first exception of `on_step` since the last call."""
        return self._failures.pop(None, None)

    def _add_outputs(self, module: str, mode: str, grad: str, found: dict[str, Summary]) -> None:
        for suffix, summary in found.items():
            # An empty `first_non_finite` would pass for none.
            if runs := self._runs.get(key := (module + suffix or "<model>", mode, grad)):
                runs.summary = _merged(runs.summary, summary)
            else:
                runs = self._runs[key] = _Runs(module, summary)
            if runs.first_non_finite is None and _is_non_finite(summary):
                runs.first_non_finite = self._items

    def report(self, values: dict[str, Any]) -> Report:
        """Of what has come since the last step."""
        # An evaluation between two steps is no part of either.
        mode = "train" if any(key[1] == "train" for key in self._runs) else "eval"
        chosen = {
            name: runs
            for (name, its_mode, grad), runs in self._runs.items()
            if its_mode == mode and (grad == "grad" or (name, mode, "grad") not in self._runs)
        }
        modules = tuple(runs.module for runs in chosen.values())
        order = _backward_order(tuple(self._gradients), modules)
        gradients = {name: self._gradients[name] for name in order}
        early = {
            name: runs.first_non_finite for name, runs in chosen.items() if runs.first_non_finite
        }
        late = [name for name, summary in gradients.items() if _is_non_finite(summary)]
        outputs = {name: runs.summary for name, runs in chosen.items()}
        # A run that is left out may be the cause, as when it has made the targets.
        for (name, *_), runs in self._runs.items() if early or late else ():
            if runs.first_non_finite and runs is not chosen.get(name):
                early[name] = min(early.get(name, self._items), runs.first_non_finite)
                outputs[name] = _merged(outputs.get(name, _EMPTY), runs.summary)
        first = next(itertools.chain(sorted(early, key=early.__getitem__), late), None)
        return Report(self._step, values, outputs, gradients, first)


def _is_non_finite(summary: Summary) -> bool:
    return summary.nans + summary.infinities != 0


def _merged(one: Summary, other: Summary) -> Summary:
    counts = one.count + other.count, one.nans + other.nans, one.infinities + other.infinities
    finite, other_finite = (each.count - each.nans - each.infinities for each in (one, other))
    if not finite or not other_finite:
        only = one if finite else other
        return Summary(*counts, only.min, only.max, only.mean, only.rms)
    share, rest = finite / (finite + other_finite), other_finite / (finite + other_finite)
    mean = one.mean * share + other.mean * rest
    rms = math.hypot(one.rms * math.sqrt(share), other.rms * math.sqrt(rest))
    return Summary(*counts, min(one.min, other.min), max(one.max, other.max), mean, rms)


@functools.lru_cache(16)  # Most steps are like the last.
def _backward_order(parameters: tuple[str, ...], modules_as_run: tuple[str, ...]) -> list[str]:
    """The reverse of the order in which the watched modules have run, and apart from that the
    reverse of the model's own. A compiled backward pass shows nothing more exact."""
    turns: dict[str, int] = {}
    for module in modules_as_run:
        while module and module not in turns:
            turns[module], module = len(turns), module.rpartition(".")[0]
    return _forward_order(list(parameters), turns, 0)[::-1]


def _forward_order(names: list[str], turns: dict[str, int], start: int) -> list[str]:
    """The names agree up to `start`. Only modules with one parent change places."""
    groups: dict[str, list[str]] = {}
    for name in names:
        end = name.find(".", start)
        groups.setdefault(name if end < 0 else name[:end], []).append(name)
    watched = iter(sorted(groups.keys() & turns.keys(), key=turns.__getitem__))
    ordered = []
    for owner, own in groups.items():
        if owner in turns:
            owner = next(watched)
            own = _forward_order(groups[owner], turns, len(owner) + 1)
        ordered += own
    return ordered
