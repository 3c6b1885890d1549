"""Carries out the engine's commands on the loop's thread, in a worker or in this process."""

import contextlib
import dataclasses
import os
import queue
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import torch

from latencygui.protocol import ring as slots
from latencygui.protocol.ring import Ring
from latencygui.protocol.threads import StartThread
from latencygui.protocol.watchdog import Pulse
from latencygui.protocol.wire import Message
from latencygui.records.errors import Failure
from latencygui.records.imported import Versions, users_files, versions_of
from latencygui.records.model import LIVE_SOURCE, ModelRequest
from latencygui.records.plain import from_plain, to_plain
from latencygui.records.recording import Conditions
from latencygui.records.settings import Limits, Settings
from latencygui.records.source import parse_source
from latencygui.text.wording import describe_inputs
from latencygui.worker.devices import list_devices
from latencygui.worker.devices.base import Device
from latencygui.worker.devices.gpu_use import held_share
from latencygui.worker.devices.modes import in_current_modes
from latencygui.worker.failures import explain
from latencygui.worker.loop.examiner import Known
from latencygui.worker.loop.run_observer import RunObserver
from latencygui.worker.loop.timed_loop import Link, TimedLoop
from latencygui.worker.runtimes import torch as models
from latencygui.worker.timing.caller import Caller
from latencygui.worker.timing.subject import Subject, describe_environment, set_threads

LONGEST_PARK_S = 1.0  # a stalled window must not stall the loop
_QUESTIONS = ("needs-trust", "needs-architecture", "usage")


