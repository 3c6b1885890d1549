"""Takes commands and messages in order on one thread, and publishes a status.

It gives the device to one thing at a time: `Measuring` the open model, or `Probing`.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import queue
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Concatenate, ParamSpec

from latencygui.engine.busy_probing import BusyProbing
from latencygui.engine.current_recording import CurrentRecording
from latencygui.engine.hosts.base import Host, HostFactory
from latencygui.engine.hosts.remote import MALFORMED
from latencygui.engine.hosts.workers import Workers
from latencygui.engine.measuring import Measuring
from latencygui.engine.probing import Probing
from latencygui.engine.received_files import ReceivedFiles
from latencygui.engine.script_runs import ScriptRuns
from latencygui.engine.status import Status
from latencygui.probes import PROBES
from latencygui.protocol.wire import Message
from latencygui.records.errors import Failure
from latencygui.records.model import LIVE_SOURCE, ModelRequest
from latencygui.records.settings import Limits, Settings
from latencygui.records.source import names_line
from latencygui.storage.recording_file import load_recording

P = ParamSpec("P")

TICK_S = 0.03
QUIET_TICK_S = 0.5  # between parks, only to notice a hang
NOTABLE_SILENCE_S = 4.0


def command(
    method: Callable[Concatenate[Engine, P], None],
) -> Callable[Concatenate[Engine, P], None]:
    """Makes a method return at once on any thread, and run later on the engine's."""

    def post(engine: Engine, /, *args: P.args, **kwargs: P.kwargs) -> None:
        engine._inbox.put(functools.partial(method, engine, *args, **kwargs))

    post.__doc__ = method.__doc__
    return post


def after_script(
    method: Callable[Concatenate[Engine, P], None],
) -> Callable[Concatenate[Engine, P], None]:
    """Makes a command wait while a watched script ends as at Ctrl-C, since it may save its work."""

    @functools.wraps(method)
    def wait(engine: Engine, /, *args: P.args, **kwargs: P.kwargs) -> None:
        job = functools.partial(method, engine, *args, **kwargs)
        if not (engine._script_runs and engine._probing):
            job()
            return
        engine._after_script = job
        if not engine._probing.is_stopping:
            engine._probing.cancel()

    return wait


