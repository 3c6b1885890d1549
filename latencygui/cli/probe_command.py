"""Defines what a probe's `command` module tells the command line, as its `COMMAND`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from latencygui.engine.received_files import ReceivedFiles
from latencygui.records.recording import Result
from latencygui.storage.file_kinds import FileKind

T = TypeVar("T")


@dataclass(frozen=True)
class ProbeCommand(Generic[T]):
    add_arguments: Callable[[ArgumentParser], None]
    options: Callable[[Namespace], Any]  # gives its spec's dataclass, or raises Failure
    settings: tuple[str, ...] = ("cudnn_benchmark", "threads", "grad")  # those that get a flag
    # Its own arguments name these files to be read, so no output may replace them.
    sources: Callable[[Namespace], Sequence[str]] = lambda arguments: ()
    outputs: Mapping[str, FileKind] = field(default_factory=dict)  # by their own flags
    # This may write those outputs, or raise the Failure that the result stands for.
    finish: Callable[[Namespace, Result[T]], None] = lambda arguments, result: None
    # This may write the files that its worker sent and say so, or raise Failure.
    keep_files: Callable[[Namespace, Result[T], ReceivedFiles | None], str] = lambda *_: ""
    # This is asked only if nothing failed.
    exit_status: Callable[[Namespace, Result[T]], int] = lambda arguments, result: 0
    takes_several_models: bool = False  # so options may stand between them
