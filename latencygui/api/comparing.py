"""Offers `compare`: in a worker as the command does, or on the calling thread for live models."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from latencygui.api.arguments import FLAG_NAMES, Model, adopt_live, read_settings
from latencygui.api.driving import drive
from latencygui.api.progress import progress_line
from latencygui.api.recording import Recording
from latencygui.engine.engine import Engine
from latencygui.engine.hosts.process import ProcessHost
from latencygui.engine.probing import Probing
from latencygui.probes.compare.plan_side import of_one_kind, plan_side
from latencygui.probes.compare.spec import FIXED_IN_ROUNDS, CompareSpec, SideSpec
from latencygui.protocol.wire import Message
from latencygui.records import recording as records
from latencygui.records.errors import Failure
from latencygui.records.model import LIVE_SOURCE, ModelRequest
from latencygui.records.settings import Limits

if TYPE_CHECKING:
    from latencygui.worker.runtimes.torch import LoadedModel

Side = Model | tuple[Model, Any]


def compare(
    models: Sequence[Side] | Mapping[str, Side],
    inputs: Any = None,
    *,
    seconds: float | None = None,
    trust: bool = False,
    **settings: Any,
) -> Recording:
    """Times models in interleaved rounds, and checks their outputs, each against the first.

    A model is a live callable or a MODEL as text, or a pair of one and its own inputs. A dict's
    keys name them. Live ones are timed on the calling thread and left as they were found.
    An interrupt returns what was measured. docs/python.md lists the settings.
    """
    limits = Limits.for_command(None, seconds, Limits.timeout_s)
    for name in settings.keys() & {*FIXED_IN_ROUNDS, *FLAG_NAMES, "fresh_lengths"}:
        raise Failure("usage", f"{name} does not apply: compare times plain, synchronized calls.")
    sides: list[SideSpec] = []
    live: dict[int, LoadedModel] = {}
    named = _named(models, inputs)
    has_text = any(isinstance(model, str | os.PathLike) for _, model, _ in named)
    for place, (name, model, own) in enumerate(named):
        # Among live models alone, text is an input like any other.
        is_text, has_shapes = isinstance(model, str | os.PathLike), has_text and _are_shapes(own)
        if is_text:
            request = ModelRequest(os.fspath(model), trust=trust)
            shapes = own if has_shapes or own is None else _shapes_of(own)
        else:
            request, shapes = ModelRequest(LIVE_SOURCE), own if has_shapes else None
            live[place] = adopt_live(model, None if has_shapes else own)
        planned = plan_side(place + 1, request, read_settings(settings, shapes), ())
        if not is_text:
            planned = replace(planned, request=ModelRequest(live[place].info.name))
        sides.append(replace(planned, name=name))
    spec = CompareSpec(of_one_kind(sides), seconds)
    if live:
        return _compare_here(spec, live)
    engine = Engine(ProcessHost, sides[0].settings, limits)
    engine.probe("compare", spec, None)
    return drive(engine, lambda status: f"{status.stage or 'Starting'}…")


def _named(models: Any, inputs: Any) -> list[tuple[str, Any, Any]]:
    """Returns each side's name, which may be empty, its model and its inputs."""
    if not isinstance(models, Mapping | list | tuple) or len(models) < 2:
        raise Failure("usage", "A comparison needs a list or a dict of two models or more.")
    sides = models.items() if isinstance(models, Mapping) else (("", each) for each in models)
    return [
        (str(name), *side)
        if isinstance(side, tuple) and len(side) == 2
        else (str(name), side, inputs)
        for name, side in sides
    ]


def _are_shapes(inputs: Any) -> bool:
    is_list = isinstance(inputs, list) and bool(inputs)
    return all(isinstance(each, str) for each in (inputs if is_list else [inputs]))


def _shapes_of(inputs: Any) -> tuple[str, ...]:
    """Describes live inputs for a model in another process."""
    from latencygui.worker.runtimes.torch.inputs.arguments import Arguments
    from latencygui.worker.runtimes.torch.inputs.code import input_specs

    arguments = Arguments.of(inputs)
    if not (specs := input_specs(arguments)) and arguments.items():
        cure = 'Pair it with its own shapes, as in ("best.onnx", "1x3x224x224"), or with None.'
        raise Failure("usage", f"These inputs cannot be passed to a model given as text. {cure}")
    return specs


def _compare_here(spec: CompareSpec, live: dict[int, LoadedModel]) -> Recording:
    from latencygui.probes.compare.worker.live_run import compare_live

    probing = Probing("compare", None, spec.sides[0].settings, {})

    def recording() -> Recording:
        result = probing.result
        model = result.conditions.model if result.conditions else None
        results = [result] if result.data else []
        return Recording(records.Recording(result.environment, model, results=results))

    def receive(message: Message) -> None:
        probing.receive(message)
        if message["type"] == "stage":  # It comes between two turns.
            show(f"{probing.stage}…")

    try:
        with progress_line() as show:
            compare_live(spec, live, receive)
    except KeyboardInterrupt:
        probing.end("stopped")
        if not probing.result.data:
            raise
    except Failure as failure:
        probing.end("failed")
        failure.recording = recording()
        raise
    return recording()