class Engine:
    def __init__(
        self,
        make_host: HostFactory,
        settings: Settings,
        limits: Limits,
        save_path: Path | None = None,
        keep_unsaved: bool = False,
        park_every_s: float = 0.25,
        in_process: bool = False,
    ) -> None:
        # Both are called on the engine's thread. Whoever replaces on_parked must call unpark.
        self.on_change: Callable[[], None] = lambda: None
        self.on_parked: Callable[[], None] = self.unpark
        self._inbox: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._current = CurrentRecording(save_path, keep_unsaved, self._collect)
        self._workers = Workers(make_host, in_process, self._post_message)
        self._measuring = Measuring(self._workers, self._current, settings, limits, park_every_s)
        self._probing: Probing | None = None
        self._failed_probe: Probing | None = None
        self._script_runs: ScriptRuns | None = None  # of that probe, if it times passes
        self._after_script: Callable[[], None] | None = None
        self._files: ReceivedFiles | None = None
        self._timeout_s = limits.timeout_s
        self._wants_clear = self._closed = False
        self._holds = 0
        self.status = Status(settings=settings, recording=self._current.recording)

    def serve(self, until_idle: bool = False) -> None:
        try:
            while not self._closed:
                self.step()
                if until_idle and self.status.phase == "idle" and self._inbox.empty():
                    break
        except Exception:
            text = "latencygui itself failed. Start it again, and please report the details."
            self._measuring.report(Failure("worker-died", text, traceback.format_exc()))
            raise
        finally:
            with contextlib.ExitStack() as steps:  # each runs, last first, even if one fails
                steps.callback(self._publish)
                steps.callback(lambda: self._current.autosave.close())
                steps.callback(self._workers.close)
                steps.callback(self._measuring.drop_worker, "interrupted")
                steps.callback(self._end_probe)

    @command
    @after_script
    def open(self, request: ModelRequest, **changes: Any) -> None:
        """Loads a model afresh and measures it. If it cannot be loaded, the last one stays."""
        self._end_probe()
        self._measuring.open(request, changes)

    @command
    @after_script
    def adopt(self, request: ModelRequest, **changes: Any) -> None:
        """Makes this the open model without loading it. What it gives joins the same recording."""
        self._end_probe()
        self._measuring.adopt(request, changes)

    @command
    @after_script
    def use_hosts(self, make_host: HostFactory) -> None:
        """Switches to these worker processes, and loads the open model again in one."""
        measuring = self._measuring
        _refuse_live_object(measuring.request)
        self._end_probe()
        measuring.drop_worker("stopped")
        self._workers.replace(make_host)
        self._current.is_foreign, measuring.chosen = True, None
        measuring.report(None)
        if measuring.request:
            measuring.start()
        else:
            self._workers.warm_up()

    @command
    @after_script
    def view(self, path: Path) -> None:
        recording = load_recording(path)
        self._end_probe()
        self._measuring.forget_model()
        self._wants_clear = False
        self._current.show(recording, path)

    @command
    def start_over(self, settings: Settings) -> None:
        """Closes the open model, if any, with its recording, and goes on with these settings."""
        if self._measuring.request:
            self._end_probe()
            self._measuring.forget_model()
            self._current.close()
        self._measuring.settings, self._measuring.chosen = settings, None

    @command
    def change(self, **changes: Any) -> None:
        self._measuring.change(changes)

    @command
    @after_script
    def probe(self, kind: str, options: Any, request: ModelRequest | None) -> None:
        """Ends the run, since one thing uses the device at a time, and runs a probe."""
        _refuse_live_object(request)
        self._end_probe()
        self._measuring.yield_device()
        self._probing = Probing(kind, request, self._measuring.settings, options, self._timeout_s)
        if PROBES[kind].times_passes:
            self._measuring.forget_model()
            self._wants_clear, self._script_runs = False, ScriptRuns(self._current)

    @command
    def profile_busy_time(self) -> None:
        """Ends the run, and gets its busy time from the profiler if it lacks one."""
        if self.status.can_profile_busy_time:
            self._measuring.yield_device()
            self._begin_busy_probe(was_asked=True)

    @command
    def adjust_probe(self, options: Any) -> None:
        """Hands new options to the running probe, which takes what it can of them."""
        if self._probing:
            self._probing.adjust(options)

    @command
    def start(self) -> None:
        self._measuring.start()

    @command
    def reconnect(self) -> None:
        """Begins again what a lost link has cut short."""
        failed, failure = self._failed_probe, self._measuring.failure
        self._measuring.report(None)
        if failed and failed.failure is failure:
            self.probe(failed.result.kind, failed.options, failed.request)
        elif self._measuring.request:
            self._measuring.start()
        else:
            self._workers.warm_up()

    @command
    def pause(self) -> None:
        self._measuring.pause()

    @command
    def stop(self, may_hurry: bool = True) -> None:
        """Stops, giving the call a while to finish. A second stop does not wait."""
        if self._probing and (may_hurry or not self._probing.is_stopping):
            self._probing.cancel()
        self._measuring.stop()

    @command
    def clear(self) -> None:
        self._wants_clear = True
        self._measuring.restart()

    @command
    def save(self, path: Path) -> None:
        self._current.autosave.save_as(path)

    @command
    def annotate(self, number: int, name: str, note: str) -> None:
        self._current.autosave.annotate(number, name, note)

    @command
    def hold(self) -> None:
        """Keeps the loop still until `release`, because we are about to load the machine."""
        self._holds += 1

    @command
    def release(self) -> None:
        self._holds -= 1

    @command
    def warm_up(self, for_answer: bool = False) -> None:
        """Has a worker import torch now for the next `open`, unless one awaits this answer."""
        if not (for_answer and self._measuring.awaits_answer):
            self._workers.warm_up()

    @command
    def cool_down(self) -> None:
        """Ends the spare worker during a run, which its imports would disturb."""
        if self._measuring.activity:
            self._workers.drop_spare()

    @command
    def dismiss_failure(self) -> None:
        self._measuring.report(None)

    @command
    def unpark(self) -> None:
        if self._workers.current:
            self._workers.current.send({"type": "unpark"})

    @command
    def refresh(self, then: Callable[[Status], None]) -> None:
        """Hands over a status whose reports cover every sample so far."""
        self._current.autosave.analyse()
        self._publish()
        then(self.status)

    @command
    def close(self) -> None:
        self._end_probe()
        self._measuring.drop_worker("stopped")
        self._closed = True

    def step(self) -> None:
        """Handles one command or message, waiting a moment for it, and publishes the status."""
        measuring = self._measuring
        quiet = measuring.activity is None or measuring.activity.parks
        try:
            job = self._inbox.get(timeout=QUIET_TICK_S if quiet else TICK_S)
        except queue.Empty:
            job = None
        with self._reporting():  # apart, so that a refused command does not hold up the rest
            if job:
                job()
        with self._reporting():
            if measuring.activity and measuring.activity.is_due(QUIET_TICK_S if job else 0):
                measuring.gather()
            measuring.watch()
            self._advance()
        self._publish()

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except Failure as failure:
            self._measuring.report(failure)

    def _advance(self) -> None:
        """Takes the next step towards what is wanted."""
        measuring = self._measuring
        for host in (self._workers.current, self._probing and self._probing.host):
            if host:
                host.tidy()
        if measuring.activity:
            measuring.steer(is_held=self._holds > 0)
            return
        if self._wants_clear and not self._script_runs:
            self._wants_clear = False
            self._current.clear()
            if measuring.failure and "most_samples" in measuring.failure.facts:
                measuring.report(None)
        if measuring.may_profile:
            measuring.may_profile = False
            self._profile_unasked()
        if probing := self._probing:
            if probing.host is None and not probing.is_over:
                # These stay so if there is no worker to be had.
                script_runs, self._probing, self._script_runs = self._script_runs, None, None
                measuring.free_gpu()
                probing.begin(self._workers.start_throwaway)
                self._probing, self._script_runs = probing, script_runs
            probing.watch()
            if not probing.is_over:
                if self._script_runs:
                    self._script_runs.refresh(probing.result)
                return
            self._end_probe()
        if job := self._after_script:
            self._after_script = None
            job()
            self._advance()
        else:
            measuring.begin()

    def _profile_unasked(self) -> None:
        request, reports = self._measuring.request, self._current.autosave.reports
        if self._probing or not (request and reports and reports[-1].summary.latency):
            return
        # Loading a line means running its script again, which is for the user to ask.
        can_load = request.source != LIVE_SOURCE and not names_line(request.source)
        if can_load and reports[-1].summary.needs_profiler:
            self._begin_busy_probe(was_asked=False)

    def _begin_busy_probe(self, was_asked: bool) -> None:
        request, runs = self._measuring.request, self._current.recording.runs
        assert request is not None
        self._probing = BusyProbing(request, runs[-1], self._timeout_s, was_asked)

    def _collect(self) -> None:
        if self._measuring.activity:
            self._measuring.activity.collect()

    def _end_probe(self) -> None:
        probing, self._probing = self._probing, None
        script_runs, self._script_runs = self._script_runs, None
        if probing is None:
            return
        probing.end("stopped")
        if isinstance(probing, BusyProbing):
            self._current.autosave.revise(probing.run.number)
            if probing.failure and probing.was_asked:  # Otherwise the run stands without it.
                self._measuring.report(probing.failure)
            return
        if failure := probing.failure:
            self._failed_probe = probing
            request = probing.request if failure.id == "needs-trust" else None
            self._measuring.report(failure, request)
        if script_runs:
            script_runs.end(probing.result)
        elif probing.result.data:
            self._current.add_result(probing.result)
            if probing.files.has_any and probing.result.outcome == "finished":
                self._files, probing.files.result_data = probing.files, probing.result.data

    def _post_message(self, sender: Callable[[], Host], message: Message) -> None:
        self._inbox.put(lambda: self._receive(sender(), message))

    def _receive(self, host: Host, message: Message) -> None:
        try:
            self._hand_over(host, message)
        except MALFORMED as error:
            if not (link := getattr(host, "link", None)):  # Only another machine's host has one.
                raise
            link.reject(error)

    def _hand_over(self, host: Host, message: Message) -> None:
        if self._probing and host is self._probing.host:
            self._probing.receive(message)
            if self._script_runs:
                self._script_runs.receive(message)
        self._workers.note(host, message)
        if host is self._workers.current:
            self._measuring.receive(message)
            if message["type"] == "parked":
                self._publish()
                self.on_parked()

    def _publish(self) -> None:
        measuring, probing, autosave = self._measuring, self._probing, self._current.autosave
        activity, before, environment = measuring.activity, self.status, self._workers.environment
        self.status = Status(
            phase="probing" if probing else measuring.phase,
            stage=probing.stage if probing else measuring.stage,
            probe=probing.result if probing and not isinstance(probing, BusyProbing) else None,
            files=self._files,
            request=measuring.request,
            settings=measuring.settings,
            chosen=measuring.chosen,
            devices=self._workers.devices,
            machine=(environment and environment.machine) or "",
            has_no_worker=self._workers.cannot_start,
            recording=autosave.recording,
            reports=autosave.reports,
            is_opened=autosave.was_opened,
            path=autosave.path,
            failure=measuring.failure,
            failed_request=measuring.failed_request,
            storage_failure=autosave.failure,
            silent_s=activity.silent_s() // 1 if activity else 0.0,
            link_silent_s=_link_silent_s(probing.host if probing else self._workers.current),
            is_inspecting=bool(activity and activity.is_inspecting),
            parks=bool(activity and activity.parks and not activity.standing_still),
        )
        # Fresh figures alone are no news: a viewer pulls those at its own pace.
        if self.status != dataclasses.replace(before, reports=autosave.reports):
            self.on_change()


def _link_silent_s(host: Host | None) -> float:
    delay_s = host.progress().delay_s // 1 if host else 0.0
    return delay_s if delay_s >= NOTABLE_SILENCE_S else 0.0


def _refuse_live_object(request: ModelRequest | None) -> None:
    if request and request.source == LIVE_SOURCE:
        raise Failure(
            "usage",
            "This runs in a process of its own, which cannot take a live object. "
            "Put the model in a file, and open it as FILE.py:NAME.",
        )
