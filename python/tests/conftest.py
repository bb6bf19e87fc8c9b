import faulthandler

import pytest


@pytest.fixture(autouse=True)
def _end_a_hang():
    faulthandler.dump_traceback_later(120, exit=True, file=2)
    yield
    faulthandler.cancel_dump_traceback_later()
