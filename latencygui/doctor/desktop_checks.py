"""Judges whether the window can open, for a failed start-up and the doctor alike."""

import re

from latencygui.doctor.facts import Check, DesktopFacts
from latencygui.doctor.system_libraries import ALWAYS, install_command
from latencygui.text.wording import pip_install

PATH_VARIABLES = ("QT_PLUGIN_PATH", "QT_QPA_PLATFORM_PLUGIN_PATH")
WITHOUT_WINDOW = (
    "measure with `latencygui run MODEL --save FILE.latency`, and open that file on a desktop."
)


def check_desktop(facts: DesktopFacts) -> list[Check]:
    if not facts.started or facts.missing_packages:
        return why_no_window(facts)
    checks = [Check("window", "ok", f"The window opens: {facts.started}")]
    if facts.other_qts:
        text = (
            "OpenCV here brings Qt plugins of its own. They can clash with the window's under "
            "--in-process and explore()."
        )
        checks.append(Check("qt-clash", "note", text, "Replace it with its -headless package."))
    return checks


def why_no_window(facts: DesktopFacts) -> list[Check]:
    """Returns at least one cause, each with its cure."""
    if facts.missing_packages:
        names = " ".join(facts.missing_packages)
        text = f"The window needs {' and '.join(facts.missing_packages)}."
        return [Check("no-qt", "problem", text, f"Run: {pip_install(facts.interpreter, names)}")]
    known = [check for check in (_check_libraries(facts), _check_display(facts)) if check]
    return known or [_blame_qt(facts)]


def _check_libraries(facts: DesktopFacts) -> Check | None:
    needs_all = facts.uses_x11 or 'plugin "xcb"' in facts.said
    missing = [name for name in facts.missing_libraries if needs_all or name in ALWAYS]
    if not missing:
        return None
    text = f"The window needs system libraries that cannot be loaded: {', '.join(missing)}."
    cure = "Install them with this system's package manager."
    if facts.installer:
        cure = f"Run: sudo {' '.join(install_command(facts.installer, missing))}"
    return Check("qt-libraries", "problem", text, cure)


def _check_display(facts: DesktopFacts) -> Check | None:
    variables = facts.variables
    wanted, display = variables.get("QT_QPA_PLATFORM", ""), variables.get("DISPLAY")
    if facts.has_no_display or (facts.uses_x11 and not display):
        cure = f"Connect with `ssh -X`, or {WITHOUT_WINDOW}"
        return Check("no-display", "problem", "There is no display for the window.", cure)
    unknown = re.findall(r'Could not find the Qt platform plugin "(.*?)"', facts.said)
    if wanted and wanted.lower().startswith(tuple(unknown)) and "Available" in facts.said:
        choices = re.findall(r"Available platform plugins are: (.*?)\.?$", facts.said, re.MULTILINE)
        text = f"QT_QPA_PLATFORM is {wanted}, and Qt has no such platform."
        cure = f"Unset it, or choose from: {', '.join(sorted(choices[0].split(', ')))}."
        return Check("qt-platform", "problem", text, cure)
    if facts.display_is_silent or "wl_display" in facts.said:
        name = "DISPLAY" if facts.uses_x11 else "WAYLAND_DISPLAY"
        text = f"The display {name}={variables.get(name, '')} does not answer, or refuses us."
        cure = f"Start from a terminal of the desktop or of a new `ssh -X`, or {WITHOUT_WINDOW}"
        return Check("display-silent", "problem", text, cure)
    return None


def _blame_qt(facts: DesktopFacts) -> Check:
    lines = [line for line in facts.said.splitlines() if line.strip()]
    # Qt 6.5 and later blames xcb-cursor for every failure, and we have seen that it is there.
    said = next((line for line in lines if "xcb-cursor" not in line), "no reason given")[:400]
    text = f"Qt could not start ({said.rstrip('.')})."
    suspects = [name for name in (*PATH_VARIABLES, "LD_LIBRARY_PATH") if facts.variables.get(name)]
    is_clash = re.search(r"Qt_6|undefined symbol|incompatible Qt|libQt", facts.said)
    if suspects and (is_clash or suspects[0] in PATH_VARIABLES):
        cure = f"Another Qt's files may be in its way. Start without {' and '.join(suspects)}."
        return Check("qt-clash", "problem", text, cure)
    wanted = facts.variables.get("QT_QPA_PLATFORM")
    first = f"Unset QT_QPA_PLATFORM, which is {wanted}, or run" if wanted else "Run"
    reinstall = pip_install(facts.interpreter, "--force-reinstall PySide6-Essentials")
    return Check("qt-fails", "problem", text, f"{first}: {reinstall}")
