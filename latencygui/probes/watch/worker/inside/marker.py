"""Writes marks and notes, and every few milliseconds does our own work between two marks."""

import contextlib
import itertools
import os
import sys
import threading
from collections.abc import Callable
from threading import get_ident
from time import perf_counter_ns, sleep

from latencygui.probes.watch.worker import channel as layout
from latencygui.probes.watch.worker.channel import (
    CAPACITY,
    MARK,
    MARKS_AT,
    NO_GPU,
    OPERATION_BITS,
    PENDING,
    Channel,
)
from latencygui.probes.watch.worker.inside.gpu_clock import GpuClock
from latencygui.probes.watch.worker.notes import Note, Remark, Sighting, encode
from latencygui.records.errors import one_line

# Their code has left the caches by then, so chores cost over 100 microseconds each time.
CHORES_EVERY_NS = 50_000_000
LONG_STATEMENT_NS = 5_000_000  # Chores follow one, as it may have compiled or begun to use a GPU.
WINDOW = 256  # Chores also come after this many marks.
SPARE_MARKS = 4096
_pack = MARK.pack_into


class Marker:
    def __init__(self, channel: Channel) -> None:
        self.gpu = GpuClock(channel.gpu_times)
        self.is_on = True
        self.mode = 0
        self.written = 0  # as of the last chores
        self.mark_ns = 500
        self.latest_ns = 0  # when the last mark was made
        self.chores: list[Callable[[], None]] = []
        # While a thread is looked at closely, this is called with the code of each of its marks.
        self.lookers: dict[int, Callable[[int], None]] = {}
        self._controls, self._memory = channel.controls, channel.memory
        self._notes = os.open(channel.notes_path, os.O_WRONLY | os.O_APPEND)
        self._indices, self._note_numbers = itertools.count(), itertools.count()
        self._find_track: Callable[[], int] = get_ident
        self._records_events = False
        self._chores_at_ns = self._slow_at_ns = 0
        self._costs_ns = [self.mark_ns] * 7
        # A first touch of each page would otherwise fall in some statement.
        self._memory[MARKS_AT : MARKS_AT + CAPACITY * MARK.size] = bytes(CAPACITY * MARK.size)
        self._doing_chores = threading.Lock()

    def mark(self, code: int) -> None:
        now_ns = perf_counter_ns()
        if now_ns - self.latest_ns > LONG_STATEMENT_NS:
            self._chores_at_ns = self._slow_at_ns = 0
        self.latest_ns = now_ns
        if now_ns < self._slow_at_ns:
            self._write(code, now_ns, self._records_events)
        elif self.is_on:
            self._mark_slowly(code)

    def tell(self, note: Note) -> int:
        number = next(self._note_numbers)
        if self.is_on:
            with contextlib.suppress(OSError):  # The script may close every file.
                os.write(self._notes, encode(number, note))
        return number

    def sight(self, sighting: Sighting) -> None:
        """Tells of something that belongs to the statement which this thread is running."""
        if self.is_on:
            self._write(self.tell(sighting) << OPERATION_BITS | layout.NOTE, 0, False)

    def pause(self) -> None:
        """Leaves the time until this thread's next mark out of every statement."""
        if self.is_on:
            self._write(layout.PAUSE, perf_counter_ns(), self._records_events)

    def go_on(self) -> None:
        self.mark(layout.GO_ON)

    def slow_down(self) -> None:
        self._slow_at_ns = 0

    def switch_off(self) -> None:
        self.is_on, self._slow_at_ns = False, 0

    def follow_tasks(self) -> None:
        """Gives each asyncio task a track of its own, once the script has imported asyncio."""
        asyncio = sys.modules.get("asyncio")
        if self._find_track is get_ident and asyncio and hasattr(asyncio, "current_task"):
            running_loop, current_task = asyncio._get_running_loop, asyncio.current_task

            def find_track() -> int:
                loop = running_loop()
                return id(task) if loop and (task := current_task(loop)) else get_ident()

            self._find_track = find_track

    def _write(self, code: int, now_ns: int, with_event: bool, on_idle_stream: bool = False) -> int:
        track, index = self._find_track(), next(self._indices)
        lap, slot = index // CAPACITY + 1, index % CAPACITY
        gpu_ns = PENDING if with_event else NO_GPU
        _pack(self._memory, MARKS_AT + slot * 32, track, now_ns, gpu_ns, code, lap)
        if with_event:
            self.gpu.record(slot, on_idle_stream)
        if not index % WINDOW:
            self._chores_at_ns = self._slow_at_ns = 0
        return index

    def _mark_slowly(self, code: int) -> None:
        if self.mode & layout.SYNCHRONIZES:
            self.gpu.synchronize()
        now_ns, looker = perf_counter_ns(), self.lookers.get(get_ident())
        if now_ns < self._chores_at_ns and not looker:
            self._write(code, now_ns, self._records_events)
            return
        index = self._write(layout.PAUSE, now_ns, self._records_events)
        while index - self._controls[layout.TAKEN] > CAPACITY - SPARE_MARKS:
            self.gpu.read_events()
            sleep(0.005)
        if now_ns >= self._chores_at_ns and self._doing_chores.acquire(blocking=False):
            try:
                self._do_chores(index)
            finally:
                self._doing_chores.release()
        if looker and not self._try(looker, code):
            self.lookers.pop(get_ident(), None)
        is_slow = self.lookers or self.mode & layout.SYNCHRONIZES
        self._slow_at_ns = 0 if is_slow else self._chores_at_ns
        now_ns = self.latest_ns = perf_counter_ns()
        self._write(code, now_ns, self._records_events)
        if not looker:
            self._note_mark_cost(perf_counter_ns() - now_ns)

    def _note_mark_cost(self, took_ns: int) -> None:
        """Keeps a running median, since a full queue or another program can hold one mark up."""
        self._costs_ns = costs_ns = [*self._costs_ns[1:], took_ns]
        self.mark_ns = self._controls[layout.MARK_NS] = sorted(costs_ns)[len(costs_ns) // 2]

    def _do_chores(self, index: int) -> None:
        self.written, self._chores_at_ns = index, perf_counter_ns() + CHORES_EVERY_NS
        self.follow_tasks()
        self.gpu.find_devices()
        self.gpu.read_events()
        mode = self.gpu.mode(self._controls[layout.TOGGLES])
        if mode != self.mode:
            if layout.has_events(mode) and not self.mode & layout.USES_GPU:
                self._charge_first_backlog()
            self.mode, self._records_events = mode, layout.has_events(mode)
            self._write(mode << OPERATION_BITS | layout.MODE, 0, False)
        self.chores = [chore for chore in self.chores if self._try(chore)]

    def _charge_first_backlog(self) -> None:
        """Gives the first statement on the GPU what it left queued. No event came before it."""
        self._write(layout.GO_ON, perf_counter_ns(), True, on_idle_stream=True)
        self._write(layout.PAUSE, perf_counter_ns(), True)

    def _try(self, step: Callable[..., None], *arguments: int) -> bool:
        """Keeps an error out of the script, since these steps use names that torch may change."""
        try:
            step(*arguments)
        except RecursionError:  # The script is at its limit, and will meet that itself.
            pass
        except Exception as error:
            self.tell(Remark(f"Some findings may be missing: the watch met {one_line(error)}."))
            return False
        return True
