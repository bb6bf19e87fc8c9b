"""Feed: records to running kernels."""

from hoststream import _core


class Feed(_core.Feed):
    """Carries records of one dtype from Python to running kernels.

    A feed made from a channel keeps it alive, and shares its backend, device, stop, cancel,
    failures and end; the last four options are for one that stands alone. Leaving a `with` block
    closes the feed, and finishes one that stands alone.
    """
