"""Holds the window. `shell/main_window.py` joins its parts."""

import os

# Otherwise pyqtgraph would bind to another Qt that the user's code has imported.
os.environ["PYQTGRAPH_QT_LIB"] = "PySide6"
