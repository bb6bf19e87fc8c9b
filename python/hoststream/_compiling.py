"""What a compiler needs to know about this installation."""

from pathlib import Path

from hoststream import _core

_FOLDER = Path(_core.__file__).resolve().parent


def include_dir() -> str:
    """The folder with <hoststream.h>, and kernel headers such as <hoststream/writer.cuh>.

    It has no headers of the C++ host classes, since the package's library exports only the C API.
    """
    return str(_FOLDER / "include")


def library_path() -> str:
    """The shared library with the C API, for C code that runs beside this package."""
    return str(_FOLDER / "libhoststream_c.so")


def cuda_options() -> tuple[str, ...]:
    """The options with which NVRTC or nvcc takes the headers, as for `cupy.RawKernel`."""
    # CuPy's cache on disk does not look into headers, so an upgrade must change the options.
    release = f"{_core.VERSION}_{_core.LAYOUT_VERSION}".replace(".", "_")
    return ("-std=c++20", f"-I{include_dir()}", f"-DHOSTSTREAM_RELEASE_{release}")
