import faulthandler

import pytest


@pytest.fixture(autouse=True)
def _end_a_hang(request):
    compiles = request.path.name.startswith("torch_")
    faulthandler.dump_traceback_later(900 if compiles else 120, exit=True, file=2)
    yield
    faulthandler.cancel_dump_traceback_later()
