"""Asks how a script is to be run: when its file is opened, and when a recording names it."""

from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFormLayout, QPlainTextEdit, QTabWidget, QWidget

from latencygui.records.errors import Failure
from latencygui.records.script import Script
from latencygui.ui.dialogs.architecture import ArchitectureDialog
from latencygui.ui.dialogs.base import Dialog
from latencygui.ui.dialogs.source_classes import is_program
from latencygui.ui.theme import font
from latencygui.ui.widgets.basic import STRETCH, Label, captioned, column
from latencygui.ui.widgets.script_fields import ScriptFields


class ScriptPanel(QWidget):
    """Shows a script's fields, and below them the whole command that they make."""

    chosen = Signal(Script)

    def __init__(self, script: Script, introduction: str) -> None:
        super().__init__()
        self.fields = fields = ScriptFields()
        fields.show_script(script)
        self.command = QPlainTextEdit(readOnly=True)
        self.command.setFont(font(0.9, mono=True))
        self.problem = Label(role="alert", wrap=True)
        self.problem.hide()
        form = QFormLayout()
        for title, field in (
            ("Script", fields.script),
            ("Arguments", fields.arguments),
            ("Working folder", fields.folder),
        ):
            form.addRow(*captioned(title, field))
            field.textChanged.connect(self._show_command)
        form.addRow(*captioned("This runs", self.command))
        self.setLayout(column(Label(introduction, wrap=True), form, self.problem, STRETCH))
        self._show_command()

    def choose(self) -> bool:
        """Emits the script, or says what is wrong with it and returns False."""
        try:
            script = self.fields.read()
        except Failure as failure:
            self.problem.setText(failure.text)
            self.problem.show()
            return False
        self.chosen.emit(script)
        return True

    def _show_command(self) -> None:
        fields = self.fields
        lines = [f"python {fields.script.text()} {fields.arguments.text()}"]
        lines += [f"in {folder}"] if (folder := fields.folder.text().strip()) else []
        # A stranger's blanks must not push anything out of sight.
        self.command.setPlainText("\n".join(" ".join(line.split()) for line in lines))


class ScriptDialog(Dialog):
    title = "Watch a script on the other machine"
    introduction = "The script runs unchanged, and you see which of its lines cost the time."

    def __init__(self, parent: QWidget, script: Script) -> None:
        super().__init__(parent, self.title)
        self.panel = ScriptPanel(script, self.introduction)
        self.run = self.add_accept_button("Run it")
        self.setLayout(column(self.panel, self.buttons, spacing=8, margin=14))
        self.resize(self.fontMetrics().height() * 38, self.fontMetrics().height() * 18)
        self.panel.fields.arguments.setFocus()

    def accept(self) -> None:
        if self.panel.choose():
            super().accept()


class ConfirmScriptDialog(ScriptDialog):
    title = "Run the recording's script?"
    introduction = (
        "A recording named this, and it runs with all your rights. Go on only if you know the "
        "script. A recording normally leaves out the arguments, so give those that it needs."
    )


class PythonFileDialog(ArchitectureDialog):
    """Offers to watch a .py file, or to time a model in it. It opens on the likelier one."""

    def __init__(self, parent: QWidget, script: Script) -> None:
        super().__init__(parent)
        path = Path(script.script)
        self.setWindowTitle(f"Open {path.name}")
        self.set_file(path)
        self.panel = ScriptPanel(script, ScriptDialog.introduction)
        self.pages = QTabWidget()
        self.pages.tabBar().setAccessibleName("What to do with the file")
        self.content.insertWidget(0, self.pages, 1)
        for page, title in ((self.panel, "Watch it run"), (self.model_page, "Time a model in it")):
            page.setContentsMargins(8, 8, 8, 8)
            self.pages.addTab(page, title)
        self.pages.currentChanged.connect(self._show_page)
        if not (script.arguments or is_program(path)) and self.answer():
            self.pages.setCurrentWidget(self.model_page)
        self._show_page()

    def show_watching(self) -> None:
        self.pages.setCurrentWidget(self.panel)

    def accept(self) -> None:
        if self.pages.currentWidget() is self.model_page:
            super().accept()
        elif self.panel.choose():
            self.reject()  # No model was chosen.

    def _show_page(self) -> None:
        watches = self.pages.currentWidget() is self.panel
        self.load.setText("Watch" if watches else "Load")
        self.load.setEnabled(watches or bool(self.answer()))
        (self.panel.fields.arguments if watches else self.classes).setFocus()
