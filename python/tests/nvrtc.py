"""Compiles as CuPy does, with the NVRTC of the Toolkit whose nvcc is on PATH. It needs no GPU."""

import ctypes
import shutil
from pathlib import Path


def compile_to_ptx(source, options):
    toolkit = Path(shutil.which("nvcc")).resolve().parents[1]
    nvrtc = ctypes.CDLL(str(next(toolkit.glob("lib*/libnvrtc.so"))))
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    assert not nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), None, 0, None, None)

    def fetch(what):
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        text = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{what}")(program, text)
        return text.value.decode()

    headers = (f"-I{toolkit}/include", f"-I{toolkit}/include/cccl")
    flags = [flag.encode() for flag in (*options, *headers, "-default-device", "-arch=compute_90")]
    try:
        array = (ctypes.c_char_p * len(flags))(*flags)
        assert not nvrtc.nvrtcCompileProgram(program, len(flags), array), fetch("ProgramLog")
        return fetch("PTX")
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
