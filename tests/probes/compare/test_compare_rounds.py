"""The real rounds and the real comparison, with no process around them."""

import types
from pathlib import Path

import pytest
import torch
from small_models import sleeper
from torch import nn

import latencygui
from latencygui.engine.probing import Probing
from latencygui.probes.compare.plan_side import plan_side
from latencygui.probes.compare.spec import CompareSpec
from latencygui.probes.compare.worker.comparison_run import ComparisonRun
from latencygui.probes.presenter import result_text
from latencygui.protocol import ring as slots
from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.records.plain import to_plain
from latencygui.records.recording import Environment, Result
from latencygui.records.settings import Settings
from latencygui.worker.probing.context import ProbeContext
from latencygui.worker.runtimes import torch as models
from latencygui.worker.runtimes.torch.apply_speedups import speed_up
from latencygui.worker.timing import rounds
from latencygui.worker.timing.footprint import peak_bytes
from latencygui.worker.timing.subject import Subject

MODELS = Path(__file__).with_name("compared_models.py")


def compared(*sources, changes=(), sent=None, cancel=False):
    """With `cancel`, that is pressed as soon as there is something to keep."""
    ring, sent = slots.Ring(bytearray(slots.SIZE_BYTES)), [] if sent is None else sent

    def send(message):
        sent.append(message)
        if cancel and message["type"] == "partial":
            ring.counters[slots.REQUEST] = slots.STOP

    sides = tuple(
        plan_side(number, ModelRequest(source), Settings("cpu"), changes)
        for number, source in enumerate(sources, 1)
    )
    context = ProbeContext(None, Settings(), {}, ring, send, iter(()))
    return ComparisonRun(context, CompareSpec(sides, seconds=0.1, details=cancel)).run()


def as_text(data):
    return " ".join(result_text(Result("compare", to_plain(data))).split())


@pytest.mark.preloaded("torch")
def test_models_that_do_not_fit_together_take_turns():
    text = as_text(compared(f"{MODELS}:greedy(6)", f"{MODELS}:greedy(2)"))
    assert "greedy(2) is faster than compared_models.py:greedy(6)" in text
    assert "do not fit in memory together" in text and "were not interleaved" in text


def test_a_recording_is_a_side_that_was_not_interleaved(small, tmp_path):
    saved = tmp_path / "base.latency"
    latencygui.measure(*sleeper(5), device="cpu", iterations=40, grad=True).save(saved)
    text = as_text(compared(str(saved), small("sleeper(15)")))
    assert "sleeper(15) is slower than base.latency" in text
    assert "was not interleaved" in text and "gradients on → off" in text


def test_compiled_sides_are_each_compiled_for_their_own_shape(monkeypatch):
    from torch._dynamo import config

    shapes, real_compile = [], torch.compile

    def backend(graph, inputs):
        shapes.append([type(each) for each in inputs])
        return graph

    monkeypatch.setattr(torch, "compile", lambda model: real_compile(model, backend=backend))
    # Measuring the fixed cost would compile a model of its own.
    monkeypatch.setattr("latencygui.probes.compare.worker.overheads.SHORT_CALL_MS", 0)
    sides = [f"{MODELS}:rectified({rows})" for rows in (2, 8)]
    names = ("automatic_dynamic_shapes", "cache_size_limit", "accumulated_cache_size_limit")
    with config.patch({name: getattr(config, name) for name in names}):
        compared(*sides, changes=["speedups=compile"])
    assert shapes == [[torch.Tensor]] * 2  # a graph for any size also takes that size


def test_cancel_keeps_the_verdict_and_a_round_is_not_put_down_to_one_side(small):
    sent = []
    data = compared(small("sleeper(2)"), small("sleeper(8)"), sent=sent, cancel=True)
    assert data.comparisons[0].ratio > 1.5 and data.sides[1].first_call_ms is None
    stages = [each["text"] for each in sent if each["type"] == "stage"]
    assert stages.index("Side 2: Making the first call") < stages.index("Round 1")
    assert not any(": Round" in stage for stage in stages)


def test_a_side_that_fails_or_kills_the_worker_is_named(small):
    with pytest.raises(Failure, match=r"^Side 2, .*planted") as raised:
        compared(small("tiny"), small("faulty('raise', 3)"))
    assert raised.value.id == "model-failed"

    probing = Probing("compare", None, Settings(), {})
    probing.receive(
        {"type": "described", "conditions": None, "environment": to_plain(Environment())}
    )
    probing.receive({"type": "stage", "text": "Side 2: Warming up"})
    probing.receive({"type": "died", "failure": Failure("worker-died", "It crashed.").to_plain()})
    assert probing.failure.text == "It crashed. The last stage was “Side 2: Warming up”."


def side_of(model, x, **settings):
    return rounds.Side(
        Subject(models.adopt(model, x)).prepare(Settings()).with_settings(**settings)
    )


def test_even_a_slow_call_is_left_out_after_a_change_of_threads(monkeypatch):
    monkeypatch.setattr(rounds, "SLOW_CALL_MS", 0)
    threads, calls = torch.get_num_threads(), []
    side = side_of(calls.append, torch.ones(()), threads=threads + 1)
    side.call_ms = 1000
    try:
        assert (len(side.turn(0)), len(calls)) == (1, 2)
        assert (len(side.turn(0)), len(calls)) == (1, 3)
    finally:
        torch.set_num_threads(threads)


@pytest.mark.filterwarnings("ignore")  # torch's notices that this quantization is to move
def test_a_wrapper_adds_nothing_to_a_quantized_model_s_memory():
    model = torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.Linear(128, 128)))
    x = torch.ones(1, 128)
    wrapped, _ = speed_up(model, ["inference-mode"], x.device, "float32")
    assert peak_bytes(side_of(wrapped, x)) == peak_bytes(side_of(model, x)) > 128 * 128


@pytest.mark.filterwarnings("ignore")  # torch's notices that TorchScript is to go
def test_memory_counts_weights_and_inputs_however_they_are_held():
    layer, x = nn.Linear(128, 2, bias=False).eval(), torch.ones(1, 128)
    plain = peak_bytes(side_of(layer, x))
    assert plain == 4 * (256 + 128 + 2)

    class Loose(nn.Module):
        def __init__(self):
            super().__init__()
            self.banks = {"main": [layer.weight.detach()]}

        def forward(self, batch):
            return nn.functional.linear(batch.x, self.banks["main"][0])

    assert peak_bytes(side_of(Loose(), types.SimpleNamespace(x=x))) == plain
    weights = [layer.weight.detach()]
    assert peak_bytes(side_of(lambda x: nn.functional.linear(x, weights[0]), x)) == plain
    frozen = torch.jit.freeze(torch.jit.trace(layer, x))
    assert peak_bytes(side_of(frozen, x)) == plain
