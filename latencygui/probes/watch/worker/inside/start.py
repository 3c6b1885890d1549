"""Runs the script with marks, ends it when the worker asks, and says how it ended."""

import _thread
import builtins
import contextlib
import importlib.util
import io
import json
import os
import signal
import sys
import threading
from pathlib import Path
from time import monotonic, sleep
from types import CodeType
from typing import Any, NoReturn

from latencygui.probes.watch.spec import WatchOptions
from latencygui.probes.watch.worker import channel as layout
from latencygui.probes.watch.worker.inside.hooks import Hooks
from latencygui.probes.watch.worker.inside.marker import Marker
from latencygui.probes.watch.worker.inside.rare_events import RareEvents
from latencygui.probes.watch.worker.inside.requests import Requests
from latencygui.probes.watch.worker.inside.rewriter import HOOKS, Rewriter
from latencygui.probes.watch.worker.inside.site_table import SiteTable
from latencygui.probes.watch.worker.notes import Ended, MarkedFile, Remark
from latencygui.probes.watch.worker.pinning import find_site
from latencygui.records.errors import Failure
from latencygui.records.plain import from_plain
from latencygui.worker.script.own_files import UNREADABLE, compile_quietly, parse
from latencygui.worker.script.running import prepare_script, run_script
from latencygui.worker.script.torch_hooks import when_torch_is_imported

TICK_S = 0.05
LONGEST_DRAIN_S = 60.0
THREADS_GRACE_S = 2.0  # for threads that go on after an interrupt has ended the main one


def main(ring_path: str) -> NoReturn:
    channel = layout.Channel(Path(ring_path))
    told = json.loads(channel.options_path.read_bytes())
    if told["is_captured"]:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors=stream.errors, line_buffering=True)
    _MarkedScript(channel, from_plain(WatchOptions, told["options"])).run()


class _MarkedScript:
    def __init__(self, channel: layout.Channel, options: WatchOptions) -> None:
        self._channel, self._options = channel, options
        self._marker, self._table = Marker(channel), SiteTable()
        self._hooks = Hooks(channel, self._marker, self._table)
        self._events = RareEvents(channel, self._marker)
        self._requests = Requests(self._marker)
        self._rewriting = threading.RLock()
        self._exit = os._exit

    def run(self) -> NoReturn:
        script = self._options.script
        try:
            code = prepare_script(script)
        except Failure as failure:
            self._end(Ended(2, failure.text, "usage" if failure.id == "usage" else "unreadable"))
        setattr(builtins, HOOKS, self._hooks)
        when_torch_is_imported(self._attach)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._hooks.leave_forked_child)
        if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:  # as in a shell's background job
            signal.signal(signal.SIGINT, signal.default_int_handler)
        # A script may count or join the threads that `threading` knows of.
        _thread.start_new_thread(self._stand_by, ())
        packages = [*self._options.include, *script.script.split(".")[: script.is_module]]
        try:
            status, error = run_script(script, code, self._rewrite, packages)
        except KeyboardInterrupt:  # It came while Python was shutting down.
            status, error = 1, None
        self._end(Ended(status, error))

    def _attach(self, torch: Any) -> None:
        self._marker.gpu.attach(torch)
        with contextlib.suppress(AttributeError):  # It needs private names, but only findings do.
            self._events.attach(torch)

    def _rewrite(self, path: str) -> CodeType | None:
        if not self._marker.is_on:
            return None
        self._marker.pause()
        try:
            with self._rewriting:
                return self._marked_code(path)
        finally:
            self._marker.go_on()

    def _marked_code(self, path: str) -> CodeType | None:
        first_site = len(self._table.sites)
        rewriter = Rewriter(first_site)
        try:
            content = Path(path).read_bytes()
            tree = parse(content, path)
            plain = compile_quietly(tree, path)  # Moving declarations could hide a mistake.
        except UNREADABLE:
            return None  # Python will say what is wrong.
        try:
            code = compile_quietly(rewriter.rewrite(tree), path)
        except UNREADABLE:
            self._marker.tell(Remark(f"{Path(path).name} is nested too deeply to take marks."))
            return plain
        if first_site + len(rewriter.sites) > layout.MOST_SITES:
            text = f"Marks were dropped: files past {layout.MOST_SITES:,} statements have none."
            self._marker.tell(Remark(text))
            return plain
        self._hooks.add_switches(self._table.add(path, rewriter.sites))
        self._requests.files.add(path)
        self._marker.tell(MarkedFile(path, importlib.util.decode_source(content), rewriter.sites))
        # The worker would learn of it too late for a loop that is quick.
        pinned = self._options.loop and find_site(self._options, path, rewriter.sites)
        if isinstance(pinned, int) and self._channel.controls[layout.PINNED_SITE] < 0:
            self._channel.controls[layout.PINNED_SITE] = first_site + pinned
        return code

    def _stand_by(self) -> None:
        """Reads events while the script makes no marks, until it is asked to stop."""
        gpu, written, device = self._marker.gpu, -1, None
        while not self._channel.controls[layout.STOP]:
            sleep(TICK_S)
            if gpu.backlog and written == self._marker.written and not gpu.captures:
                if device != gpu.devices[0]:  # This thread would make a context on the first GPU.
                    gpu.torch.cuda.set_device(device := gpu.devices[0])
                gpu.read_events()
            written = self._marker.written
        self._interrupt()

    def _interrupt(self) -> None:
        report, main_thread = sys.excepthook, threading.main_thread()
        sys.excepthook = lambda kind, *rest: (
            None if issubclass(kind, KeyboardInterrupt) else report(kind, *rest)
        )
        if sys.platform == "win32":
            _thread.interrupt_main()
        elif main_thread.is_alive():
            signal.pthread_kill(main_thread.ident or 0, signal.SIGINT)  # It also ends a wait.
        while main_thread.is_alive():
            sleep(TICK_S)
        sleep(THREADS_GRACE_S)
        if any(each.is_alive() and not each.daemon for each in threading.enumerate()):
            self._end(Ended(1))

    def _end(self, ended: Ended) -> NoReturn:
        marker, give_up_at = self._marker, monotonic() + LONGEST_DRAIN_S
        if marker.is_on:  # A forked child may come this far too.
            self._events.tell_setup()
            marker.pause()
            with contextlib.suppress(Exception):  # The device may have failed.
                self._requests.finish()
            marker.tell(ended)
            marker.switch_off()
            while marker.gpu.backlog and not marker.gpu.captures and monotonic() < give_up_at:
                marker.gpu.read_events()
                sleep(0.002)
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        self._exit(ended.status)
