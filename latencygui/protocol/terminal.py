"""Lends a command's stdin, stdout and stderr to a worker, for the script that it runs."""

import os
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

_VARIABLE = "LATENCYGUI_TERMINAL"


def lending_options(descriptors: Sequence[int]) -> dict[str, Any]:
    """Returns the arguments for `Popen` that let the new process `borrow_terminal`."""
    options: dict[str, Any]
    if sys.platform == "win32":
        import msvcrt

        numbers = list(map(msvcrt.get_osfhandle, descriptors))
        for handle in numbers:
            os.set_handle_inheritable(handle, True)
        # A console's handles work only in a process that shares it.
        options = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
        options["startupinfo"] = subprocess.STARTUPINFO(lpAttributeList={"handle_list": numbers})
    else:
        numbers = list(descriptors)
        options = {"pass_fds": numbers}
    return options | {"env": os.environ | {_VARIABLE: " ".join(map(str, numbers))}}


def borrow_terminal() -> list[int]:
    """Returns the three descriptors, or none if nothing was lent."""
    numbers = list(map(int, os.environ.pop(_VARIABLE, "").split()))
    if sys.platform == "win32":
        import msvcrt

        return [msvcrt.open_osfhandle(handle, 0) for handle in numbers]
    return numbers
