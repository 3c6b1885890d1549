"""Gets a run's busy time from the profiler, which may only be used in a throwaway worker."""

from dataclasses import replace

from latencygui.engine.measuring import Measuring
from latencygui.engine.probing import Probing
from latencygui.probes import BREAKDOWN
from latencygui.protocol.wire import Message
from latencygui.records.errors import Failure
from latencygui.records.observations import BusyTime
from latencygui.records.plain import from_plain
from latencygui.records.recording import Run


class BusyProbing(Probing):
    """Adds what it finds to the latest run of `measuring`, and leaves no result of its own."""

    def __init__(self, measuring: Measuring, run: Run, timeout_s: float, was_asked: bool) -> None:
        # The run's own settings name a dtype, which would convert a model that mixes several.
        options = BREAKDOWN.part("spec").LayersSpec(only_busy_time=True)
        super().__init__(BREAKDOWN.kind, measuring.request, measuring.asked, options, timeout_s)
        self.run, self.was_asked, self._code = run, was_asked, measuring.code

    def receive(self, message: Message) -> None:
        if message["type"] != "result":
            super().receive(message)
        elif self._is_of_the_run(found := from_plain(BusyTime, message["data"])):
            self.run.observations = replace(self.run.observations, profiled_busy_ms=found.ms)
            self.end("finished")
        else:
            text = "The model or its input has changed since this run. Reload it, and ask again."
            self.end("failed", Failure("usage", text))

    def _is_of_the_run(self, found: BusyTime) -> bool:
        timed, profiled = self.run.conditions, self.result.conditions
        return (
            profiled is not None
            and profiled.model.parameters == timed.model.parameters
            and profiled.is_set_up_like(timed)
            and all(self._code.get(file, digest) == digest for file, digest in found.code.items())
        )
