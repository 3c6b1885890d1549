"""Lets a probe run in the test's own process."""

from latencygui.protocol.ring import SIZE_BYTES, Ring
from latencygui.worker.probing.context import ProbeContext


def local_context(request, settings):
    """Returns a context that gets no commands, and whose messages go nowhere."""
    return ProbeContext(request, settings, {}, Ring(bytearray(SIZE_BYTES)), len, iter(()))
