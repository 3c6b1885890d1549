"""The command line."""

import argparse
import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from latencygui.cli.probe_command import ProbeCommand
from latencygui.probes import PROBES
from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.records.settings import DTYPES, OPTIONS, Limits, Option, Settings
from latencygui.records.speedups import SPEEDUPS, split_names
from latencygui.records.version import VERSION
from latencygui.storage.atomic import typed_path

_MODEL = "a checkpoint, FILE.py:NAME, torchvision:NAME, timm:NAME, hf:REPO or demo:rollout"
_PYTHON = "the worker's interpreter, or its environment's folder; it needs torch and numpy"
_COMMANDS = {
    "run": "Measure a model with no window.",
    "report": "Summarise or export a recording.",
    **{kind: probe.summary for kind, probe in PROBES.items()},
    "doctor": "What this machine can do, and what is missing.",
    "launcher": "Put latencygui in this user's Linux desktop menu.",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Failure("usage", f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")


def parse(words: Sequence[str]) -> argparse.Namespace:
    command = words[0] if words and words[0] in _COMMANDS else "window"
    if command == "window":
        listing = "".join(f"\n  latencygui {name:10} {text}" for name, text in _COMMANDS.items())
        parser = _Parser(
            "latencygui",
            description="Open the window; with a model, start measuring at once.",
            epilog=f"other commands, each with its own --help:{listing}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        parser.add_argument("model", nargs="?", metavar="MODEL", help=f"{_MODEL}; or a recording")
        parser.add_argument("--version", action="version", version=VERSION)
    else:
        parser = _Parser(
            f"latencygui {command}", description=_COMMANDS[command], allow_abbrev=False
        )
        words = words[1:]
    if command in ("doctor", "launcher"):
        _add_machine_options(parser, command)
        return parser.parse_args(words, argparse.Namespace(command=command))
    if command in PROBES:
        probe: ProbeCommand = PROBES[command].part("command").COMMAND
        _add_probe_options(parser, probe, takes_model=not PROBES[command].runs_script)
        read = parser.parse_intermixed_args if probe.takes_several_models else parser.parse_args
        return read(words, argparse.Namespace(command=command))
    if command == "run":
        parser.add_argument("model", metavar="MODEL", help=_MODEL)
    if command == "report":
        parser.add_argument("recording", type=typed_path, metavar="FILE.latency")
    else:
        _add_model_options(parser)
        _add_loop_options(parser)
    _add_output_options(parser, command)
    return parser.parse_args(words, argparse.Namespace(command=command))


def _output_path(text: str) -> Path:
    return typed_path(text).absolute()  # a model in this process may change the working folder


def _add_model_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("model").add_argument
    add("--device", help="cpu, cuda[:N], mps, xpu or cpu-queue (default: the best real one)")
    add(
        "--input",
        dest="inputs",
        action="append",
        default=[],
        metavar="SHAPE[:DTYPE]",
        help="once per argument; also NAME=SHAPE[:DTYPE], or a .npy, .pt or image file",
    )
    add(
        "--dtype",
        metavar="DTYPE",
        help=f"{', '.join(DTYPES)} (default: the model's own; a file is float32 on a CPU)",
    )
    add("--arch", metavar="MODEL", help="the architecture that a weights file belongs to")
    add("--weights", metavar="KEY", help="which of a checkpoint's sets of weights, such as ema")
    add("--trust", action="store_true", help="let the file run its own code")


def _add_options(parser: argparse.ArgumentParser, options: Sequence[Option]) -> None:
    add = parser.add_argument_group("loop").add_argument
    for option in options:
        default = getattr(Settings, option.key)
        if option.kind == "switch":
            action = argparse.BooleanOptionalAction
            text = option.help + " On by default." * bool(default)
            add(option.flag, dest=option.key, action=action, default=default, help=text)
        else:
            kind = int if option.kind == "int" else float
            add(
                option.flag,
                dest=option.key,
                type=kind,
                default=default,
                metavar="N",
                help=option.help,
            )


def _add_speedups_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument_group("speed-ups").add_argument(
        "--speedups",
        type=split_names,
        default=(),
        metavar="NAME+NAME",
        help=f"as `latencygui tune` finds them: {', '.join(SPEEDUPS)}",
    )


def _add_loop_options(parser: argparse.ArgumentParser) -> None:
    _add_options(parser, OPTIONS)
    _add_speedups_option(parser)
    add = parser.add_argument_group("limits and host").add_argument
    add("--iterations", type=int, metavar="N", help="stop after N calls, the first included")
    add("--seconds", type=float, metavar="S", help="stop S seconds after the first call")
    add("--in-process", action="store_true", help="run the loop on a thread of this process")
    _add_worker_options(add)


def _add_worker_options(add: Callable[..., object]) -> None:
    add(
        "--timeout", type=float, default=600.0, metavar="S", help="limit for one call or load (600)"
    )
    add("--python", metavar="PATH", help=_PYTHON)


def _add_machine_options(parser: argparse.ArgumentParser, command: str) -> None:
    if command == "launcher":
        parser.add_argument("--remove", action="store_true", help="take it out again")
    else:
        parser.add_argument("--python", metavar="PATH", help=_PYTHON)
        parser.add_argument("--json", action="store_true", help="print one JSON document")


def _add_probe_options(
    parser: argparse.ArgumentParser, probe: ProbeCommand, takes_model: bool
) -> None:
    if takes_model:
        parser.add_argument("model", metavar="MODEL", help=_MODEL)
        _add_model_options(parser)
        _add_options(parser, [each for each in OPTIONS if each.key in probe.settings])
        if "speedups" in probe.settings:
            _add_speedups_option(parser)
    _add_worker_options(parser.add_argument_group("worker").add_argument)
    _add_output_options(parser, "probe")
    probe.add_arguments(parser)


def _add_output_options(parser: argparse.ArgumentParser, command: str) -> None:
    add = parser.add_argument_group("output").add_argument
    if command == "probe":
        add("--csv", type=_output_path, metavar="FILE", help="write the table")
    else:
        add("--csv", type=_output_path, metavar="FILE", help="write one row per iteration")
        add("--summary-csv", type=_output_path, metavar="FILE", help="write one row per run")
    add("--html", type=_output_path, metavar="FILE", help="write a self-contained report")
    add("--decimal-comma", action="store_true", help="use semicolons and decimal commas in CSV")
    add(
        "--keep-private",
        action="store_true",
        help="leave your home folder, and a script's arguments and output, in what is written",
    )
    if command != "report":
        add(
            "--save",
            type=_output_path,
            metavar="FILE.latency",
            help="write the recording as it grows",
        )
    else:
        add("--markdown", action="store_true", help="print a summary to paste into a bug report")
    if command != "window":
        add("--json", action="store_true", help="print one JSON document, and nothing else")


def settings_of(arguments: argparse.Namespace) -> Settings:
    keys = vars(arguments).keys() & {field.name for field in dataclasses.fields(Settings)}
    values = {key: getattr(arguments, key) for key in keys}
    return Settings(**{**values, "inputs": tuple(values.get("inputs", ()))}).check()


def limits_of(arguments: argparse.Namespace) -> Limits:
    limits = Limits.for_command(arguments.iterations, arguments.seconds, arguments.timeout)
    if arguments.command == "window" and limits.until_precise:
        return Limits(timeout_s=limits.timeout_s)
    return limits


def request_of(arguments: argparse.Namespace) -> ModelRequest:
    return ModelRequest(arguments.model, arguments.arch, arguments.weights, arguments.trust)
