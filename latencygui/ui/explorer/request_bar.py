"""Offers to time a model's generate(), and lets the user edit the request."""

from pathlib import Path, PureWindowsPath
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QLineEdit, QWidget

from latencygui.records.model import ModelInfo
from latencygui.records.settings import NO_REQUEST, TOKEN_OPTIONS, Settings
from latencygui.stats.summary import Summary
from latencygui.ui.dialogs.files import SOUND_FILTERS, TEXT_FILTERS, ask_to_open
from latencygui.ui.widgets.basic import ElidedLabel, button, captioned, row
from latencygui.ui.widgets.number_box import NumberBox

NEW_TOKENS = 32
LONGEST_PROMPT = 1 << 24  # Qt's own limit would cut a pasted text short without a word.
_OPTIONS = {option.key: option for option in TOKEN_OPTIONS}


class RequestBar(QWidget):
    changed = Signal(dict)

    def __init__(self) -> None:
        super().__init__()
        self._settings, self._model = Settings(), ModelInfo("", "")
        self._last_request: dict[str, Any] = {}  # Generating again goes on from it.
        self._shown_prompt = ""
        self._calls_generate = False  # It is kept, as a new run has no tokens at first.
        self._last_prompt: str | None = None  # It comes back when a file or a length is taken away.
        self.switch = button("", self.flip)
        self.hint = ElidedLabel(role="muted")
        self.new_tokens = NumberBox(_OPTIONS["generate"])
        self.new_tokens.setMinimum(1)
        self.prompt = QLineEdit()
        self.prompt.setMaxLength(LONGEST_PROMPT)
        self.choose_file = button("File…", self._ask_for_file)
        self.remove_file = button("Remove", lambda: self._replace_prompt("prompt_file", None))
        self.remove_file.setAccessibleName("Remove the prompt's file")
        self.length = NumberBox(_OPTIONS["prompt_tokens"])
        self.length.setMinimum(0)
        self.length.setSpecialValueText("–")
        self.fresh_lengths = QCheckBox(_OPTIONS["fresh_lengths"].label)
        self.fresh_lengths.setToolTip(_OPTIONS["fresh_lengths"].help)
        self._length_parts = captioned(f"or {_OPTIONS['prompt_tokens'].label}", self.length)
        caption, _ = captioned("Prompt", self.prompt)
        self.fields = QWidget()
        tokens = captioned(_OPTIONS["generate"].label, self.new_tokens)
        prompt = (caption, (self.prompt, 1), self.choose_file, self.remove_file)
        self.fields.setLayout(row(*tokens, *prompt, *self._length_parts))
        self.setLayout(row(self.switch, (self.fields, 1), self.fresh_lengths, (self.hint, 1)))
        self.new_tokens.edited.connect(lambda value: self._edit({"generate": value}))
        self.length.edited.connect(lambda value: self._replace_prompt("prompt_tokens", value))
        self.prompt.editingFinished.connect(self._report_prompt)
        self.fresh_lengths.clicked.connect(lambda on: self.changed.emit({"fresh_lengths": on}))
        self.hide()

    @property
    def is_generating(self) -> bool:
        return bool(self._settings.generate)

    @property
    def can_flip(self) -> bool:
        return self.switch.isVisibleTo(self) and self.isEnabled() and not self.isHidden()

    def flip(self) -> None:
        """Goes from one forward pass to generating, or back. A speed-up suits only one of them."""
        settings = self._settings
        if settings.generate:
            self._last_request = {key: getattr(settings, key) for key in NO_REQUEST}
            changes = NO_REQUEST
        else:
            changes = {"generate": NEW_TOKENS, "feedback": None, "vary_shapes": 0}
            changes |= self._last_request
        self.changed.emit({**changes, "speedups": ()})

    def show_request(
        self, model: ModelInfo | None, settings: Settings, last: Summary | None, is_recorded: bool
    ) -> None:
        """Shows what applies to the model. `last` is its latest run, which may have generated."""
        if model is None:
            self._settings = Settings()
            self.hide()
            return
        if model.source != self._model.source:
            self._last_request, self._last_prompt = {}, None
            self._calls_generate = False
            self.prompt.setModified(False)
        self._calls_generate |= bool(last and last.tokens and not model.can_generate)
        self._settings, self._model, is_on = settings, model, bool(settings.generate)
        # A model that cannot generate must still be able to stop trying.
        has_switch = not is_recorded and (model.can_generate or is_on)
        has_lengths = settings.fresh_lengths or (
            model.takes_text if is_on else self._calls_generate and not is_recorded
        )
        self.setVisible(has_switch or is_on or has_lengths)
        self.setEnabled(not is_recorded)
        self.switch.setVisible(has_switch)
        self.switch.setText("One forward pass" if is_on else "Generate tokens")
        self.fields.setVisible(is_on)
        self.hint.setVisible(not is_on)
        offer = "Times the model's own generate(): the first token, and each one after it."
        self.hint.setText(offer if has_switch else "Each call generates, so its tokens are timed.")
        self.fresh_lengths.setVisible(has_lengths)
        self.fresh_lengths.setChecked(settings.fresh_lengths)
        self.new_tokens.show_number(settings.generate)
        self.length.show_number(settings.prompt_tokens or 0)
        self._show_prompt(settings, model.takes_text)

    def _show_prompt(self, settings: Settings, takes_text: bool) -> None:
        for part in self._length_parts:
            part.setVisible(takes_text or bool(settings.prompt_tokens))
        self.remove_file.setVisible(bool(settings.prompt_file))
        self.prompt.setEnabled(takes_text or bool(settings.prompt))
        if settings.prompt_file:
            empty = f"from {PureWindowsPath(settings.prompt_file).name}"
        elif settings.prompt_tokens:
            empty = "random tokens"
        else:
            cure = "type a text" if takes_text else "choose a WAV"
            empty = f"the Input above; {cure} to use that instead"
        self.prompt.setPlaceholderText(empty)
        self._last_prompt = settings.prompt or self._last_prompt
        text = settings.prompt or ""
        if text != self._shown_prompt or not self.prompt.isModified():
            self._shown_prompt = text
            if text != self.prompt.text():
                self.prompt.setText(text)
                self.prompt.setCursorPosition(0)

    def _edit(self, changes: dict[str, Any]) -> None:
        if self.is_generating:  # A field also reports when it is hidden in mid-edit.
            self.changed.emit(changes)

    def _replace_prompt(self, key: str, value: str | int | None) -> None:
        self._edit({key: value} if value else {key: None, "prompt": self._last_prompt})

    def _report_prompt(self) -> None:
        if self.prompt.isModified():
            self._last_prompt = self.prompt.text() or None
            self._edit({"prompt": self._last_prompt})

    def _ask_for_file(self) -> None:
        def use(path: Path) -> None:
            self._replace_prompt("prompt_file", str(path))

        filters = TEXT_FILTERS if self._model.takes_text else SOUND_FILTERS
        ask_to_open(self.window(), "Choose the prompt", filters, use)
