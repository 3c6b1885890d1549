"""Takes commands and messages in order on one thread, and publishes a status.

It gives the device to one thing at a time: `Measuring` the open model, or the `CurrentProbe`.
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

from latencygui.engine.current_probe import CurrentProbe
from latencygui.engine.current_recording import CurrentRecording
from latencygui.engine.hosts.base import Host, HostFactory
from latencygui.engine.hosts.remote import MALFORMED
from latencygui.engine.hosts.workers import Workers
from latencygui.engine.measuring import Measuring
from latencygui.engine.status import Status
from latencygui.protocol.wire import Message
from latencygui.records.errors import Failure
from latencygui.records.model import LIVE_SOURCE, ModelRequest
from latencygui.records.settings import Limits, Settings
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
        probing = engine._probe.probing
        if not (probing and engine._probe.times_passes):
            job()
            return
        engine._after_script = job
        if not probing.is_stopping:
            probing.cancel()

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
        self._probe = CurrentProbe(self._workers, self._current, self._measuring, limits.timeout_s)
        self._after_script: Callable[[], None] | None = None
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
                steps.callback(self._probe.end)

    @command
    @after_script
    def open(self, request: ModelRequest, **changes: Any) -> None:
        """Loads a model afresh and measures it. If it cannot be loaded, the last one stays."""
        self._probe.end()
        self._measuring.open(request, changes)

    @command
    @after_script
    def adopt(self, request: ModelRequest, **changes: Any) -> None:
        """Makes this the open model without loading it. What it gives joins the same recording."""
        self._probe.end()
        self._measuring.adopt(request, changes)

    @command
    @after_script
    def use_hosts(self, make_host: HostFactory) -> None:
        """Switches to these worker processes, and loads the open model again in one."""
        measuring = self._measuring
        _refuse_live_object(measuring.request)
        self._probe.end()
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
        self._probe.end()
        self._measuring.forget_model()
        self._wants_clear = False
        self._current.show(recording, path)

    @command
    def start_over(self, settings: Settings) -> None:
        """Closes the open model, if any, with its recording, and goes on with these settings."""
        if self._measuring.request:
            self._probe.end()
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
        self._probe.start(kind, options, request)
        if self._probe.times_passes:
            self._wants_clear = False

    @command
    def profile_busy_time(self) -> None:
        """Ends the run, and gets its busy time from the profiler if it lacks one."""
        if self.status.can_profile_busy_time:
            self._measuring.yield_device()
            self._probe.start_for_busy_time(was_asked=True)

    @command
    def adjust_probe(self, options: Any) -> None:
        """Hands new options to the running probe, which takes what it can of them."""
        if probing := self._probe.probing:
            probing.adjust(options)

    @command
    def start(self) -> None:
        self._measuring.start()

    @command
    def reconnect(self) -> None:
        """Begins again what a lost link has cut short."""
        failed, failure = self._probe.failed, self._measuring.failure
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
        if (probing := self._probe.probing) and (may_hurry or not probing.is_stopping):
            probing.cancel()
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
        self._probe.end()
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
        measuring, probe = self._measuring, self._probe
        for host in (self._workers.current, probe.probing and probe.probing.host):
            if host:
                host.tidy()
        if measuring.activity:
            measuring.steer(is_held=self._holds > 0)
            return
        if self._wants_clear and not probe.times_passes:
            self._clear_recording()
        if measuring.may_profile:
            measuring.may_profile = False
            probe.profile_if_needed()
        probe.advance()
        if probe.probing:
            return
        if job := self._after_script:
            self._after_script = None
            job()
            self._advance()
        else:
            measuring.begin()

    def _clear_recording(self) -> None:
        self._wants_clear = False
        if self._probe.is_for_busy_time:  # Its run goes too.
            self._probe.end()
        self._current.clear()
        if (failure := self._measuring.failure) and "most_samples" in failure.facts:
            self._measuring.report(None)

    def _collect(self) -> None:
        if self._measuring.activity:
            self._measuring.activity.collect()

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
        self._probe.receive(host, message)
        self._workers.note(host, message)
        if host is self._workers.current:
            self._measuring.receive(message)
            if message["type"] == "parked":
                self._publish()
                self.on_parked()

    def _publish(self) -> None:
        measuring, probing, autosave = self._measuring, self._probe.probing, self._current.autosave
        activity, before, environment = measuring.activity, self.status, self._workers.environment
        self.status = Status(
            phase="probing" if probing else measuring.phase,
            stage=probing.stage if probing else measuring.stage,
            probe=self._probe.result,
            was_probe_stopped=self._probe.was_stopped,
            files=self._probe.files,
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
