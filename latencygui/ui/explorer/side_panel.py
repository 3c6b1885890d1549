"""Holds what stands beside the plot: a run's figures, findings and code, and the small print."""

from pathlib import PureWindowsPath

from PySide6.QtWidgets import QTabWidget, QWidget

from latencygui.engine.status import Status
from latencygui.findings.run_report import RunReport
from latencygui.records.recording import Conditions
from latencygui.text.wording import caveats, parameter_count
from latencygui.ui.explorer.code_panel import CodePanel
from latencygui.ui.explorer.findings_panel import FindingsPanel
from latencygui.ui.explorer.headline import Headline
from latencygui.ui.explorer.tokens_panel import TokensPanel
from latencygui.ui.widgets.basic import column
from latencygui.ui.widgets.flags import without_flags
from latencygui.ui.widgets.scrolling import SmallPrint

FINDINGS, TOKENS, CODE = range(3)


class SidePanel(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.headline = Headline()
        self.findings, self.tokens, self.code = FindingsPanel(), TokensPanel(), CodePanel()
        self.notes = SmallPrint("About the model and the run", most_lines=4)
        self.pages = QTabWidget()
        self.pages.tabBar().setAccessibleName("Findings, tokens or code")
        self.pages.addTab(self.findings, "Findings")
        self.pages.addTab(self.tokens, "Tokens")
        self.pages.addTab(self.code, "Code")
        self.pages.setTabVisible(TOKENS, False)
        policy = self.pages.sizePolicy()
        policy.setRetainSizeWhenHidden(True)
        self.pages.setSizePolicy(policy)
        self.setLayout(column(self.headline, (self.pages, 1), self.notes, spacing=4))
        self.setMinimumWidth(self.fontMetrics().horizontalAdvance("0") * 40)

    def show_report(self, report: RunReport | None, status: Status) -> None:
        conditions = report.summary.conditions if report else None
        is_script = conditions is not None and conditions.is_script
        self.headline.show_report(report, status.is_opened)
        self.headline.profile.setVisible(
            status.can_profile_busy_time and report is status.reports[-1]
        )
        has_figures = report is not None and report.summary.timer_ms is not None
        findings = report.findings if report and has_figures else None
        self.findings.show_findings(findings, can_try=not status.is_opened)
        self.pages.setTabText(FINDINGS, f"Findings ({len(findings)})" if findings else "Findings")
        has_tokens = bool(
            report and (report.summary.times_tokens or report.summary.observations.text)
        )
        if has_tokens != self.pages.isTabVisible(TOKENS):
            if self.pages.currentIndex() != CODE:
                self.pages.setCurrentIndex(TOKENS if has_tokens else FINDINGS)
            self.pages.setTabVisible(TOKENS, has_tokens)
        if report and has_tokens:
            self.tokens.show_report(report)
        self.code.show_loop(None if is_script else conditions)
        self.pages.setVisible(not is_script)
        self.notes.setText(without_flags(_describe_model(status, conditions)))


def _describe_model(status: Status, conditions: Conditions | None) -> str:
    recording = status.recording
    model = conditions.model if conditions else recording.model
    if model is None:
        return ""
    if conditions and conditions.is_script:
        return f"A call here is one pass of {model.name}. Its lines and findings are under Watch."
    facts = [PureWindowsPath(model.source).name]  # This knows both kinds of slash.
    architecture, _, arguments = model.architecture.partition("(")
    if architecture and model.source not in (architecture, model.architecture):
        facts.append(architecture)
    if arguments and model.architecture != model.source:
        facts[-1] += f" ({arguments}"  # Without the space, it would be too long to wrap.
    facts.append(parameter_count(model.parameters))
    if conditions is None:
        return " ".join([f"{', '.join(facts)}.", *model.notes])
    if model.stored_dtype and model.stored_dtype != conditions.settings.dtype:
        facts.append(f"stored as {model.stored_dtype}")
    if conditions.workload.input_origin:
        facts.append(f"input: {conditions.workload.input_origin}")
    text = " ".join([f"{', '.join(facts)}.", *caveats(conditions)])
    if not status.is_opened:
        return text
    torch = f" with torch {recording.environment.torch}" if recording.environment else ""
    return f"Recorded {recording.created[:10]} on {conditions.device.name}{torch}. {text}"
