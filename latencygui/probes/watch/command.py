"""Defines the flags of `latencygui watch`."""

import argparse

from latencygui.cli.probe_command import ProbeCommand
from latencygui.probes.watch.result import Watch
from latencygui.probes.watch.spec import Toggles, WatchOptions
from latencygui.records.errors import Failure
from latencygui.records.script import Script, checked_script
from latencygui.records.settings import OPTIONS

_TOGGLES = {
    "synchronize": "wait for the GPU after each statement",
    "cuda_events": "let the GPU stamp each statement; on by default",
    "empty_cache": "call empty_cache() after each pass",
}


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] (SCRIPT | -m MODULE) [ARGS ...]"
    add = parser.add_argument_group("watch").add_argument
    add("--window", action="store_true", help="watch in the window")
    add("--loop", metavar="FILE:LINE", help="the loop or function that is the pass")
    text = "also mark this installed package; may be repeated"
    add("--include", action="append", default=[], metavar="PACKAGE", help=text)
    add("--fps", type=float, metavar="N", help="count the passes that miss this rate")
    add("--iterations", type=int, metavar="N", help="end the script after N passes")
    add("--seconds", type=float, metavar="S", help="end it S seconds after the first pass")
    for option in (each for each in OPTIONS if each.key in _TOGGLES):
        default, text = getattr(Toggles, option.key), _TOGGLES[option.key]
        switch = argparse.BooleanOptionalAction
        add(option.flag, dest=f"watch_{option.key}", action=switch, default=default, help=text)
    add("-m", dest="module", nargs=argparse.REMAINDER, help="run a module, as python -m does")
    parser.add_argument(
        "script",
        nargs=argparse.REMAINDER,
        metavar="SCRIPT",
        help="a Python script; naming it runs it. All that follows is its own",
    ).required = False


def _words(arguments: argparse.Namespace) -> list[str]:
    words = [*(arguments.module or ()), *arguments.script]
    return words[1:] if words[:1] == ["--"] else words


def _options(arguments: argparse.Namespace) -> WatchOptions:
    if not (words := _words(arguments)):
        raise Failure("usage", "Name a script, or a module with -m. See latencygui watch --help.")
    if arguments.module:
        script = Script(words[0], tuple(words[1:]), is_module=True)
    else:
        script = checked_script(words[0], words[1:], in_its_folder=False)
    toggles = Toggles(**{key: getattr(arguments, f"watch_{key}") for key in _TOGGLES})
    limits = (arguments.fps, arguments.iterations, arguments.seconds)
    return WatchOptions(script, arguments.loop, tuple(arguments.include), *limits, toggles).check()


COMMAND: ProbeCommand[Watch] = ProbeCommand(_add_arguments, _options, sources=_words)
