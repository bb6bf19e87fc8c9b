"""Generated structs, as compilers see them."""

import shutil
import subprocess

import ml_dtypes
import numpy as np
import pytest
from support import HIT

import hoststream

POINT = np.dtype([("x", "f4"), ("flag", "?")], align=True)
GAPS = np.dtype({"names": ["a", "b"], "formats": ["u1", "i4"], "offsets": [2, 12], "itemsize": 24})
# A dtype, a C++ initializer, and the same value for NumPy.
CASES = [
    (HIT, "{7, 0.5f}", (7, 0.5)),
    ("u2", "{9}", 9),
    (("i4", 3), "{{1, 2, 3}}", [1, 2, 3]),
    ([("a", "u1"), ("b", "f8"), ("c", "i2")], "{1, 2.5, -3}", (1, 2.5, -3)),
    (GAPS, "{5, 6}", (5, 6)),
    ([("class", "i4"), ("new", "i4")], "{.class_ = 1, .new_ = 2}", (1, 2)),
    (
        np.dtype([("n", "i1"), ("at", POINT, 2), ("m", "i8", (1, 2))], align=True),
        "{1, {{2, true}, {3, false}}, {{4, 5}}}",
        (1, [(2, True), (3, False)], [[4, 5]]),
    ),
    ([("n", "u1"), ("at", POINT)], "{1, {2, true}}", (1, (2, True))),
    (
        np.dtype([("s", "S3"), ("z", "c8"), ("u", "U2"), ("t", "m8[ns]")], align=True),
        '{"ab", {1, 2}, U"c", 4}',
        (b"ab", 1 + 2j, "c", 4),
    ),
]


def test_a_compiler_lays_each_struct_out_as_numpy_does(tmp_path):
    source, writes = "#include <cstdio>\n", ""
    for index, (dtype, initializer, _) in enumerate(CASES):
        source += hoststream.cuda_struct(f"R{index}", dtype)
        source += f"const R{index} r{index}{initializer};\n"
        writes += f"std::fwrite(&r{index}, sizeof r{index}, 1, stdout);"
    (tmp_path / "main.cpp").write_text(f"{source}int main() {{ {writes} }}")
    flags = [*hoststream.cuda_options(), "-Wall", "-Werror"]
    subprocess.run(["g++", *flags, "main.cpp", "-o", "main"], cwd=tmp_path, check=True)
    written, offset = subprocess.check_output([tmp_path / "main"]), 0
    for dtype, _, value in CASES:
        dtype = np.dtype(dtype)
        found = np.frombuffer(written, dtype, 1, offset)
        assert np.array_equal(found, np.array([value], dtype.base)), dtype
        offset += dtype.itemsize
    assert offset == len(written)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="it needs the CUDA Toolkit")
def test_nvrtc_takes_each_struct_with_the_installed_headers():
    from nvrtc import compile_to_ptx

    source = "#include <hoststream/writer.cuh>\n"
    small = [
        [("h", "f2")],
        ml_dtypes.bfloat16,
        [("a", ml_dtypes.float8_e4m3fn, 2), ("b", ml_dtypes.float8_e5m2)],
    ]
    assert "using R = __nv_bfloat16;" in hoststream.cuda_struct("R", ml_dtypes.bfloat16)
    for index, dtype in enumerate([case[0] for case in CASES] + [*small, bytes]):
        source += hoststream.cuda_struct(f"R{index}", dtype)
        source += f'extern "C" __global__ void k{index}(unsigned long long handle) '
        source += f"{{ hoststream::Writer<R{index}>(handle).push({{}}); }}\n"
    assert compile_to_ptx(source, hoststream.cuda_options()).count(".entry") == len(CASES) + 4


@pytest.mark.parametrize(
    ("name", "dtype", "words"),
    [
        ("struct", HIT, "identifier"),
        ("A b", HIT, "identifier"),
        ("R", [("a b", "u4")], "identifier"),
        ("R", [("int", "u4"), ("int_", "u4")], "taken"),
        ("R", [("a", "u4"), ("b", "u4", 0)], "no bytes"),
        ("R", [("a", np.longdouble)], "no type"),
        ("R", {"names": ["a", "b"], "formats": ["u4", "u4"], "offsets": [0, 2]}, "overlaps"),
    ],
)
def test_what_cpp_cannot_say_is_refused(name, dtype, words):
    with pytest.raises((TypeError, ValueError), match=words):
        hoststream.cuda_struct(name, dtype)
