"""Names the files of a winner's folder, for the worker that makes them and for `--out`."""

from latencygui.records.export_code import EXAMPLE_FILE, ONNX_FILE, PACKAGE_FILE

RUN_FILE, CODE_FILE = "run.py", "speed_up.py"
COPY_PREFIX = "copy-of-"  # The name of a checkpoint or an input file follows it.
_FIXED = {RUN_FILE, CODE_FILE, EXAMPLE_FILE, ONNX_FILE, f"{ONNX_FILE}.data", PACKAGE_FILE}


def is_winners_file(name: str) -> bool:
    """Tells whether a folder may get this name. Some file systems ignore its case."""
    return name.lower() in _FIXED or name.lower().startswith(COPY_PREFIX)
