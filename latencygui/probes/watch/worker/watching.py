"""Holds what is known of the running script, and keeps its pass and its marks up to date."""

import time
from collections.abc import Iterable
from dataclasses import astuple
from pathlib import PurePath

from latencygui.probes.watch.spec import WatchOptions
from latencygui.probes.watch.worker import channel as layout
from latencygui.probes.watch.worker.candidate import Candidate, Seen
from latencygui.probes.watch.worker.choosing import (
    SURE_AFTER_NS,
    choose_pass,
    is_incidental,
    whole_script,
)
from latencygui.probes.watch.worker.generations import Generations
from latencygui.probes.watch.worker.mark_budget import too_costly
from latencygui.probes.watch.worker.moved_rows import present_rows
from latencygui.probes.watch.worker.notes import (
    CopyRate,
    Ended,
    Generated,
    MarkedFile,
    Memory,
    Note,
    Remark,
    Setup,
    Sighting,
)
from latencygui.probes.watch.worker.pinning import find_site
from latencygui.probes.watch.worker.script_process import Mark
from latencygui.probes.watch.worker.sources import Sources
from latencygui.probes.watch.worker.tally import Means, Tally
from latencygui.probes.watch.worker.toggles import toggle_bits, toggles_of, why_inert
from latencygui.probes.watch.worker.tracks import Tracks
from latencygui.records.model import ModelInfo
from latencygui.records.recording import Conditions, DeviceInfo
from latencygui.records.settings import Settings
from latencygui.stats.summary import summarize
from latencygui.worker.machine import cpu_name, usable_cores

FEWEST_TO_JUDGE = 8  # passes, for what their marks cost


