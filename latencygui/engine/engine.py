"""The engine: one thread that takes commands, drives a host and gathers what it measures.

There is one load or run at a time. A change of settings ends the run and only then starts the
next, so no sample can land under the wrong settings.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import queue
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, Concatenate, ParamSpec

from latencygui.analysis.summary import is_precise
from latencygui.engine.activity import Activity
from latencygui.engine.host import Host, HostFactory
from latencygui.engine.keeper import Keeper
from latencygui.engine.probing import Probing
from latencygui.engine.status import Phase, Status
from latencygui.engine.workers import Workers
from latencygui.records import ring as slots
from latencygui.records.errors import Failure
from latencygui.records.model import LIVE_SOURCE, ModelInfo, ModelRequest
from latencygui.records.plain import from_plain, to_plain
from latencygui.records.recording import (
    Conditions,
    Recording,
)
from latencygui.records.settings import Limits, Settings
from latencygui.records.wire import Message
from latencygui.storage.recording_file import load_recording

P = ParamSpec("P")

TICK_S = 0.03
QUIET_TICK_S = 0.5  # between parks, only to notice a hang
START_UP_S = 600.0  # importing torch is not the model's time


def command(
    method: Callable[Concatenate[Engine, P], None],
) -> Callable[Concatenate[Engine, P], None]:
    """May be called from any thread; returns at once, and runs on the engine's."""

    def post(engine: Engine, /, *args: P.args, **kwargs: P.kwargs) -> None:
        engine._inbox.put(functools.partial(method, engine, *args, **kwargs))

    post.__doc__ = method.__doc__
    return post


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
        self._probing: Probing | None = None
        self._settings = settings
        self._limits = limits
        self._keep_unsaved = keep_unsaved
        self._park_every_s = park_every_s
        self._inbox: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._keeper = Keeper(Recording(), save_path, keep_unsaved)
        self._workers = Workers(make_host, in_process, self._post_message)
        self._request: ModelRequest | None = None
        self._fallback: tuple[ModelRequest | None, Settings] | None = None
        self._model: ModelInfo | None = None
        self._chosen: Conditions | None = None
        self._loads = 0
        self._activity: Activity | None = None
        self._wants_run = self._wants_clear = self._paused = self._closed = False
        self._is_foreign = False  # the recording was measured in another environment
        self._holds = 0
        self._stage = ""
        self._failure: Failure | None = None
        self._failed_request: ModelRequest | None = None
        self.status = Status(settings=settings, recording=self._keeper.recording)

    def serve(self, until_idle: bool = False) -> None:
        try:
            while not self._closed:
                self._step()
                if until_idle and self.status.phase == "idle" and self._inbox.empty():
                    break
        except Exception:
            text = "latencygui itself failed. Start it again, and please report the details."
            self._failure = Failure("worker-died", text, traceback.format_exc())
            raise
        finally:
            with contextlib.ExitStack() as steps:  # each runs, last first, even if one fails
                steps.callback(self._publish)
                steps.callback(lambda: self._keeper.close())
                steps.callback(self._workers.drop_spare)
                steps.callback(self._drop_host, "interrupted")
                steps.callback(self._end_probe)

    @command
    def open(self, request: ModelRequest, **changes: Any) -> None:
        """Load a model afresh and measure it. If it cannot be loaded, the last one stays."""
        self._end_probe()
        self._drop_host("stopped")
        self._fallback = self._fallback or (self._request, self._settings)
        self._request = request
        self._settings = dataclasses.replace(self._settings, **changes)
        self._want_run()

    @command
    def use_hosts(self, make_host: HostFactory) -> None:
        """From now on use these worker processes, and load the open model again in one."""
        if self._request and self._request.source == LIVE_SOURCE:
            raise Failure(
                "usage",
                "Another interpreter cannot take a live object. "
                "Put the model in a file, and open it as FILE.py:NAME.",
            )
        self._end_probe()
        self._drop_host("stopped")
        self._workers.drop_spare()
        self._workers = Workers(make_host, False, self._post_message)
        self._chosen, self._is_foreign = None, True
        if self._request:
            self._want_run()
        else:
            self._failure = self._failed_request = None
            self._workers.warm_up()

    @command
    def view(self, path: Path) -> None:
        recording = load_recording(path)
        self._end_probe()
        self._drop_host("stopped")
        self._request = self._fallback = self._failure = None
        self._replace_recording(recording, path)
        self._keeper.was_opened = True
        self._keeper.analyse()

    @command
    def change(self, **changes: Any) -> None:
        settings = dataclasses.replace(self._settings, **changes).check()
        if settings != self._settings:
            self._settings = settings
            self._restart()
            if self._failure and self._failure.is_bad_input and self._model:
                self._want_run()  # the change is probably the cure

    @command
    def probe(self, kind: str, options: dict[str, Any], request: ModelRequest | None) -> None:
        """End the run, since one thing uses the device at a time, and run a probe."""
        if request and request.source == LIVE_SOURCE:
            raise Failure(
                "usage",
                "This runs in a process of its own, which cannot take a live object. "
                "Put the model in a file, and open it as FILE.py:NAME.",
            )
        self._end_probe()
        self._restart()
        self._wants_run, self._failure = False, None
        self._probing = Probing(kind, request, self._settings, options)

    @command
    def start(self) -> None:
        if self._paused and self._activity and not self._activity.ending:
            self._paused = False
        elif self._request and (not self._activity or self._activity.ending):
            self._want_run()

    @command
    def pause(self) -> None:
        self._paused = self._activity is not None
        if self._activity and self._activity.ending:  # between two runs: do not begin the next
            self._wants_run = False

    @command
    def stop(self) -> None:
        """Let the call finish, for a while; a second stop does not wait."""
        self._wants_run = self._paused = False
        activity = self._activity
        if self._probing:
            self._probing.cancel()
        if not activity or not self._workers.current:
            return
        activity.ending = True
        if not self._workers.current.can_be_killed:
            return
        if activity.is_load:
            self._drop_host("stopped")
            self._fall_back()
        elif activity.kill_at:
            self._give_up_on_call()
        else:
            activity.start_countdown(self._known_cost_ms())

    @command
    def clear(self) -> None:
        self._wants_clear = True
        self._restart()

    @command
    def save(self, path: Path) -> None:
        self._keeper.save_as(path)

    @command
    def annotate(self, number: int, name: str, note: str) -> None:
        self._keeper.annotate(number, name, note)

    @command
    def hold(self) -> None:
        """Stand still until `release`, because we are about to load the machine."""
        self._holds += 1

    @command
    def release(self) -> None:
        self._holds -= 1

    @command
    def warm_up(self) -> None:
        """Have a worker import torch now, for the next `open`."""
        self._workers.warm_up()

    @command
    def cool_down(self) -> None:
        """No `open` is coming, so a worker that is still importing must not disturb a run."""
        if self._activity:
            self._workers.drop_spare()

    @command
    def dismiss_failure(self) -> None:
        self._failure = self._failed_request = None

    @command
    def unpark(self) -> None:
        if self._workers.current:
            self._workers.current.send({"type": "unpark"})

    @command
    def refresh(self, then: Callable[[Status], None]) -> None:
        """Hand over a status whose reports cover every sample so far."""
        self._keeper.analyse()
        self._publish()
        then(self.status)

    @command
    def close(self) -> None:
        self._drop_host("stopped")
        self._closed = True

    def _step(self) -> None:
        quiet = self._activity is None or self._activity.parks
        try:
            try:
                job = self._inbox.get(timeout=QUIET_TICK_S if quiet else TICK_S)
            except queue.Empty:
                job = None
            if job:
                job()
            if self._activity and (not self._activity.parks or job is None):
                self._gather()
            self._watch()
            self._advance()
        except Failure as failure:
            self._failure, self._failed_request = failure, None
        self._publish()

    def _advance(self) -> None:
        """Take the next step towards what is wanted."""
        if activity := self._activity:
            still = self._paused or self._holds > 0
            request = slots.STOP if activity.ending else slots.PAUSE if still else slots.GO
            activity.ring.counters[slots.REQUEST] = request
            return
        if self._wants_clear:
            self._wants_clear = False
            self._replace_recording(
                Recording(self._workers.environment, self._keeper.recording.model)
            )
        if probing := self._probing:
            if probing.host is None and not probing.is_over:
                self._probing = None  # stays so if there is no worker to be had
                probing.begin(self._workers.start_throwaway())
                self._probing = probing
            probing.watch(self._limits.timeout_s)
            if not probing.is_over:
                return
            self._end_probe()
        if not self._wants_run or self._request is None:
            return
        self._wants_run = False  # stays so if there is no host to be had
        host = self._workers.take()
        host.ring.reset()
        self._activity = Activity(host.ring, is_load=self._model is None)
        if self._model is None:
            self._stage = "Loading" if self._workers.is_ready else "Importing torch"
            self._wants_run = True
            host.send({"type": "load", "request": to_plain(self._request)})
            return
        self._stage = ""
        host.send(
            {
                "type": "start",
                "settings": to_plain(self._settings),
                "limits": to_plain(self._limits),
                "park_every_s": self._park_every_s,
                "known_cost_ms": self._known_cost_ms(),
            }
        )

    def _end_probe(self) -> None:
        probing, self._probing = self._probing, None
        if probing is None:
            return
        probing.end("stopped")
        if failure := probing.failure:
            self._failure = failure
            self._failed_request = probing.request if failure.id == "needs-trust" else None
        result, recording = probing.result, self._keeper.recording
        if result.data:
            if self._is_foreign or (self._request is None and self._keeper.was_opened):
                self._replace_recording(recording := Recording())
            recording.environment = recording.environment or result.environment
            if result.conditions:
                recording.model = recording.model or result.conditions.model
            recording.results.append(result)
            self._keeper.refresh(now=True)

    def _want_run(self) -> None:
        self._wants_run, self._paused = True, False
        self._failure = self._failed_request = None

    def _restart(self) -> None:
        activity = self._activity
        if activity and not activity.is_load and not activity.ending:
            activity.ending, activity.outcome = True, "finished"
            self._wants_run, self._paused = not self._paused, False

    def _known_cost_ms(self) -> float | None:
        """The last run's cost, if the next run does the same work on the same device."""
        for report in reversed(self._keeper.reports[-2:]):
            before, latency = report.summary.conditions, report.summary.latency
            same = all(
                getattr(self._settings, key) in (None, getattr(before.settings, key))
                for key in ("device", "inputs", "dtype", "vary_shapes", "speedups")
            )
            if latency and same and before.load == self._loads:
                return latency.median
        return None

    def _gather(self) -> None:
        activity = self._activity
        if activity and activity.run and not activity.standing_still:
            activity.collect()
            activity.watch_machine()
            self._keeper.refresh()
            if self._limits.until_precise and is_precise(self._keeper.reports[-1].summary):
                activity.ending, activity.outcome = True, "finished"

    def _watch(self) -> None:
        activity = self._activity
        if activity is None:
            return
        limit_s = self._limits.timeout_s if self._workers.is_ready else START_UP_S
        if activity.silent_s() > limit_s + activity.backlog_s:
            what = "Loading the model" if activity.is_load else "A call of the model"
            text = f"{what} took over {limit_s:g} s. If it is only slow, raise --timeout."
            self._fail(Failure("timeout", text))
        elif activity.is_overdue():
            self._give_up_on_call()

    def _give_up_on_call(self) -> None:
        text = "A call did not return after Stop, so its worker was ended. The model may be hung."
        self._fail(Failure("timeout", text))

    def _post_message(self, sender: Callable[[], Host], message: Message) -> None:
        self._inbox.put(lambda: self._receive(sender(), message))

    def _receive(self, host: Host, message: Message) -> None:
        kind, activity = message["type"], self._activity
        if self._probing and host is self._probing.host:
            self._probing.receive(message)
        self._workers.note(host, message)
        if host is not self._workers.current:
            return
        if kind in ("failed", "died"):
            self._fail(Failure(**message["failure"]))
        elif activity:
            if kind != "stage":
                activity.heard()
            self._follow(activity, kind, message)

    def _follow(self, activity: Activity, kind: str, message: Message) -> None:
        if kind == "stage":
            self._stage = message["text"]
        elif kind == "loaded":
            self._adopt_model(from_plain(ModelInfo, message["model"]))
        elif kind == "started":
            runs = self._keeper.recording.runs
            runs.append(activity.begin_run(len(runs) + 1, self._loads, message))
            self._chosen = runs[-1].conditions
            self._keeper.analyse()
        elif kind == "parked":
            self._gather()
            self._publish()
            self.on_parked()
        elif kind == "paused":
            activity.collect()
            self._keeper.refresh(now=True)
            activity.standing_still = True
        elif kind == "ended":
            self._end_activity(activity.outcome or message["outcome"], message["wall_ms"])
        else:
            activity.note(message)

    def _adopt_model(self, model: ModelInfo) -> None:
        earlier = self._fallback[0] if self._fallback else self._request
        same_source = earlier and self._request and earlier.source == self._request.source
        shown = self._keeper.recording
        fits = same_source and not self._is_foreign
        if self._keeper.was_opened or (not fits and (shown.runs or shown.results)):
            self._replace_recording(Recording())
        self._is_foreign = False
        self._keeper.recording.model = self._model = model
        self._keeper.recording.environment = self._workers.environment
        self._loads += 1
        self._activity = self._fallback = self._chosen = None

    def _end_activity(self, outcome: str, wall_ms: float | None = None) -> None:
        activity, self._activity, self._paused = self._activity, None, False
        if activity and activity.run:
            activity.collect(unsettled_too=True)
            activity.run.wall_ms = wall_ms
            activity.run.outcome = outcome
            self._keeper.refresh(now=True)

    def _fail(self, failure: Failure) -> None:
        was_load = self._activity is not None and self._activity.is_load
        assert self._workers.current is not None
        # After anything but bad input the device may be poisoned, and only a new process is sure.
        tainted = self._workers.current.can_be_killed and (was_load or not failure.is_bad_input)
        if tainted or failure.id in ("timeout", "worker-died"):
            self._drop_host("failed")
        else:
            self._end_activity("failed")
            if self._wants_run and not was_load:
                return  # the settings that failed have been changed meanwhile
        self._wants_run = False
        self._failure, self._failed_request = failure, self._request if was_load else None
        if was_load:
            self._fall_back()

    def _fall_back(self) -> None:
        if self._fallback:
            self._request = self._fallback[0]
            if self._request:
                self._settings = self._fallback[1]
        self._fallback = None

    def _drop_host(self, outcome: str) -> None:
        self._model, self._wants_run = None, False
        self._workers.drop_current(patient=outcome != "failed")
        self._end_activity(outcome)

    def _replace_recording(self, recording: Recording, path: Path | None = None) -> None:
        self._keeper.close()
        self._keeper, self._is_foreign = Keeper(recording, path, self._keep_unsaved), False

    def _phase(self) -> Phase:
        activity = self._activity
        if self._probing:
            return "probing"
        if activity is None:
            return "idle"
        if activity.is_load:
            return "loading"
        if activity.ending:
            return "starting" if self._wants_run else "stopping"
        if self._paused:
            return "paused"
        return "measuring" if activity.run else "starting"

    def _publish(self) -> None:
        activity, keeper, before = self._activity, self._keeper, self.status
        self.status = Status(
            phase=self._phase(),
            stage=self._probing.stage if self._probing else self._stage,
            probe=self._probing.result if self._probing else None,
            request=self._request,
            settings=self._settings,
            chosen=self._chosen,
            devices=self._workers.devices,
            has_no_worker=self._workers.cannot_start,
            recording=keeper.recording,
            reports=keeper.reports,
            is_opened=keeper.was_opened,
            path=keeper.path,
            failure=self._failure,
            failed_request=self._failed_request,
            storage_failure=keeper.failure,
            silent_s=activity.silent_s() // 1 if activity else 0.0,
            is_inspecting=bool(activity and activity.is_inspecting),
            parks=bool(activity and activity.parks and not activity.standing_still),
        )
        # Fresh figures alone are no news: a viewer pulls those at its own pace.
        if self.status != dataclasses.replace(before, reports=keeper.reports):
            self.on_change()
