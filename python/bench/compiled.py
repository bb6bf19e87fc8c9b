"""Loads a benchmark's C++ side, which uses the package's C API. It needs g++."""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import hoststream


def load(name: str) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_name(name), f"{folder}/side.so"
        flags = ["-O3", "-march=native", "-shared", "-fPIC", *hoststream.cuda_options()]
        library = Path(hoststream.library_path())
        link = [str(library), f"-Wl,-rpath,{library.parent}"]
        subprocess.run(["g++", *flags, source, *link, "-o", built], check=True)
        return ctypes.CDLL(built)
