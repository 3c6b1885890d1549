"""Starts the relay: `python start.py CACHE VIA`. An old Python gets as far as saying so."""

import platform
import runpy
import sys
from pathlib import Path

if __name__ == "__main__":
    if sys.version_info < (3, 10):  # noqa: UP036
        found = sys.executable + " is Python " + platform.python_version()
        sys.exit(found + ". Name one with 3.10 or later and torch, with --python.")
    package = Path(__file__).resolve().parent.parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != package / "relay"]
    sys.path.append(str(package.parent / "extras"))
    runpy.run_path(str(package / "worker" / "launch.py"))["import_own_package"]()
    from latencygui.relay.serving import serve

    serve(Path(sys.argv[1]), sys.argv[2])
