"""Parses the command line, and turns its flags into settings, limits and a model request."""

import dataclasses
import functools
import itertools
from argparse import ArgumentParser, BooleanOptionalAction, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NoReturn

from latencygui.cli.probe_command import ProbeCommand
from latencygui.probes import PROBES
from latencygui.records.errors import Failure
from latencygui.records.model import RUNTIMES, ModelRequest
from latencygui.records.place import Place, anchored
from latencygui.records.settings import DTYPES, OPTIONS, TOKEN_OPTIONS, Limits, Option, Settings
from latencygui.records.source import names_line
from latencygui.records.speedups import SPEEDUPS, split_names
from latencygui.records.version import VERSION
from latencygui.storage.atomic import typed_path

_MODEL = (
    "a checkpoint, FILE.onnx, FILE.py:NAME, SCRIPT.py:LINE (with the script's arguments last, "
    "after --), torchvision:NAME, timm:NAME, hf:REPO or demo:rollout"
)
_PYTHON = "the worker's interpreter, or its environment's folder; it needs torch and numpy"
_SETTINGS = {field.name for field in dataclasses.fields(Settings)}
_COMMANDS = {
    "run": "Measure a model with no window.",
    "report": "Summarise or export a recording.",
    **{kind: probe.summary for kind, probe in PROBES.items()},
    "doctor": "What this machine can do, and what is missing.",
    "launcher": "Put latencygui in this user's Linux desktop menu.",
}


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Failure("usage", f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")


def parse(words: Sequence[str]) -> Namespace:
    ours = list(itertools.takewhile("--".__ne__, words))
    takes_script = bool(words) and words[0] in PROBES and PROBES[words[0]].runs_script
    if takes_script or not any(map(names_line, ours)):
        return _parse(words)
    try:
        arguments = _parse(ours)
    except Failure as failure:
        hint = " The script's own go last, after --." if "Unrecognized" in failure.text else ""
        raise Failure("usage", failure.text + hint) from failure
    arguments.script_arguments = words[len(ours) + 1 :]
    return arguments


def _parse(words: Sequence[str]) -> Namespace:
    if not words or words[0] not in _COMMANDS:
        return parser_of("window").parse_args(words, Namespace(command="window"))
    command, parser = words[0], parser_of(words[0])
    is_mixed = command in PROBES and PROBES[command].part("command").COMMAND.takes_several_models
    read = parser.parse_intermixed_args if is_mixed else parser.parse_args
    return read(words[1:], Namespace(command=command))


def parser_of(command: str) -> ArgumentParser:
    if command == "window":
        return _window_parser()
    parser = _Parser(f"latencygui {command}", description=_COMMANDS[command], allow_abbrev=False)
    if command == "run":
        parser.add_argument("model", metavar="MODEL", help=_MODEL)
        _add_measuring_options(parser, command)
    elif command == "report":
        parser.add_argument("recording", type=typed_path, metavar="FILE.latency")
        _add_output_options(parser, command)
    elif command == "doctor":
        _add_place_options(parser.add_argument)
        parser.add_argument("--json", action="store_true", help="print one JSON document")
    elif command == "launcher":
        parser.add_argument("--remove", action="store_true", help="take it out again")
    else:
        _add_probe_options(parser, command, PROBES[command].part("command").COMMAND)
    return parser


def _window_parser() -> ArgumentParser:
    listing = "".join(f"\n  latencygui {name:10} {text}" for name, text in _COMMANDS.items())
    parser = _Parser(
        "latencygui",
        description="Open the window; with a model, start measuring at once.",
        epilog=f"other commands, each with its own --help:{listing}",
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("model", nargs="?", metavar="MODEL", help=f"{_MODEL}; or a recording")
    parser.add_argument("--version", action="version", version=VERSION)
    _add_measuring_options(parser, "window")
    return parser


def _add_model_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("model").add_argument
    add("--device", help="cpu, cuda[:N], mps, xpu or cpu-queue (default: the best real one)")
    add(
        "--input",
        dest="inputs",
        action="append",
        default=[],
        metavar="SHAPE[:DTYPE]",
        help="once per argument; also NAME=SHAPE[:DTYPE], or an array, image, WAV or text file",
    )
    add(
        "--dtype",
        metavar="DTYPE",
        help=f"{', '.join(DTYPES)} (default: the model's own; a file is float32 on a CPU)",
    )
    add("--arch", metavar="MODEL", help="the architecture that a weights file belongs to")
    add("--weights", metavar="KEY", help="which weights of a file or folder, such as ema or vae")
    add("--trust", action="store_true", help="let the file run its own code")
    add("--runtime", choices=RUNTIMES, help="onnxruntime exports a torch model to ONNX first")


def _add_setting_options(parser: ArgumentParser, keys: Collection[str]) -> None:
    add = parser.add_argument_group("loop").add_argument
    for option in (each for each in OPTIONS if each.key in keys):
        _add_option(add, option)
    if "generate" in keys:
        add = parser.add_argument_group("language and speech models").add_argument
        for option in (each for each in TOKEN_OPTIONS if each.key in {*keys, "prompt_tokens"}):
            _add_option(add, option)
        add("--prompt", metavar="TEXT", help="generate from this text")
        add("--prompt-file", metavar="FILE", help="a UTF-8 text, or a WAV")
    if "speedups" in keys:
        add = parser.add_argument_group("speed-ups").add_argument
        text = f"as `latencygui tune` finds them: {', '.join(SPEEDUPS)}"
        add("--speedups", type=split_names, default=(), metavar="NAME+NAME", help=text)


def _add_option(add: Callable[..., object], option: Option) -> None:
    key, default = option.key, getattr(Settings, option.key)
    if option.kind == "switch":
        text = f"{option.help} On by default." if default else option.help
        add(option.flag, dest=key, action=BooleanOptionalAction, default=default, help=text)
    else:
        kind = int if option.kind == "int" else float
        add(option.flag, dest=key, type=kind, default=default, metavar="N", help=option.help)


def _add_measuring_options(parser: ArgumentParser, command: str) -> None:
    _add_model_options(parser)
    _add_setting_options(parser, _SETTINGS)
    add = parser.add_argument_group("limits and host").add_argument
    add("--iterations", type=int, metavar="N", help="stop after N calls, the first included")
    add("--seconds", type=float, metavar="S", help="stop S seconds after the first call")
    add("--in-process", action="store_true", help="run the loop on a thread of this process")
    _add_worker_options(add)
    _add_output_options(parser, command)


def _add_probe_options(parser: ArgumentParser, command: str, probe: ProbeCommand) -> None:
    if not PROBES[command].runs_script:
        parser.add_argument("model", metavar="MODEL", help=_MODEL)
        _add_model_options(parser)
        _add_setting_options(parser, probe.settings)
    _add_worker_options(parser.add_argument_group("worker").add_argument)
    _add_output_options(parser, command)
    probe.add_arguments(parser)


def _add_worker_options(add: Callable[..., object]) -> None:
    text = "limit for one call or load (600)"
    add("--timeout", type=float, default=Limits.timeout_s, metavar="S", help=text)
    _add_place_options(add)
    add("--send", action="store_true", help="with --via, copy MODEL and input files from here")


def _add_place_options(add: Callable[..., object]) -> None:
    add("--python", metavar="PATH", help=_PYTHON)
    text = "measure through a command, such as 'ssh board'; MODEL and --python are then paths there"
    add("--via", metavar="PREFIX", help=text)


def _add_output_options(parser: ArgumentParser, command: str) -> None:
    add = parser.add_argument_group("output").add_argument
    add_file = functools.partial(add, type=_output_path, metavar="FILE")
    if command in PROBES and not PROBES[command].times_passes:
        add_file("--csv", help="write the table")
    else:
        add_file("--csv", help="write one row per iteration")
        add_file("--summary-csv", help="write one row per run")
        add_file("--spans-csv", help="write one row per token, or per statement of a script")
    add_file("--html", help="write a self-contained report")
    add("--decimal-comma", action="store_true", help="use semicolons and decimal commas in CSV")
    add(
        "--keep-private",
        action="store_true",
        help="leave your home folder, secrets, and a script's arguments and output in files",
    )
    if command == "report":
        add("--markdown", action="store_true", help="print a summary to paste into a bug report")
    else:
        add_file("--save", metavar="FILE.latency", help="write the recording as it grows")
    if command != "window":
        add("--json", action="store_true", help="print one JSON document, and nothing else")


def _output_path(text: str) -> Path:
    return typed_path(text).absolute()  # A model in this process may change the working folder.


def place_of(arguments: Namespace) -> Place:
    via, python, sends = (vars(arguments).get(key) for key in ("via", "python", "send"))
    if vars(arguments).get("in_process") and (via or python):
        flag = "--via" if via else "--python"
        raise Failure("usage", f"{flag} names a worker, and --in-process has none. Drop one.")
    if via == "":  # An unset variable must not have this machine measured in another's place.
        raise Failure("usage", "--via is empty. Give a command, such as 'ssh board'.")
    return Place(via or "", python or "", bool(sends))


def settings_of(arguments: Namespace) -> Settings:
    values = {key: value for key, value in vars(arguments).items() if key in _SETTINGS}
    if values.get("prompt_file"):
        values["prompt_file"] = anchored(values["prompt_file"])
    return Settings(**{**values, "inputs": tuple(values.get("inputs", ()))}).check()


def limits_of(arguments: Namespace) -> Limits:
    limits = Limits.for_command(arguments.iterations, arguments.seconds, arguments.timeout)
    if arguments.command == "window" and limits.until_precise:
        return Limits(timeout_s=limits.timeout_s)
    return limits


def request_of(arguments: Namespace) -> ModelRequest:
    own = tuple(vars(arguments).get("script_arguments", ()))
    return ModelRequest(
        arguments.model,
        arguments.arch,
        arguments.weights,
        arguments.trust,
        script_arguments=own,
        runtime=arguments.runtime,
    )
