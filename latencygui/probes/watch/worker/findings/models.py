"""Finds what a script does wrong with its model."""

from collections.abc import Iterator

from latencygui.probes.watch.worker.channel import BACKWARD_NS
from latencygui.probes.watch.worker.findings.evidence import Evidence, at
from latencygui.probes.watch.worker.notes import Compilation, ModelMade
from latencygui.records.script import LineFinding
from latencygui.text.wording import count, duration, parameter_count

NOTABLE_SHARE = 0.1
SHORTEST_WORTH_A_GPU_MS = 5.0


def model_on_cpu(evidence: Evidence) -> Iterator[LineFinding]:
    own_times = {each.span: each for each in evidence.own_times}
    for whole, call in evidence.model_calls:
        line = own_times[whole.span]  # In `load()(x)`, most of the line's time is not the model's.
        is_large = evidence.share(line) > 0.3 and evidence.ms(line) > SHORTEST_WORTH_A_GPU_MS
        if call.could_use_gpu and is_large:
            yield at(
                line,
                "model-on-cpu",
                "The model ran on the CPU beside an idle GPU",
                f"{call.name} ({parameter_count(call.parameters)}) has its weights on the CPU. It "
                f"takes {duration(evidence.ms(line))} there, {evidence.share(line):.0%} of a pass, "
                'while the script leaves the GPU idle. Call model.to("cuda") before the loop, '
                "and move its input too.",
            )


def built_in_loop(evidence: Evidence) -> Iterator[LineFinding]:
    for line, seen in evidence.sightings(ModelMade):
        passes = {number for number, _ in seen}
        if len(passes) < 2 or evidence.share(line) < NOTABLE_SHARE / 2:
            continue
        hows = {each.how for _, each in seen}
        how = next(each for each in ("built", "loaded", "moved") if each in hows)
        yield at(
            line,
            "built-in-loop",
            f"A model is {how} in every pass",
            f"A model was {how} here in {count(len(passes), 'inspected turn')}. This line takes "
            f"{duration(evidence.ms(line))}, {evidence.share(line):.0%} of a pass. Do it once, "
            "before the loop, and keep the model.",
        )


def train_mode(evidence: Evidence) -> Iterator[LineFinding]:
    for line, call in evidence.model_calls if _never_trains(evidence) else ():
        if call.training_layers:
            yield at(
                line,
                "train-mode",
                "The model is still in train mode",
                f"{call.name} has {count(call.training_layers, 'dropout or batch norm layer')} in "
                f"train mode, and {_passes(evidence)} ran with no backward pass. That changes its "
                f"output, and is part of this line's {duration(evidence.ms(line))}. Call "
                "model.eval() before the loop.",
            )


def grad_left_on(evidence: Evidence) -> Iterator[LineFinding]:
    for line, call in evidence.model_calls if _never_trains(evidence) else ():
        if call.records_gradients:
            yield at(
                line,
                "grad-left-on",
                "Gradients are recorded and never used",
                f"Autograd records each call of {call.name}, and {_passes(evidence)} ran with no "
                "backward pass. That keeps every layer's output in memory, and is part of this "
                f"line's {duration(evidence.ms(line))}. Put the call under torch.inference_mode().",
            )


def recompiles(evidence: Evidence) -> Iterator[LineFinding]:
    for line, seen in evidence.sightings(Compilation):
        again = {number: each.reason for number, each in seen if number and each.reason}
        # torch.compile itself makes a size dynamic on the first change, which is no fault.
        if len(again) < 2:
            continue
        reason = list(again.values())[-1].splitlines()[0]
        is_shape = "size mismatch" in reason or "stride mismatch" in reason
        cure = "Pass dynamic=True, or pad the inputs to a few sizes."
        yield at(
            line,
            "new-shapes" if is_shape else "recompile",
            f"{'Each new shape makes ' if is_shape else ''}torch.compile compile"
            f"{'' if is_shape else 's'} again",
            f"It compiled again in {len(again)} of {_passes(evidence)}, the slowest of which took "
            f"{duration(_slowest_ms(evidence, list(again)))} against a steady "
            f"{duration(evidence.means.host_ms)}. Its last reason: {reason}. "
            f"{cure if is_shape else 'Keep that value fixed, or pass it as a tensor.'}",
        )


def _slowest_ms(evidence: Evidence, numbers: list[int]) -> float | None:
    times_ms = evidence.tally.runs[0].samples.view()["call_ms"]
    return max((float(times_ms[each]) for each in numbers if each < len(times_ms)), default=None)


def _never_trains(evidence: Evidence) -> bool:
    """Tells whether no gradient was asked for since the pass began, if we can know that."""
    backward_ns = evidence.watching.channel.controls[BACKWARD_NS]
    return 0 < backward_ns < evidence.tally.candidate.began_ns


def _passes(evidence: Evidence) -> str:
    return f"{evidence.tally.passes:,} passes"
