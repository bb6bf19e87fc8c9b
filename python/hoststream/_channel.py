"""Channel: records from running kernels."""

from typing import Any

from hoststream import _arrow, _core, _pulling


class Channel(_core.Channel):
    """Carries records of one dtype from running kernels to Python, in batches.

    A batch is a NumPy array. With `bytes` for the dtype, the channel carries messages of any
    length, and a batch is a list of them. Any thread may call any method. `streams` are CuPy or
    PyTorch streams, or handles.

    However it ends, it delivers all that has been pushed, unless you cancel it or have pulled.
    """

    __iter__ = _pulling.batches
    __aiter__ = _pulling.batches_in_a_loop

    def __arrow_c_stream__(self, requested_schema: object = None) -> Any:
        """The records as an Arrow stream, which pyarrow, Polars and DuckDB read as they arrive.

        Close the channel first, so that the stream has an end. A failure or a cancel is an error
        of the reader.
        """
        return _arrow.stream_of(self, requested_schema)

    def __arrow_c_schema__(self) -> Any:
        return _arrow.schema_of(self).__arrow_c_schema__()
