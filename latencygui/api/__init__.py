"""Offers `measure`, `compare` and `explore`, which join a worker to the engine in one process."""

from latencygui.api.comparing import compare
from latencygui.api.measuring import explore, measure, thread_hosts
from latencygui.api.recording import Recording
from latencygui.records.errors import Failure

__all__ = ["Failure", "Recording", "compare", "explore", "measure", "thread_hosts"]
