"""Gives a device's token clock, and times a request outside the live loop."""

from typing import Any

from latencygui.worker.devices.base import Device
from latencygui.worker.timing.call_timer import CallTimer
from latencygui.worker.timing.caller import Caller, Variant
from latencygui.worker.tokens.clock import CLOSE_REQUESTS, TimedRequest, TokenClock


def token_clock(device: Device) -> TokenClock:
    # An emulated queue runs the whole call on its own thread, where the host's clock is true.
    if device.info.emulated or not device.info.queues_work:
        return TokenClock()
    if device.new_event() is None:
        return TokenClock(after_prefill=device.synchronize)
    stream = device.stream()
    return TokenClock(device.new_event, lambda event: event.record(stream))


def time_request(caller: Caller, variant: Variant, is_close: bool = False) -> TimedRequest | None:
    """Makes one synchronized call, and returns its tokens' times if it made any.

    A close look also describes the request, which slows each token by tens of microseconds.
    """
    clock, model = token_clock(caller.device), caller.model

    def call(*args: Any, **kwargs: Any) -> Any:
        clock.begin(0, 0 if is_close else CLOSE_REQUESTS)
        return model(*args, **kwargs)

    other = caller.with_settings(call)
    other.use_inputs([variant])
    clock.install()
    try:
        CallTimer(other).time_calls()
        clock.end()
    finally:
        clock.remove()
    return next(clock.take(), None)


def shortened(variant: Variant, most_tokens: int) -> Variant:
    """Returns the same request for fewer tokens, where they are among its arguments."""
    args, kwargs = variant
    limits = kwargs.keys() & {"min_new_tokens", "max_new_tokens"}
    return args, kwargs | {key: min(kwargs[key], most_tokens) for key in limits}