class Watching:
    def __init__(self, channel: layout.Channel, options: WatchOptions) -> None:
        self.channel, self.sources = channel, Sources()
        self.setup = Setup("", None, None, None, "")
        self.ended: Ended | None = None
        self.remarks: dict[str, None] = {}
        self.memory: list[Memory] = []
        self.generations = Generations()
        self.tally: Tally | None = None
        self.pinned: int | None = None
        self.cores = usable_cores()
        self._sightings: dict[int, Sighting] = {}
        self.tracks = Tracks(self.sources, lambda number: self._sightings.pop(number, None))
        self._unsteady_before = 0  # passes of the tally that had marks which are off now
        self._switched_off_ns = 0  # until a pass has ended after it
        self._judge_at = 0
        self._cpu = cpu_name()
        self.options = options
        channel.controls[layout.PASS_SITE] = -1
        self.change(options)

    @property
    def has_had_enough(self) -> bool:
        """Tells whether --iterations or --seconds has been reached."""
        if self.tally is None:
            return False
        chosen, seconds = self.tally.candidate, self.options.seconds
        since_ns = time.perf_counter_ns() - chosen.first_ended_ns
        is_late = bool(seconds and chosen.passes and since_ns > seconds * 1e9)
        is_sure = self.pinned is not None or chosen.calls_model or chosen.total_ns > SURE_AFTER_NS
        return is_sure and (self.tally.is_full or is_late)

    def change(self, options: WatchOptions) -> None:
        self.options, self.pinned = options, None
        self.channel.controls[layout.TOGGLES] = toggle_bits(*astuple(options.toggles))
        self._pin()

    def take(self, marks: Iterable[Mark], notes: Iterable[tuple[int, Note]]) -> None:
        for number, note in notes:
            if isinstance(note, MarkedFile):
                self.sources.add(note)
                self._pin(only_latest=True)
            elif isinstance(note, Setup):
                self.setup = note
            elif isinstance(note, Remark):
                self.remarks[note.text] = None
            elif isinstance(note, Ended):
                self.ended = note
            elif isinstance(note, Memory):
                self.memory.append(note)
            elif isinstance(note, Generated):
                self.generations.add(note)
            elif isinstance(note, CopyRate):
                self.generations.copy_rates[note.device] = note.bytes_per_s
            else:
                self._sightings[number] = note
        self.tracks.follow(marks)

    def update_pass(self, has_ended: bool = False) -> None:
        candidates, before = self.tracks.candidates, self.tally.candidate if self.tally else None
        chosen = None if self.pinned is None else candidates[self.pinned]
        if chosen is None or (has_ended and not chosen.passes):
            chosen = choose_pass(candidates.values(), self.channel.is_off, before)
        script = whole_script(candidates.values()) if has_ended else None
        if script and (
            not chosen or (chosen.number != self.pinned and is_incidental(chosen, script))
        ):
            chosen = script
        if chosen is not before:
            self._choose(chosen)
        if self.tally:
            self.tally.take_passes()
            if self._switched_off_ns:  # The script was ahead of us by some passes.
                self._unsteady_before = self.tally.passes + 1
                if self.tally.candidate.ended_ns > self._switched_off_ns:
                    self._switched_off_ns = 0

    def means(self) -> Means | None:
        tally = self.tally
        if tally is None or not tally.runs:
            return None
        first = summarize(tally.runs[-1]).warmup_iterations
        lighter = self._unsteady_before - tally.offset
        has_enough = tally.passes_in_run - lighter >= FEWEST_TO_JUDGE
        return tally.means(max(first, lighter) if has_enough else first)

    def seen(self, means: Means) -> list[Seen]:
        """Returns what was seen in the pass, each at the row that now has its time."""
        assert self.tally
        chosen = self.tally.candidate
        present = present_rows(chosen.rows, self.sources.sites, self.channel.is_off)
        return [
            each if means.rows[each.row].any() else each._replace(row=present[each.row])
            for each in chosen.seen
        ]

    def lighten_marks(self) -> None:
        tally, channel = self.tally, self.channel
        if tally is None or tally.passes < self._judge_at:
            return
        first = max(1, self._unsteady_before - tally.offset)
        if tally.passes_in_run >= first + FEWEST_TO_JUDGE:
            self._judge_at, mark_ns = tally.passes * 3 // 2, channel.controls[layout.MARK_NS]
            costly = too_costly(tally.candidate, tally.means(first), self.sources.sites, mark_ns)
            if sum(share for site, share in costly.items() if not channel.is_off[site]) > 0.01:
                self._unsteady_before = tally.passes + 1
                self._switched_off_ns = time.perf_counter_ns()
            for site in costly:
                channel.is_off[site] = 1

    def conditions(self, mode: int) -> Conditions:
        script, setup = self.options.script, self.setup
        name = script.script if script.is_module else PurePath(script.script).name
        device = DeviceInfo("cpu", self._cpu, inert=why_inert(mode))
        if mode & layout.USES_GPU:
            gpu_name = setup.gpu_name or "a queue that the watch cannot see"
            device = DeviceInfo(setup.gpu or "other", gpu_name, True, inert=why_inert(mode))
        settings = Settings(device.id, **vars(toggles_of(mode)), threads=setup.threads)
        model = ModelInfo(name, script.script)
        return Conditions(settings, device, model, cores=self.cores, is_script=True)

    def _pin(self, only_latest: bool = False) -> None:
        if self.options.loop and self.pinned is None:
            for file in self.sources.files[-1 if only_latest else 0 :]:
                if (index := find_site(self.options, file.path, file.sites)) is not None:
                    self.pinned = file.first_site + index
                    self._choose(self.tracks.candidate(self.pinned))
                    break
        if self.pinned is not None or not only_latest:
            self.channel.controls[layout.PINNED_SITE] = -1 if self.pinned is None else self.pinned

    def _choose(self, chosen: Candidate | None) -> None:
        if self.tally:
            if self.tally.candidate is chosen:
                return
            self.tally.candidate.is_chosen = False
            self.tally.candidate.forget_surplus()
        self.tally = None
        self._unsteady_before = self._switched_off_ns = self._judge_at = 0
        if chosen:
            chosen.is_chosen, self.channel.controls[layout.PASS_SITE] = True, chosen.number
            self.tally = Tally(chosen, self.conditions, self.options.iterations)