class Session:
    def __init__(
        self,
        ring: Ring,
        send: Callable[[Message], None],
        in_process: bool = False,
        live_model: models.LoadedModel | None = None,
    ) -> None:
        self._ring = ring
        self._send = send
        self._in_process = in_process
        self._live_model = live_model
        self._commands: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._unparked: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._subject: Subject | None = None
        self._called_on: set[torch.device] = set()
        self._known: defaultdict[object, Known] = defaultdict(Known)
        # The flag under which this thread's cuDNN plans were made; a user's thread may have some.
        self._plans_benchmarked = torch.backends.cudnn.benchmark if live_model else None
        self._postponed: Message | None = None
        self._own_modules = set(sys.modules)
        self._imported: Versions = {}

    def deliver(self, command: Message) -> None:
        """Queues a command, from any thread."""
        (self._unparked if command["type"] == "unpark" else self._commands).put(command)

    def serve(self, start_thread: StartThread) -> None:
        """Serves until told to quit: on this thread, until cudnn.benchmark is first flipped."""
        benchmark = torch.backends.cudnn.benchmark
        threads = torch.get_num_threads()
        serve_on_new_thread = in_current_modes(self._serve_here)
        try:
            devices = [to_plain(info) for info in list_devices()]
            self._send(
                {
                    "type": "ready",
                    "environment": to_plain(describe_environment()),
                    "devices": devices,
                }
            )
            self._serve_here()
            while self._postponed:
                self._plans_benchmarked = None
                wait = start_thread(serve_on_new_thread)
                wait()
        finally:
            torch.backends.cudnn.benchmark = benchmark
            set_threads(threads)
            if self._subject:
                self._subject.close()
            if self._live_model:
                self._live_model.release()
                self._subject = self._live_model = None  # we may outlive it, until a collection

    def _serve_here(self) -> None:
        postponed, self._postponed = self._postponed, None
        if postponed:
            self._start(postponed, new_thread=True)
        while not self._postponed and (command := self._commands.get())["type"] != "quit":
            if command["type"] == "start":
                self._start(command)
            elif command["type"] == "load":
                self._load(from_plain(ModelRequest, command["request"]))
            elif command["type"] == "preload":
                with contextlib.suppress(Exception):  # a load that needs it will report the fault
                    models.preload()

    def _load(self, request: ModelRequest) -> None:
        pulse, folder = Pulse(self._ring.counters), Path.cwd()
        try:
            if self._live_model and request.source == LIVE_SOURCE:
                subject = Subject(self._live_model, pulse)
            else:
                subject = Subject.load(request, self._announce, pulse)
        except (Exception, SystemExit) as error:
            failure = explain(error, None)
            is_question = failure.id in _QUESTIONS and parse_source(request.source).is_checkpoint
            if not is_question or Path.cwd() != folder:  # The user's code may have moved us.
                self._fail(failure)
                return
            # This lets the engine give us the answer, and so save another import of torch.
            self._imported = versions_of(users_files(self._own_modules)) | self._imported
            self._send(
                {"type": "failed", "failure": failure.to_plain(), "imported": self._imported}
            )
        else:
            if self._subject:
                self._subject.close()
            self._subject = subject
            if script := subject.model.script:
                self._plans_benchmarked = script.cudnn_benchmark
                if script.has_run and subject.model.home_device:
                    self._called_on.add(subject.model.home_device)
            code = versions_of(users_files(self._own_modules))
            self._send({"type": "loaded", "model": to_plain(subject.model.info), "code": code})

    def _announce(self, stage: str) -> None:
        self._send({"type": "stage", "text": stage})

    def _start(self, command: Message, new_thread: bool = False) -> None:
        assert self._subject is not None
        conditions = None
        try:
            settings = self._subject.with_defaults(from_plain(Settings, command["settings"]))
            device = self._subject.use_device(settings)
            if "cudnn_benchmark" not in device.info.inert:
                # cuDNN caches its plans per thread, and the flag is not part of their key.
                if self._plans_benchmarked not in (None, settings.cudnn_benchmark):
                    self._postponed = command
                    return
                self._plans_benchmarked = settings.cudnn_benchmark
            caller = self._prepare(settings, device, new_thread)
            conditions = caller.conditions
            self._send(
                {
                    "type": "started",
                    "conditions": to_plain(conditions),
                    "parks": self._may_park(conditions),
                    "pid": os.getpid(),
                    "origin_ns": time.perf_counter_ns(),
                }
            )
            known = self._known[conditions.work, settings.idle_ms > 0, settings.fresh_lengths]
            loop = TimedLoop(
                caller,
                Link(self._ring, self._send, self._park),
                RunObserver(caller, self._send, known),
                from_plain(Limits, command["limits"]),
                command["park_every_s"] if self._may_park(conditions) else None,
                command["known_cost_ms"],
            )
            try:
                with torch.set_grad_enabled(bool(settings.grad)):
                    outcome, wall_ms = loop.run()
            finally:
                if self._ring.counters[slots.WRITTEN]:  # a rejected input is no first call
                    self._called_on.add(device.torch_device)
        except (Exception, SystemExit) as error:
            if conditions is None:
                self._fail(explain(error, None))
            else:
                calls = self._ring.counters[slots.WRITTEN]
                inputs = describe_inputs(conditions.workload.inputs)
                self._fail(explain(error, calls, inputs, bool(conditions.workload.new_tokens)))
        else:
            ended = {"outcome": outcome, "wall_ms": wall_ms, "gpu_share": held_share()}
            self._send({"type": "ended", **ended})

    def _prepare(self, settings: Settings, device: Device, new_thread: bool) -> Caller:
        assert self._subject is not None
        cold = device.torch_device not in self._called_on
        if cold:
            self._announce(f"Moving the model to {device.info.id}")
        caller = self._subject.prepare(dataclasses.replace(settings, device=device.info.id))
        caller.conditions = dataclasses.replace(
            caller.conditions, cold=cold, new_thread=new_thread, in_process=self._in_process
        )
        caller.on_new_conditions = lambda conditions: self._send(
            {"type": "learned", "workload": to_plain(conditions.workload)}
        )
        return caller

    def _may_park(self, conditions: Conditions) -> bool:
        """Tells whether to park: painting would take the loop's GIL, or its cores with no queue."""
        is_on_cpu = conditions.device.kind.startswith("cpu")
        return self._in_process or (is_on_cpu and conditions.stopwatch_is_true)

    def _park(self) -> None:
        while not self._unparked.empty():  # late answers to parks that timed out
            self._unparked.get()
        self._send({"type": "parked"})
        with contextlib.suppress(queue.Empty):
            self._unparked.get(timeout=LONGEST_PARK_S)

    def _fail(self, failure: Failure) -> None:
        self._send({"type": "failed", "failure": failure.to_plain()})
