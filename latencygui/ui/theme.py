"""Defines the colours and fonts. The series' Okabe-Ito hues suit colour-blind eyes."""

from dataclasses import dataclass

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QFont, QFontDatabase, QGuiApplication, QPalette
from PySide6.QtWidgets import QApplication

HIGHLIGHT = "#e6b800"
SCHEMES = ("System", "Light", "Dark")


@dataclass(frozen=True)
class Theme:
    window: str
    card: str
    line: str
    text: str
    muted: str
    accent: str
    alert: str
    alert_card: str
    stopwatch: str
    truth: str
    wait: str
    after: str


LIGHT = Theme(
    window="#f1f3f5",
    card="#ffffff",
    line="#d3d8de",
    text="#1a1f24",
    muted="#5b6570",
    accent="#0072b2",
    alert="#b3261e",
    alert_card="#fdeeed",
    stopwatch="#c85500",
    truth="#0072b2",
    wait="#009e73",
    after="#cc79a7",
)
DARK = Theme(
    window="#181b1f",
    card="#22262b",
    line="#3b424a",
    text="#e8eaed",
    muted="#a0a9b3",
    accent="#1479b8",
    alert="#f2918a",
    alert_card="#3a2526",
    stopwatch="#f58b3d",
    truth="#56b4e9",
    wait="#1fb58a",
    after="#d58ab4",
)


def current_theme() -> Theme:
    return DARK if QGuiApplication.palette().window().color().lightness() < 128 else LIGHT


def apply_scheme(scheme: str) -> None:
    system_is_dark = QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
    theme = DARK if scheme == "Dark" or (scheme == "System" and system_is_dark) else LIGHT
    palette, role = QPalette(QColor(theme.card), QColor(theme.window)), QPalette.ColorRole
    for roles, colour in (
        ((role.Base, role.Button, role.ToolTipBase), theme.card),
        ((role.AlternateBase,), theme.window),
        ((role.WindowText, role.Text, role.ButtonText, role.ToolTipText), theme.text),
        ((role.PlaceholderText,), theme.muted),
        ((role.Highlight,), theme.accent),
        ((role.HighlightedText,), "#ffffff"),
        ((role.Link,), theme.truth),
    ):
        for each in roles:
            palette.setColor(each, QColor(colour))
    for each in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, each, tinted(theme.muted, 0.7))
    QApplication.setStyle("Fusion")  # It is the one style that honours a palette everywhere.
    QApplication.setPalette(palette)


def style_sheet(theme: Theme) -> str:
    # Fusion outlines these in a darker shade of the window, which a dark window hides.
    empty_boxes = f"""
    QCheckBox::indicator:unchecked:enabled, QRadioButton::indicator:unchecked:enabled {{
        width: 12px; height: 12px; border: 1px solid {theme.muted}; background: {theme.card}; }}
    QRadioButton::indicator:unchecked:enabled {{ border-radius: 7px; }}
    QRadioButton::indicator:checked:enabled {{
        width: 6px; height: 6px; border: 4px solid {theme.truth}; border-radius: 7px; }}
    """
    return f"""{empty_boxes if theme is DARK else ""}
    QFrame[role=card] {{
        background: {theme.card}; border: 1px solid {theme.line}; border-radius: 6px; }}
    QFrame[role=answer] {{
        background: {theme.card}; border: 1px solid {theme.line};
        border-left: 4px solid {theme.truth}; }}
    QFrame[role=alert] {{
        background: {theme.alert_card}; border: 1px solid {theme.alert}; border-radius: 6px; }}
    QFrame[role=lesson] {{
        background: {theme.card}; border: 2px solid {theme.accent}; border-radius: 6px; }}
    QLabel[role=muted] {{ color: {theme.muted}; }}
    QLabel[role=alert] {{ color: {theme.alert}; background: none; border: none; }}
    QLabel[role=stopwatch] {{ color: {theme.stopwatch}; }}
    QLabel[role=truth] {{ color: {theme.truth}; }}
    QPushButton[role=link] {{ color: {theme.truth}; border: 1px solid transparent; padding: 2px; }}
    QPushButton[role=link]:hover {{ text-decoration: underline; }}
    QPushButton[role=link]:focus {{ border-color: {theme.text}; }}
    QPushButton[role=primary] {{
        background: {theme.accent}; color: white; border: 2px solid {theme.accent};
        border-radius: 4px; padding: 3px 14px; font-weight: bold; }}
    QPushButton[role=primary]:focus {{ border-color: {theme.text}; }}
    QPushButton[role=primary]:disabled {{
        background: {theme.line}; border-color: {theme.line}; color: {theme.muted}; }}
    """


def tinted(colour: str, alpha: float) -> QColor:
    result = QColor(colour)
    result.setAlphaF(alpha)
    return result


def font(scale: float = 1.0, bold: bool = False, mono: bool = False) -> QFont:
    base = QGuiApplication.font()
    result = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont) if mono else QFont(base)
    if mono:
        result.setFamilies([result.family(), "DejaVu Sans Mono", "Menlo", "Consolas"])
    result.setPointSizeF(max(base.pointSizeF(), 6) * scale)
    result.setBold(bold)
    return result
