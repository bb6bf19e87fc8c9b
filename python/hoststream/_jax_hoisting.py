"""Under `grad`, JAX before 0.12 moves out of a scan all that is the same in each turn. That would
merge sends, and drop those in a branch whose result is not used."""

from typing import Any

import jax
from jax._src.interpreters import partial_eval
from jax._src.lax.control_flow import loops
from jax.extend.core.primitives import scan_p

from hoststream._errors import UsageError
from hoststream._jax_effect import EFFECT, sending_steps, sends_in, sends_of


def keep_sends_in_scans() -> None:
    """Code that does not send is treated as before."""
    hoist_as_usual, rules = (
        vars(loops).get("_scan_known_hoisting"),
        partial_eval.partial_eval_jaxpr_custom_rules,
    )
    if hoist_as_usual is None:
        return
    split_as_usual = rules[scan_p]

    def hoist(body: Any, constants: Any, results: int, *rest: Any) -> Any:
        if EFFECT in body.effects:
            left: list[Any] = []
            trial = jax.make_jaxpr(
                lambda *given: left.extend(hoist_as_usual(body, given, results, *rest))
            )
            if EFFECT in trial(*constants).effects or sends_in(left[0]) != sends_in(body):
                return body, constants, [False] * results, []
        return hoist_as_usual(body, constants, results, *rest)

    def split_for_remat(*arguments: Any) -> Any:
        """This hoists by itself, and cannot be kept from it."""
        scan, (forward, *rest) = arguments[-1], split_as_usual(*arguments)
        if EFFECT in scan.effects:
            steps = sending_steps(forward.params["call_jaxpr"])
            if [step.primitive for step in steps] != [scan_p] or sends_of(*steps) != sends_of(scan):
                raise UsageError(
                    "hoststream: within a remat, this release of JAX would move a send out of its "
                    "scan, or drop it. Send only what changes in each turn, and outside any "
                    "branch, or use JAX 0.12 or later."
                )
        return forward, *rest

    vars(loops)["_scan_known_hoisting"], rules[scan_p] = hoist, split_for_remat
