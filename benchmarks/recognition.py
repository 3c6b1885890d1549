"""Checks that every torchvision and timm model is recognised from its state_dict and loads.

    python benchmarks/recognition.py [--library torchvision|timm] [--every N]

A model passes if the loader, given only its keys and shapes, offers it among the choices, and
it then takes those tensors strictly with none left on the meta device. The tensors are
allocated but never written, so that the largest models need no memory and no disk.
"""

import argparse
import itertools
import sys
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import timm
import torch
import torchvision

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from latencygui.records.source import parse_arch
from latencygui.worker.runtimes.torch.architectures.evidence import Evidence
from latencygui.worker.runtimes.torch.architectures.keys import Weights
from latencygui.worker.runtimes.torch.architectures.libraries import find_architecture, task_of
from latencygui.worker.runtimes.torch.architectures.recognising import fit_named, recognise


def state_dict_of(library: str, name: str) -> dict[str, Any]:
    """Makes empty tensors with the keys and shapes of the library's own builder, not ours."""

    def build() -> torch.nn.Module:
        if library == "timm":
            return timm.create_model(name)
        has_backbone = task_of(name) in ("detection", "segmentation")
        return torchvision.models.get_model(
            name, **{"weights_backbone": None} if has_backbone else {}
        )

    if name.startswith("quantized_"):
        return dict(torchvision.models.get_model(name, quantize=True).state_dict())
    try:
        with torch.device("meta"):
            model = build()
    except (NotImplementedError, RuntimeError):
        model = build()
    return {key: torch.empty(t.shape, dtype=t.dtype) for key, t in model.state_dict().items()}


def recognition_outcome(library: str, name: str) -> str:
    state = state_dict_of(library, name)
    built = recognise(Evidence("model.pt"), Weights(state), 0, lambda stage: None)
    offered = built.arch_choices or (built.architecture,)
    own = [text for text in offered if text.partition("(")[0] == f"{library}:{name}"]
    if not own:
        raise LookupError(f"taken for {', '.join(offered)}")
    is_first = own[0] == built.architecture
    if not is_first:
        architecture = find_architecture(parse_arch(own[0]))
        built = fit_named(architecture, Weights(state))
    if built.model.state_dict().keys() != state.keys():
        raise LookupError("loaded with other keys")
    if any(t.is_meta for t in itertools.chain(built.model.parameters(), built.model.buffers())):
        raise LookupError("tensors were left on the meta device")
    return "the only choice" if len(offered) == 1 else "first choice" if is_first else "offered"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--library", choices=("torchvision", "timm"))
    parser.add_argument("--every", type=int, default=1, help="try every Nth model only")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for library, module in (("torchvision", torchvision), ("timm", timm)):
        if options.library not in (None, library):
            continue
        names = (timm if library == "timm" else torchvision.models).list_models()[:: options.every]
        outcomes: Counter[str] = Counter()
        for name in names:
            try:
                outcomes[recognition_outcome(library, name)] += 1
            except Exception as error:
                print(f"  {library}:{name} failed: {error!s:.200}", flush=True)
        passed = sum(outcomes.values())
        print(
            f"{library} {module.__version__}: {passed} of {len(names)}, {dict(outcomes)}",
            flush=True,
        )


if __name__ == "__main__":
    main()
