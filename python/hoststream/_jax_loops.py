"""To differentiate a `while_loop`, JAX runs it for its values, and keeps a whole copy for later.

That copy would send again, so it loses its sends. Code that does not send is treated as before.
"""

from types import SimpleNamespace
from typing import Any

import jax
from jax._src import core
from jax._src.interpreters import partial_eval
from jax.extend.core import ClosedJaxpr
from jax.extend.core.primitives import while_p

from hoststream._errors import UsageError
from hoststream._jax_effect import EFFECT, sends_in, sends_of
from hoststream._jax_primitive import send_p


def _refusal() -> UsageError:
    return UsageError(
        "hoststream: to differentiate this while_loop, JAX would repeat a send that is within a "
        "custom rule or solver. Move the send out of that, into the loop's body."
    )


def _silent(part: Any) -> Any:
    """`part` is a step of a program, its parameters, or one of those."""
    if isinstance(part, dict):
        return {name: _silent(value) for name, value in part.items()}
    if type(part) is tuple:
        return tuple(map(_silent, part))
    if EFFECT not in getattr(part, "effects", ()):
        return part
    effects = part.effects - {EFFECT}
    if isinstance(part, core.JaxprEqn):
        return part.replace(params=_silent(part.params), effects=effects)
    if isinstance(part, core.Jaxpr):
        steps = [_silent(step) for step in part.eqns if step.primitive is not send_p]
        return part.replace(eqns=steps, effects=effects)
    if isinstance(part, ClosedJaxpr):
        return part.replace(jaxpr=_silent(part.jaxpr))
    raise _refusal()


def _keeping(copy: Any) -> Any:
    """Stands for the trace, of which JAX's rule asks only that it keep the copy."""
    return SimpleNamespace(default_process_primitive=lambda *_: copy())


def _split(trace: Any, *operands: Any, **loop: Any) -> Any:
    body = loop["body_jaxpr"]
    if EFFECT in body.effects:
        idle = _keeping(lambda: [None] * len(body.out_avals))
        first_run = jax.make_jaxpr(lambda: _split_as_usual(idle, *operands, **loop))()
        if sends_in(first_run) == sends_in(body):
            keep, silent = trace.default_process_primitive, _silent(loop)
            trace = _keeping(lambda: keep(while_p, operands, silent))
    return _split_as_usual(trace, *operands, **loop)


def _split_for_remat(*arguments: Any) -> Any:
    try:
        first_run, copy, *rest = _split_for_remat_as_usual(*arguments)
    except AssertionError as error:  # JAX would have to keep a result of each turn.
        if EFFECT in arguments[-1].effects:
            raise _refusal() from error
        raise
    if first_run and EFFECT in first_run.effects and sends_of(first_run) == sends_of(copy):
        copy = _silent(copy)
    return first_run, copy, *rest


_split_as_usual = partial_eval.custom_partial_eval_rules[while_p]
_split_for_remat_as_usual = partial_eval.partial_eval_jaxpr_custom_rules[while_p]


def send_once_in_loops() -> None:
    partial_eval.custom_partial_eval_rules[while_p] = _split
    partial_eval.partial_eval_jaxpr_custom_rules[while_p] = _split_for_remat
