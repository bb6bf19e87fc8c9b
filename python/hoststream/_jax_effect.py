"""The effect of a send, and the places in which JAX must be taught about it.

Each of those acts as before on code that does not send.
"""

from typing import Any

import jax
from jax._src import core, effects
from jax._src.interpreters import batching, mlir, pxla
from jax.extend.core.primitives import cond_p, while_p

from hoststream._errors import UsageError


class _Sending(effects.Effect):  # type: ignore[misc, unused-ignore]
    """It keeps a send from being removed or merged, and sends in the order of the program."""

    def __str__(self) -> str:
        return "hoststream"


EFFECT = _Sending()
for _kinds in (
    effects.ordered_effects,
    effects.shardable_ordered_effects,
    effects.lowerable_effects,
    effects.control_flow_allowed_effects,
    effects.custom_derivatives_allowed_effects,
    effects.remat_allowed_effects,
    effects.partial_eval_kept_effects,
):
    _kinds.add_type(_Sending)


def sending_steps(jaxpr: Any) -> list[Any]:
    return [step for step in jaxpr.eqns if EFFECT in step.effects]


def sends_in(jaxpr: Any) -> int:
    return sum(map(sends_of, sending_steps(jaxpr)))


def sends_of(step: Any) -> int:
    """A step that sends, and shows no program that does, counts as one send."""
    return sum(map(sends_in, core.jaxprs_in_params(step.params))) or 1


def _refuse_unless_taken(place: str) -> UsageError:
    return UsageError(
        f"hoststream: under vmap, {place} runs for the whole batch, so its sends would also come "
        "where they should not. Return the value and send it afterwards, or use jax.lax.map."
    )


def _batch_cond(axis: Any, operands: Any, axes: Any, *, branches: Any, **rest: Any) -> Any:
    if axes[0] is not None and any(EFFECT in branch.effects for branch in branches):
        raise _refuse_unless_taken("each branch of a cond whose condition is batched")
    return _batch_cond_as_usual(axis, operands, axes, branches=branches, **rest)


def _check_while(*types: Any, cond_jaxpr: Any, body_jaxpr: Any, **rest: Any) -> Any:
    if cond_jaxpr.out_avals[0].shape and EFFECT in {*cond_jaxpr.effects, *body_jaxpr.effects}:
        raise _refuse_unless_taken("each turn of a while_loop whose condition is batched")
    return _check_while_as_usual(*types, cond_jaxpr=cond_jaxpr, body_jaxpr=body_jaxpr, **rest)


# JAX makes these two checks only for its own callbacks.
_batch_cond_as_usual = batching.fancy_primitive_batchers[cond_p]
batching.fancy_primitive_batchers[cond_p] = _batch_cond
_check_while_as_usual = while_p.abstract_eval
while_p.def_effectful_abstract_eval(_check_while)


def _lower_with_own_token(context: Any, *operands: Any, jaxpr: Any) -> Any:
    inner = context.replace(tokens_in=mlir.TokenSet.create([EFFECT]), tokens_out=None)
    constants = len(jaxpr.constvars)

    def run(*given: Any) -> Any:
        results = core.eval_jaxpr(jaxpr, given[:constants], *given[constants:])
        # XLA would fuse a program's only result into a reduction of it that is sent, and then fail.
        return jax.lax.optimization_barrier(results) if len(results) == 1 else results

    return mlir.lower_fun(run)(inner, *operands)


_own_token_p = core.Primitive("hoststream_own_token")
_own_token_p.multiple_results = True
mlir.register_lowering(_own_token_p, _lower_with_own_token)


def _lower_program(closed: Any, name: str, backend: Any, *rest: Any, **named: Any) -> Any:
    """A program with an effect takes a slow path on each call, of some 300 microseconds, which
    passes a token from one program to the next. A device's queue keeps that order by itself. So a
    program whose only effect is to send makes its own token, and shows no effect. An exported one
    shows it, since it may become a part of another."""
    hides = closed.effects == {EFFECT} and not named["lowering_parameters"].for_export
    # Where XLA drops barriers too early, only the token as a second result can take their place.
    drops_barriers = backend.platform == "cpu" and jax.__version_info__ < (0, 12)
    if hides and not (drops_barriers and len(closed.jaxpr.outvars) == 1):
        whole = closed.jaxpr
        inputs = [*whole.constvars, *whole.invars]
        outputs = [core.Var(output.aval) for output in whole.outvars]
        step = core.new_jaxpr_eqn(inputs, outputs, _own_token_p, {"jaxpr": whole}, core.no_effects)
        hidden = whole.replace(eqns=[step], outvars=outputs, effects=core.no_effects)
        closed = hidden if whole is closed else closed.replace(jaxpr=hidden)
    return _lower_program_as_usual(closed, name, backend, *rest, **named)


if jax.__version_info__ < (0, 13):  # A release that has not been tested gets the slow path.
    _lower_program_as_usual = pxla._cached_lowering_to_hlo
    pxla._cached_lowering_to_hlo = _lower_program
