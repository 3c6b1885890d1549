"""Holds a loaded model, and makes it ready for each run."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from latencygui.records.errors import Failure
from latencygui.records.generation import Request
from latencygui.records.model import ModelInfo, Workload
from latencygui.worker.runtimes.torch import placement
from latencygui.worker.runtimes.torch.apply_speedups import speed_up
from latencygui.worker.runtimes.torch.built import Built
from latencygui.worker.runtimes.torch.export_needs import export_notes
from latencygui.worker.runtimes.torch.faster_generate import speed_up_generate, with_faster_generate
from latencygui.worker.runtimes.torch.find_tensors import constants_of
from latencygui.worker.runtimes.torch.formats.package import needs_input
from latencygui.worker.runtimes.torch.generating import as_request, can_generate, refuse_to_generate
from latencygui.worker.runtimes.torch.inputs import code as input_code
from latencygui.worker.runtimes.torch.inputs import given
from latencygui.worker.runtimes.torch.inputs.arguments import Arguments, dtype_name, make_arguments
from latencygui.worker.runtimes.torch.inputs.arrays import check_size
from latencygui.worker.runtimes.torch.inputs.file_versions import version_of_files
from latencygui.worker.runtimes.torch.inputs.guessing import guess
from latencygui.worker.runtimes.torch.inputs.prompts import Prompt, Prompter
from latencygui.worker.runtimes.torch.inputs.varying import vary
from latencygui.worker.runtimes.torch.load_steps import Steps
from latencygui.worker.runtimes.torch.placement import CONVERTERS, Placement, main_dtype
from latencygui.worker.runtimes.torch.prepared import Prepared
from latencygui.worker.runtimes.torch.quantized import mark_if_quantized


@dataclass(frozen=True)
class _CachedInputs:
    key: tuple[Any, ...]
    calls: list[Arguments]
    workload: Workload
    prompt: Prompt | None


class LoadedModel:
    def __init__(self, built: Built, source: str, is_live: bool = False) -> None:
        given.check_named_tuple(built.model, built.own_inputs)
        mark_if_quantized(built)
        self._built = built
        self._is_live = is_live
        self._model = built.model
        self.script = built.script
        self._built_for = torch.device("cpu")
        self._placement = Placement(built.model, guard_buffers=is_live)
        self._own = None if built.own_inputs is None else Arguments.of(built.own_inputs)
        self._guess: tuple[Arguments, str] | None = None
        self._inputs: _CachedInputs | None = None
        self._faster: tuple[object, Callable[..., Any], str] | None = None  # key, call and code
        self._benchmark_when_recorded: bool | None = None  # by reduce-overhead's graphs
        self._prompter = None
        if can_generate(built.model):
            self._prompter = Prompter(built.model, built.folder or built.model.name_or_path)

        weights = self._placement.weights
        self._dtypes = {weight.dtype for weight in weights if weight.is_floating_point()}
        self._stored_dtype = built.fixed_dtype or built.file_dtype or main_dtype(weights)
        held = placement.held_values(built.model).values()
        loose = [value for value in held if isinstance(value, torch.Tensor)]
        self.home_device = self._find_home_device(loose) if is_live or self.script else None
        counted = weights or constants_of(built.model)
        notes = list(built.notes)
        if loose and not is_live:
            notes.append("Tensors that this function holds stay on their own device and dtype.")
        self.info = ModelInfo(
            name=built.name,
            source=source,
            architecture=built.architecture,
            parameters=built.parameters or sum(each.numel() for each in counted),
            random_weights=built.random_weights,
            stored_dtype=dtype_name(self._stored_dtype) if self._stored_dtype else None,
            feedback=built.feedback,
            notes=tuple(notes),
            arch_choices=built.arch_choices,
            fits=built.fits,
            weights=built.weights,
            weights_choices=built.weights_choices,
            cpu_only=built.cpu_only,
            is_package=bool(built.compiled_for),
            can_generate=self._prompter is not None,
            takes_text=bool(self._prompter) and built.model.main_input_name == "input_ids",
        )

    def prepare(
        self,
        device: torch.device,
        dtype: str | None,
        input_specs: Sequence[str],
        vary_shapes: int,
        request: Request | None = None,
    ) -> Prepared:
        if (kind := self._built.compiled_for) and (device.type != kind or device.index):
            text = f"{self.info.name} is a package that runs on {kind} only, and not on {device}."
            raise Failure("usage", f"{text} Choose --device {kind}, or build it again.")
        if self._built.cpu_only and device.type != "cpu":
            raise Failure("usage", "A quantized model runs on the CPU only. Choose --device cpu.")
        converted = self._target_dtype(device, dtype)
        files = version_of_files(input_specs, request)
        key = (device, converted, tuple(input_specs), max(vary_shapes, 1), request, files)
        if self._inputs is None or self._inputs.key != key:
            self._inputs = None  # This frees the old tensors first.
            prompt = self._plan_prompt(request, input_specs) if request else None
            if prompt:
                plans, origin = [prompt.plan], prompt.origin
            else:
                plans, origin = self._plan_inputs(device, input_specs, vary_shapes)
            self._place(device, converted)
            calls, workload = self._make_inputs(plans, device, converted, prompt)
            specs = tuple(input_specs) or (() if prompt else input_code.input_specs(plans[0]))
            workload = dataclasses.replace(workload, input_specs=specs, input_origin=origin)
            self._inputs = _CachedInputs(key, calls, workload, prompt)
        # Each run gets containers of its own around the same tensors.
        copies = (call.map(lambda tensor: tensor) for call in self._inputs.calls)
        variants = [(call.args, call.kwargs) for call in copies]
        prepared = Prepared(self._model, variants, self._inputs.workload)
        if request and self._inputs.prompt and self._prompter:
            return as_request(prepared, request, self._inputs.prompt, self._prompter)
        return prepared

    def sped_up(self, prepared: Prepared, device: torch.device, names: Sequence[str]) -> Prepared:
        """Applies speed-ups, and keeps the result so that a toggle does not compile again."""
        if names and self.info.is_package:
            raise self.info.needs_torch(f"The speed-up {names[0]} changes a torch model")
        # A graph keeps the algorithms that it was captured with.
        if "compile-reduce-overhead" in names and device.type == "cuda":
            if self._benchmark_when_recorded not in (None, torch.backends.cudnn.benchmark):
                raise Failure(
                    "usage",
                    "reduce-overhead keeps the graphs that it recorded before cudnn.benchmark was "
                    "flipped. Flip it back, or open the model again.",
                )
            self._benchmark_when_recorded = torch.backends.cudnn.benchmark
        tuning = "cuda-graph" in names and torch.backends.cudnn.benchmark
        workload = prepared.workload
        key = (device, workload.dtype, tuple(names), tuning, bool(workload.new_tokens))
        if self._faster and self._faster[0] != key:
            self._faster = None
        if not names:
            return prepared
        if self._faster is None and workload.new_tokens:
            self._faster = (key, *speed_up_generate(self._model, names, device))
        elif self._faster is None:
            self._faster = (key, *speed_up(prepared.call, names, device, workload.dtype))
        _, call, code = self._faster
        if workload.new_tokens:
            workload = with_faster_generate(workload, code)
        else:
            workload = dataclasses.replace(workload, setup_code=f"{workload.setup_code}\n\n{code}")
        notes = (*prepared.notes, *export_notes(names, device))
        return dataclasses.replace(prepared, call=call, workload=workload, notes=notes)

    def steps(self, workload: Workload) -> Steps:
        """Splits the `setup_code` of a prepared workload into the steps that a cold start times."""
        steps = self._built.steps or Steps(construct=self._built.code)
        place = workload.setup_code.removeprefix(self._built.code.rstrip())
        return dataclasses.replace(steps, place=steps.place + place)

    def release(self) -> None:
        self._inputs = self._faster = None
        self._placement.restore()

    def _find_home_device(self, loose: list[torch.Tensor]) -> torch.device:
        own = self._own.leaves() if self._own else []
        tensors = [*self._placement.weights, *self._placement.buffers, *own, *loose]
        elsewhere = (tensor.device for tensor in tensors if tensor.device.type != "cpu")
        return next(elsewhere, torch.device("cpu"))

    def _target_dtype(self, device: torch.device, name: str | None) -> torch.dtype | None:
        """Returns the dtype to convert weights and inputs to, or None to leave them as they are."""
        wanted = next((dtype for dtype in CONVERTERS if dtype_name(dtype) == name), None)
        if name is not None and wanted is None:
            known = ", ".join(map(dtype_name, CONVERTERS))
            raise Failure("usage", f"A model cannot run in {name!r}. Use one of {known}.")
        if fixed := self._built.fixed_dtype:
            if wanted not in (None, fixed):
                raise Failure(
                    "usage",
                    f"This model's weights are packed or frozen, so it cannot run in {name}. "
                    f"Use {dtype_name(fixed)}, or convert it before saving.",
                )
            return None
        # Asking for the dtype that it has anyway must not move the weights again.
        if wanted and self._dtypes == {wanted} and not self._built.file_dtype:
            return None
        is_own_code = self._is_live or (self._built.steps and self._built.steps.source_file)
        if wanted or (is_own_code and not self._built.file_dtype):
            return wanted
        # load_state_dict leaves a model in the half precision that its own class chose.
        if is_own_code and (own := main_dtype(self._placement.weights)) and own.itemsize == 2:
            return own
        if self._built.file_dtype:
            is_usable = device.type != "cpu" and self._built.file_dtype in CONVERTERS
            return self._built.file_dtype if is_usable else torch.float32
        return torch.float32 if device.type == "cpu" and self._dtypes - {torch.float32} else None

    def _place(self, device: torch.device, converted: torch.dtype | None) -> None:
        if self._built.rebuild and device != self._built_for:
            self._placement.restore()  # The next one starts from the same tensors.
            self._model = self._built.rebuild(device)
            self._placement = Placement(self._model)
            self._built_for = device
        if self._placement.placed_as != (device, converted):
            self._faster = None  # A speed-up holds the weights as they were.
            self._placement.place(device, converted, self._moves_to(device), not self.script)

    def _moves_to(self, device: torch.device) -> bool:
        """Tells whether to move anything. A script may keep some tensors on other devices."""
        home = self.home_device
        return not (self.script and home and placement.is_same_device(home, device))

    def _plan_inputs(
        self, device: torch.device, specs: Sequence[str], count: int
    ) -> tuple[list[Arguments], str]:
        built = self._built
        usual = self._own or built.usual_inputs_on.get(device.type, built.usual_inputs)
        if specs:
            plan, origin = (
                given.plan_from_specs(specs, self._model, usual, built.folder),
                "as given",
            )
        elif usual is not None:
            plan, origin = usual, built.input_origin
        elif built.compiled_for:  # It would take any guess, and read past its end.
            raise needs_input(built.name)
        else:
            plan, origin = self._guess = self._guess or guess(self._model)
        plans = [plan]
        if count >= 2:
            plans, how = vary(self._model, plan, count)
            origin += f"; {how}"
        if plans[-1] is not self._own:
            check_size(sum(plan.count_elements() for plan in plans))
        return plans, origin

    def _plan_prompt(self, request: Request, specs: Sequence[str]) -> Prompt:
        if self._prompter is None:
            raise refuse_to_generate(self._model, self.info.name)
        if file := given.prompt_file_among(specs):
            request, specs = dataclasses.replace(request, prompt_file=file), ()
        prompt = self._prompter.plan(request, self._own, self._built.input_origin)
        if specs:
            plan = given.plan_from_specs(specs, self._model, prompt.plan, self._built.folder)
            prompt = Prompt(plan, "as given")
        self._prompter.check_context(prompt.plan, request.new_tokens)
        return prompt

    def _make_inputs(
        self,
        plans: list[Arguments],
        device: torch.device,
        converted: torch.dtype | None,
        prompt: Prompt | None,
    ) -> tuple[list[Arguments], Workload]:
        own_dtype = main_dtype(self._own.leaves()) if self._own else None
        floating = converted or self._stored_dtype or own_dtype or torch.float32
        lines = [self._built.code.rstrip(), *self._placement_code(device, converted)]
        lines += [prompt.code] if prompt and prompt.code else []
        is_own = plans[0] is self._own
        wanted, generator = converted if is_own else floating, torch.Generator().manual_seed(0)
        stays = is_own and not self._moves_to(device)
        calls = [make_arguments(plan, device, wanted, generator, stays) for plan in plans]
        own_inputs = self._built.own_inputs if is_own else None
        workload = input_code.calling_code(plans, own_inputs, wanted, stays)
        dtype = floating if self._stored_dtype else main_dtype(calls[0].leaves()) or floating
        return calls, dataclasses.replace(
            workload,
            inputs=input_code.input_infos(calls[0]),
            dtype=dtype_name(dtype),
            setup_code="\n".join([*lines, workload.setup_code]).rstrip(),
        )

    def _placement_code(self, device: torch.device, converted: torch.dtype | None) -> list[str]:
        is_plain_already = converted == torch.float32 and self._dtypes == {torch.float32}
        conversion = f".{CONVERTERS[converted]}()" if converted and not is_plain_already else ""
        calls = conversion + (".to(device)" if self._moves_to(device) else "")
        return [
            f"{path}{calls}{'.eval()' if placement.can_eval(module) and not self.script else ''}"
            for path, module in self._placement.modules.items()
            if calls and not placement.is_dispatched(module)
        ]
