"""Gets a run's busy time from the profiler, which may only be used in a throwaway worker."""

from latencygui.engine.probing import Probing
from latencygui.probes import BREAKDOWN
from latencygui.protocol.wire import Message
from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.records.observations import Observations
from latencygui.records.plain import from_plain
from latencygui.records.recording import Run


class BusyProbing(Probing):
    """Adds what it finds to the run, and leaves no result of its own."""

    def __init__(self, request: ModelRequest, run: Run, timeout_s: float, was_asked: bool) -> None:
        options = BREAKDOWN.part("spec").LayersSpec(only_busy_time=True)
        super().__init__(BREAKDOWN.kind, request, run.conditions.settings, options, timeout_s)
        self.run, self.was_asked = run, was_asked

    def receive(self, message: Message) -> None:
        if message["type"] != "result":
            super().receive(message)
        elif self._has_loaded_the_same():
            found = from_plain(Observations, message["data"])
            self.run.observations = self.run.observations.merged(found)
            self.end("finished")
        else:
            text = "The model or its input has changed since this run. Reload it, and ask again."
            self.end("failed", Failure("usage", text))

    def _has_loaded_the_same(self) -> bool:
        timed, profiled = self.run.conditions, self.result.conditions
        return (
            profiled is not None
            and profiled.model.parameters == timed.model.parameters
            and profiled.workload.inputs == timed.workload.inputs
        )
