"""What Triton's compiler makes of hoststream.triton. It needs Triton, but no GPU."""

import ast
import importlib.util
import re

import ml_dtypes
import numpy as np
import pytest

import hoststream

triton = pytest.importorskip("triton")

import triton.language as tl  # noqa: E402
from triton.backends.compiler import GPUTarget  # noqa: E402

from hoststream.triton import layout, paused, push, push_relaxed, stop_requested  # noqa: E402

PAIR = layout([("index", "u4"), ("value", ml_dtypes.bfloat16), ("flag", "?")])


@triton.jit
def every_call(handle, values):
    index = tl.arange(0, 64)
    push(handle, PAIR, (index, tl.load(values + index), True), index % 3 == 0)
    push_relaxed(handle, PAIR, (1, 2.5, stop_requested(handle) & paused(handle)))


@triton.jit
def one_field(handle, values, LAYOUT: tl.constexpr):
    push(handle, LAYOUT, (tl.load(values),))


def compiled(kernel, handle="i64", values="*bf16", architecture=90, num_ctas=1, **constants):
    signature = {"handle": handle, "values": values, **dict.fromkeys(constants, "constexpr")}
    source = triton.compiler.ASTSource(kernel, signature, constants)
    return triton.compile(source, GPUTarget("cuda", architecture, 32), {"num_ctas": num_ctas})


def test_an_autotuners_trial_runs_get_no_handle_and_the_real_run_does():
    def run(*arguments, **keywords):
        given.append((*arguments, keywords["values"]))

    def do_bench(call, quantiles):
        call()
        return [1.0] * 3

    given, configs = [], [triton.Config({}, num_warps=warps) for warps in (1, 2)]
    tuned = triton.autotune(configs, key=[], do_bench=do_bench)(triton.jit(every_call.fn))
    tuned.fn.run = run
    with hoststream.Channel("i8", backend="cpu") as out:
        tuned.run(out.writer(), values=2**40)
        assert given == [(0, 2**40), (0, 2**40), (out.writer(), 2**40)]


def causes(error):
    return f"{error} {causes(error.__cause__)}" if error else ""


@pytest.mark.parametrize("architecture", [80, 90])
@pytest.mark.parametrize("handle", ["i64", "u64", "i32", "*i64"])
def test_a_handle_is_an_integer_or_a_tensor(handle, architecture):
    assert compiled(every_call, handle, architecture=architecture).asm["cubin"]


def test_a_handles_tensor_of_another_type_is_refused():
    with pytest.raises(triton.CompilationError) as caught:
        compiled(every_call, "*i32")
    assert "must be of int64" in causes(caught.value)


@pytest.mark.parametrize(
    ("values", "own", "integer"),
    [("*bf16", ml_dtypes.bfloat16, "u2"), ("*fp8e4nv", ml_dtypes.float8_e4m3fn, "u1")],
)
def test_a_small_float_goes_into_its_own_field_and_not_into_an_integer(values, own, integer):
    code = compiled(one_field, values=values, LAYOUT=layout(own)).asm["ttir"]
    assert "fptoui" not in code and "bitcast" in code
    with pytest.raises(triton.CompilationError) as caught:
        compiled(one_field, values=values, LAYOUT=layout(np.dtype(integer)))
    assert "ml_dtypes" in causes(caught.value)


def test_a_program_of_several_blocks_fails_to_compile_or_counts_fewer_programs_than_blocks():
    """The guard in triton_protocol.cu compares those two counts."""
    try:
        code = compiled(one_field, values="*fp32", num_ctas=2, LAYOUT=layout("f4")).asm["ptx"]
    except RuntimeError as error:  # As with Triton 3.6.
        assert "PassManager" in str(error)
    else:
        assert re.search(r"%nclusterid\.x|(%r\d+), %nctaid\.x;\s+shr\.u32\s+%r\d+, \1, 1;", code)


def test_inductors_copy_of_a_kernel_compiles_by_itself(tmp_path):
    wrapper = pytest.importorskip("torch._inductor.codegen.wrapper")
    copied = wrapper.user_defined_triton_kernel_transitive_closure_source_code(every_call)
    source = ast.literal_eval(f"'''{copied}'''")  # Inductor quotes it like this.
    path = tmp_path / "copied.py"
    path.write_text(f"import triton\nimport triton.language as tl\n@triton.jit\n{source}")
    spec = importlib.util.spec_from_file_location("copied", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    assert compiled(module.every_call, "*i64").asm["cubin"]
