"""Explains what the numbers mean, and lists the keys."""

import html
from collections.abc import Iterable

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QTabWidget, QTextBrowser, QWidget

from latencygui.records.settings import TOGGLES
from latencygui.text.glossary import FACTS_OF_RUNS, FIGURES, FIGURES_OF_PLOTS, FIGURES_OF_TOKENS
from latencygui.ui.dialogs.base import Button, Dialog
from latencygui.ui.widgets.basic import column

NUMBERS_PAGE, KEYS_PAGE = "Reading the numbers", "Keyboard shortcuts"
_INTRODUCTION = (
    "A GPU works behind a queue, so model(x) returns before the work is done. A stopwatch around "
    "it reads too little until the queue is full, and then jumps. The true cost does not move."
)
_ABOUT_RECORDINGS = (
    "Everything is recorded as it is measured. A recording that you do not save stays under "
    "File > Unsaved recordings until you delete it."
)


class HelpDialog(Dialog):
    def __init__(self, parent: QWidget, actions: Iterable[QAction]) -> None:
        super().__init__(parent, "Help", Button.Close)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose, False)  # The window reuses it.
        self.tabs = QTabWidget()
        self.pages: dict[str, QTextBrowser] = {}
        for title, text in ((NUMBERS_PAGE, _numbers_html()), (KEYS_PAGE, _keys_html(actions))):
            self.pages[title] = page = QTextBrowser()
            page.setHtml(text)
            page.setAccessibleName(title)
            self.tabs.addTab(page, title)
        self.setLayout(column(self.tabs, self.buttons, margin=10))
        line = self.fontMetrics().height()
        self.resize(line * 46, line * 38)

    def show_page(self, title: str) -> None:
        self.tabs.setCurrentWidget(self.pages[title])
        self.show()
        self.raise_()
        self.activateWindow()
        self.pages[title].setFocus(Qt.FocusReason.OtherFocusReason)


def _numbers_html() -> str:
    sections = {
        "The figures": FIGURES,
        "Generating": FIGURES_OF_TOKENS,
        "The toggles": {option.label: option.help for option in TOGGLES},
        "The plots": FIGURES_OF_PLOTS,
        "The table of runs": FACTS_OF_RUNS,
    }
    tables = (f"<h3>{title}</h3>{_table(terms.items())}" for title, terms in sections.items())
    recordings = f"<h3>Recordings</h3><p>{html.escape(_ABOUT_RECORDINGS)}</p>"
    return f"<p>{_INTRODUCTION}</p>{''.join(tables)}{recordings}"


def _keys_html(actions: Iterable[QAction]) -> str:
    rows = [
        (key, action.iconText().removesuffix("…"))
        for action in actions
        if (key := action.shortcut().toString(QKeySequence.SequenceFormat.NativeText))
    ]
    return f"{_table(rows)}<p>Single keys act on the tab in sight, and never while you type.</p>"


def _table(rows: Iterable[tuple[str, str]]) -> str:
    cells = (
        f"<tr><td width='22%'><b>{html.escape(term)}</b></td><td>{html.escape(text)}</td></tr>"
        for term, text in rows
    )
    return f"<table cellpadding='3' width='100%'>{''.join(cells)}</table>"
