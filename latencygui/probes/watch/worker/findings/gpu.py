"""Finds what keeps a GPU waiting, and the lines that only wait for it."""

import itertools
import re
from collections.abc import Iterator

import numpy as np

from latencygui.probes.watch.worker.findings.evidence import Evidence, at, place
from latencygui.probes.watch.worker.notes import (
    GpuWork,
    ModelCall,
    ModelMade,
    NewThread,
    Upload,
    WorkersStarted,
)
from latencygui.records.script import LineFinding
from latencygui.text.wording import byte_size, count, duration

NOTABLE_SHARE = 0.2
STARVING_SHARE = 0.3
_PACING = re.compile(r"\b(sleep|waitKey|input|wait)\(")


def absorbs_wait(evidence: Evidence) -> Iterator[LineFinding]:
    if not (evidence.is_on_gpu and evidence.has_costs and (lines := evidence.own_times)):
        return
    pass_ms = evidence.means.cost_ms
    # This is how far the GPU is behind after each line, up to a constant.
    behind_ms = list(itertools.accumulate(evidence.ms(each) - each.host_ms for each in lines))
    cause = max(lines, key=lambda each: evidence.ms(each) - each.host_ms)
    for line, after_ms in zip(lines, behind_ms, strict=True):
        waited_ms = line.host_ms - evidence.ms(line)
        # Python that merely overlaps the GPU's work ends before that does, or well after.
        ends_with_gpu = after_ms - min(behind_ms) < 0.05 * pass_ms
        is_wait = waited_ms > NOTABLE_SHARE * pass_ms and evidence.ms(line) < 0.25 * line.host_ms
        is_meant = "synchronize(" in line.source or _PACING.search(line.source)
        if is_wait and ends_with_gpu and not is_meant and not line.calls_model:
            yield at(
                line,
                "absorbs-wait",
                "This line only waits for earlier work",
                f"A host clock gives it {duration(line.host_ms)}, but it costs "
                f"{duration(line.cost_ms)}. The rest is a wait for the GPU to finish "
                f"{place(cause)}, which itself costs {duration(cause.cost_ms)} and reads "
                f"{duration(cause.host_ms)}. Speed up that line, not this one.",
            )


def slow_upload(evidence: Evidence) -> Iterator[LineFinding]:
    for line, seen in evidence.sightings(Upload) if evidence.has_costs else ():
        latest = [each for number, each in seen if number == seen[-1][0]]
        if line.calls_model and not all(each.was_gpu_idle for each in latest):
            continue
        upload_ms = min(evidence.ms(line), sum(each.ms for each in latest))
        if upload_ms < NOTABLE_SHARE * evidence.means.cost_ms:
            continue
        largest = max(latest, key=lambda each: each.size)
        cures = [] if largest.is_pinned else ["Keep it in pinned memory (pin_memory=True)."]
        cures.append("Copy with non_blocking=True.")
        if largest.dtype in ("float32", "float64"):
            cures.append("Send images as uint8, and convert them on the GPU.")
        yield at(
            line,
            "slow-upload",
            "The copy to the GPU is slow",
            f"It copies {byte_size(sum(each.size for each in latest))} of {largest.dtype} from "
            f"{'pinned' if largest.is_pinned else 'pageable'} memory in {duration(upload_ms)}, "
            f"{upload_ms / evidence.means.cost_ms:.0%} of a pass. {' '.join(cures)}",
        )


def starved(evidence: Evidence) -> Iterator[LineFinding]:
    on_gpu = [each for each in evidence.model_calls if each[1].device == "cuda"]
    if not (on_gpu and evidence.has_costs):
        return
    kinds = (GpuWork, ModelCall, ModelMade)
    others = {line.span for kind in kinds for line, _ in evidence.sightings(kind)}
    others |= {line.span for line, seen in evidence.sightings(WorkersStarted) if len(seen) > 1}
    model, call = on_gpu[0]
    if not call.ends_line:  # In `draw(model(x))`, the lines under it are not its input's.
        others |= {each.span for each in evidence.statements[evidence.statements.index(model) :]}
    before = itertools.takewhile(lambda each: each.span != model.span, evidence.own_times)
    feeding = [
        each
        for each in before
        if each.span not in others and not (each.parent is None and _PACING.search(each.source))
    ]
    if evidence.share(*feeding) > STARVING_SHARE:
        worst = max(feeding, key=evidence.ms)
        cure = "Prepare the next input on another thread or process, or on the GPU."
        if worst.part == "fetch":
            cure = "Load ahead of the loop; for a DataLoader, raise num_workers."
        yield at(
            worst,
            "starved",
            "The GPU waits for its input",
            f"The GPU stands idle for {duration(sum(map(evidence.ms, feeding)))} before each call "
            f"of the model, {evidence.share(*feeding):.0%} of a pass. This line takes "
            f"{duration(worst.cost_ms)} of that. {cure}",
        )


def new_thread(evidence: Evidence) -> Iterator[LineFinding]:
    threads = sum(len(seen) for _, seen in evidence.sightings(NewThread))
    # A pool also starts threads at first, and then keeps them.
    is_every_pass = threads >= max(4, 0.9 * min(evidence.tally.candidate.passes, 200))
    for line, call in evidence.model_calls if is_every_pass else ():
        if call.device == "cuda" and call.has_convolution:
            again = "times its algorithms" if call.autotunes else "plans"
            yield at(
                line,
                "new-thread",
                "Each request gets a new thread",
                f"{count(threads, 'call')} each came on a new thread. cuDNN keeps its plans per "
                f"thread, so it {again} for each layer of {call.name} again, within this line's "
                f"{duration(evidence.ms(line))}. Serve the model from one long-lived thread.",
            )


def autotunes(evidence: Evidence) -> Iterator[LineFinding]:
    for line, seen in evidence.sightings(ModelCall) if evidence.has_costs else ():
        call, shapes = seen[-1][1], list(dict.fromkeys(each.shapes for _, each in seen))
        if not (call.device == "cuda" and call.autotunes and call.has_convolution and shapes[1:]):
            continue
        costs_ms = evidence.tally.recent_costs_ms(line.span)[1:]
        quick_ms = float(np.quantile(costs_ms, 0.1)) if len(costs_ms) else 0.0
        slow_ms = costs_ms[costs_ms > max(5 * quick_ms, quick_ms + 20)]
        if len(slow_ms) >= 2:
            yield at(
                line,
                "new-shapes",
                "cudnn.benchmark tunes each new shape",
                f"Its input changes ({'; '.join(shapes[:3])}), and cuDNN times its algorithms for "
                f"each shape. {count(len(slow_ms), 'call')} took about "
                f"{duration(float(np.median(slow_ms)))}, against {duration(quick_ms)} for a known "
                "shape. Set torch.backends.cudnn.benchmark = False, or pad to a few sizes.",
            )
