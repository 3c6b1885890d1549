"""The audit's result, in JSON values."""

import contextlib
from pathlib import Path
from typing import Any

from latencygui.probes.audit.worker.correction import correct
from latencygui.probes.audit.worker.sources import Place
from latencygui.probes.audit.worker.timers import Timer
from latencygui.probes.audit.worker.verdict import SOUND, UNKNOWN, WRONG, conclude
from latencygui.probes.audit.worker.watcher import MOST_TIMERS, Watcher

LONGEST_EXCERPT = 24
MOST_UNPAIRED = 50


class Report:
    """Remembers what has not changed, since building it takes Python's lock from the script."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._timers: dict[Timer, dict[str, Any]] = {}
        self._needs: dict[Place, set[int]] = {}
        self._correction: tuple[str, Path | None] = ("", None)

    def build(self) -> dict[str, Any]:
        watcher = self._watcher
        timers = [timer for timer in list(watcher.timers.values()) if timer.count]
        for timer in timers:
            if self._timers.get(timer, {}).get("count") != timer.count:
                with watcher.queues.lock:
                    self._timers[timer] = _describe(timer)
        self._correct([timer for timer in timers if self._timers[timer]["verdict"] != SOUND])
        diff, folder = self._correction
        places = dict.fromkeys(watcher.sources.places())
        unpaired = [place for place in places if place.readings and not place.was_paired]
        notes = [f"Only the first {MOST_TIMERS} timers are listed."] * watcher.has_too_many_timers
        return {
            "timers": sorted(
                (self._timers[timer] for timer in timers),
                key=lambda each: (each["file"], each["start_line"], each["stop_line"]),
            ),
            "unpaired": [{**_locate(p), "count": p.readings} for p in unpaired[:MOST_UNPAIRED]],
            "diff": diff,
            "diff_folder": folder and str(folder),
            "devices": self._name_devices(),
            "notes": notes,
        }

    def _correct(self, timers: list[Timer]) -> None:
        needs: dict[Place, set[int]] = {}
        for timer in timers:
            ends = ((timer.start[0], timer.queued_at_start), (timer.stop[0], timer.queued_at_stop))
            for place, was_queued in ends:
                if was_queued:
                    needs.setdefault(place, set()).update(timer.devices)
        if needs != self._needs:
            self._needs, self._correction = needs, correct(needs)

    def _name_devices(self) -> list[dict[str, str]]:
        queues, devices = self._watcher.queues, []
        for index in list(queues.chains):
            with contextlib.suppress(RuntimeError):
                name = queues.torch.cuda.get_device_name(index)
                devices.append({"id": f"cuda:{index}", "name": name})
        return devices


def _describe(timer: Timer) -> dict[str, Any]:
    start, stop = timer.start[0], timer.stop[0]
    verdict, basis = conclude(timer.totals)
    reads_ms = sum(total.reads_ms for total in timer.totals.values())
    # A wrong timer's cost is that of all its intervals, or else of those that prove it wrong.
    sample = timer.samples[basis]
    true_ms = timer.sample.median("true_ms")
    if true_ms is None and verdict != UNKNOWN:
        true_ms = sample.median("true_ms")
    return {
        "file": str(start.source.path),
        "start_line": start.line,
        "stop_file": str(stop.source.path),
        "stop_line": stop.line,
        "count": timer.count,
        "reads_ms": timer.sample.median("reads_ms"),
        "true_ms": true_ms,
        "verdict": verdict,
        "basis": {
            "kind": basis,
            "count": timer.totals[basis].count,
            **{key: sample.median(key) for key in ("reads_ms", "true_ms", "least_ms", "most_ms")},
        },
        "tick_ms": timer.tick_ms,
        "overhead_share": min(1.0, timer.overhead_ms / reads_ms) if reads_ms > 0 else None,
        "intervals": {kind: total.count for kind, total in timer.totals.items()},
        "wrong_count": sum(timer.totals[k].count for k in WRONG if k in timer.totals),
        "called_from": list(
            {(p.source, p.line): _locate(p) for p in timer.start[1:] + timer.stop[1:]}.values()
        ),
        "source": _excerpt(start, stop),
    }


def _locate(place: Place) -> dict[str, Any]:
    text = place.source.text(place.line).strip()
    return {"file": str(place.source.path), "line": place.line, "text": text[:200]}


def _excerpt(start: Place, stop: Place) -> list[dict[str, Any]]:
    if start.source is not stop.source:
        lines = [(start.source, start.line), (stop.source, stop.line)]
    else:
        numbers = list(range(min(start.line, stop.line), max(start.line, stop.line) + 1))
        if len(numbers) > LONGEST_EXCERPT:
            numbers[LONGEST_EXCERPT // 2 : -LONGEST_EXCERPT // 2] = []
        lines = [(start.source, number) for number in numbers]
    return [{"line": number, "text": source.text(number)[:200]} for source, number in lines]
