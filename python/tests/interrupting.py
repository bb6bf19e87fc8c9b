"""Raises KeyboardInterrupt before each instruction of a call in turn."""

import contextlib
import gc
import itertools
import sys
import weakref
from pathlib import Path

import hoststream

TRACED = (str(Path(hoststream.__file__).parent), contextlib.__file__, weakref.__file__)


class Interrupt:
    """Comes before one instruction. It keeps its traceback, as a prompt or a handler does."""

    def __init__(self, position):
        self.left = position
        self.frame = None
        self.raised = None

    def run(self, function, *arguments):
        """Counts the instructions of `function` and of the package. Another exception passes."""

        def trace(frame, event, _):
            if event == "call":
                code = frame.f_code
                if code is not own and not code.co_filename.startswith(TRACED):
                    return None
                frame.f_trace = trace  # Python 3.13 wants this before the next line.
                frame.f_trace_opcodes = True
            elif event == "opcode":
                self.left -= 1
                if self.left < 0:
                    self.frame = frame
                    raise KeyboardInterrupt  # This also ends the tracing.
            return trace

        own = getattr(function, "__code__", None)
        earlier, hook = sys.gettrace(), sys.unraisablehook
        sys.unraisablehook = lambda ignored: setattr(self, "raised", ignored.exc_value)
        sys._getframe().f_trace_opcodes = True  # Python 3.12 wants this before settrace.
        gc.disable()  # What other tests have left must not be collected under the trace.
        try:
            sys.settrace(trace)
            function(*arguments)
        except KeyboardInterrupt as error:
            self.raised = error
        finally:
            sys.settrace(earlier)
            sys.unraisablehook = hook
            gc.enable()

    def forget(self):
        """Drops the traceback, and with it the locals of the call."""
        self.frame = self.raised = None


def interrupts(first=0):
    """An Interrupt for each position, until one has come too late for its call."""
    for position in itertools.count(first):
        interrupt = Interrupt(position)
        yield interrupt
        if interrupt.left >= 0:
            assert position > 2, "the call was not traced"
            return
        interrupt.forget()
