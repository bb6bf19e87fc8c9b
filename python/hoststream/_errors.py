"""The package's own exceptions. A bad argument is a ValueError or a TypeError instead."""


class Error(RuntimeError):
    """A failure of the GPU, the driver or the system. `cuda_error` is its cudaError_t, or 0."""

    __module__ = "hoststream"

    def __init__(self, message: str, cuda_error: int = 0) -> None:
        super().__init__(message)
        self.cuda_error = cuda_error


class UsageError(Error):
    """A call or a kernel broke a rule, as a writer of the wrong record size does."""

    __module__ = "hoststream"
