"""The window."""

import os

# Or pyqtgraph would bind to another Qt that the user's code has imported.
os.environ["PYQTGRAPH_QT_LIB"] = "PySide6"
