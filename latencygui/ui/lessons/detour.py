"""Sees that a lesson or the demo, which choose a device and toggles, leave neither behind."""

from PySide6.QtCore import QObject, Signal

from latencygui.engine.engine import Engine
from latencygui.records.model import ModelRequest
from latencygui.records.settings import Settings


class Detour(QObject):
    ended = Signal()

    def __init__(self, parent: QObject, engine: Engine) -> None:
        super().__init__(parent)
        self._engine = engine
        self._own_settings: Settings | None = None
        self.request: ModelRequest | None = None  # the last that it opened

    def begin(self) -> None:
        """Puts the user's settings aside, unless an earlier lesson has done so."""
        self._own_settings = self._own_settings or self._engine.status.settings

    def open(self, source: str, settings: Settings) -> None:
        self.begin()
        self.request = ModelRequest(source)
        self._engine.open(self.request, **vars(settings))  # Each is set, so none is left over.

    def end(self) -> None:
        """Closes the lesson's model, and gives the user's settings back."""
        settings, self._own_settings = self._own_settings, None
        if settings:
            self._engine.start_over(settings)
            self.ended.emit()
