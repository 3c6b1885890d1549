"""Runs `latencygui doctor`."""

import argparse

from latencygui.cli.output import print_json
from latencygui.doctor.examine import examine
from latencygui.export.json_document import header
from latencygui.records import place
from latencygui.records.plain import to_plain
from latencygui.records.recording import Recording
from latencygui.records.version import VERSION
from latencygui.text.terminal import printable


def doctor(arguments: argparse.Namespace) -> int:
    """Prints what it finds. No finding is a failure: a server without a display is in order."""
    found = examine(place.current)
    if arguments.json:
        document = {
            **header(Recording(), None),
            "latencygui": VERSION,
            "devices": found.devices,
            "opens_window": found.opens_window,
            "checks": [to_plain(check) for check in found.checks],
            "facts": {"worker": to_plain(found.worker), "desktop": to_plain(found.desktop)},
        }
        print_json(document)
    else:
        print(printable(found.as_text()))
    return 0
