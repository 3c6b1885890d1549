"""Shows where a cold start goes, what cuts it, and the code that does."""

from PySide6.QtWidgets import QComboBox, QSpinBox, QTabWidget, QWidget

from latencygui.engine.engine import Engine
from latencygui.probes import BREAKDOWN
from latencygui.probes.coldstart import present as words
from latencygui.probes.coldstart.result import ColdStart, Remedy
from latencygui.probes.coldstart.spec import (
    DEFAULT_REMEDY_REPEATS,
    DEFAULT_REPEATS,
    MOST_REPEATS,
    REMEDIES,
    ColdStartOptions,
)
from latencygui.probes.coldstart.tab.tables import USUAL, ImportsTable, RemediesTable
from latencygui.probes.coldstart.tab.waterfall import Waterfall
from latencygui.records.recording import Result
from latencygui.text.wording import duration
from latencygui.ui.widgets.answer import NextStep
from latencygui.ui.widgets.basic import Label, button, captioned, card, column, keep_units, row
from latencygui.ui.widgets.code_view import CodeView
from latencygui.ui.widgets.probe_tab import ProbeTab

_USUAL_TEXT = "The loader as people usually write it. Choose a remedy to see what it changes."


class LoaderPanel(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.title = Label(bold=True, wrap=True)
        self.about = Label(role="muted", scale=0.92, wrap=True)
        self.text = CodeView("The loader as code")
        self.copy = button("Copy", self.text.copy_all)
        self.setLayout(column(row((self.title, 1), self.copy), self.about, self.text, spacing=3))

    def show_loader(self, data: ColdStart, remedy: Remedy | None) -> None:
        times, snippet = (remedy or data).times, (remedy or data).snippet
        about = words.explain_remedy(remedy) if remedy else _USUAL_TEXT
        if times and times.second_call_ms is not None:
            about += f" Over {words.count_processes(times)}; the second call took "
            about += f"{duration(times.second_call_ms)}."
        self.title.setText(words.remedy_title(remedy.id) if remedy else "The usual loader")
        self.about.setText(keep_units(about))
        usual = {line.strip() for line in data.snippet.split("\n")}
        lines = snippet.split("\n")
        changed = [number for number, line in enumerate(lines) if line.strip() not in usual]
        self.text.show_code(snippet, changed)


class Tab(ProbeTab[ColdStart]):
    kind = "coldstart"
    run_text = "Measure cold start"
    purpose = (
        "How long does a new process take to give its first result, and where does the time go?\n\n"
        "This starts fresh Python processes that load the model in the usual way, then tries each "
        "remedy and checks its outputs. It takes a minute or more; results appear as they come."
    )

    def __init__(self, engine: Engine) -> None:
        content = QWidget()
        repeats, remedy_repeats = (
            _spin_box(DEFAULT_REPEATS),
            _spin_box(DEFAULT_REMEDY_REPEATS),
        )
        which = QComboBox()
        which.addItem("All", list(REMEDIES))
        which.addItem("None", [])
        for name, text in REMEDIES.items():
            which.addItem(text.title, [name])
        which.currentIndexChanged.connect(
            lambda _: remedy_repeats.setEnabled(bool(which.currentData()))
        )
        controls = [
            *captioned("Processes", repeats),
            *captioned("Remedies", which),
            *captioned("Processes for each", remedy_repeats),
        ]
        super().__init__(engine, content, controls)
        self.repeats, self.which, self.remedy_repeats = repeats, which, remedy_repeats
        self._picked: str | None = None  # Until the user picks a remedy, the best is shown.

        self.caveats = Label(role="muted", scale=0.92, wrap=True)
        self.waterfall, self.remedies = Waterfall(), RemediesTable()
        self.imports, self.loader = ImportsTable(), LoaderPanel()
        self.remedies.currentItemChanged.connect(self._pick)
        beside = QTabWidget()
        beside.tabBar().setAccessibleName("The loader or the imports")
        self.loader.setContentsMargins(6, 4, 6, 4)
        beside.addTab(self.loader, "Loader")
        beside.addTab(self.imports, "Slowest imports")
        top = row((card(column(self.waterfall, margin=8)), 5), (beside, 4))
        content.setLayout(
            column((top, 5), (card(column(self.remedies, margin=2)), 3), self.caveats)
        )

    def options(self) -> ColdStartOptions:
        wanted = tuple(self.which.currentData() or ())
        return ColdStartOptions(self.repeats.value(), wanted, self.remedy_repeats.value())

    def start(self) -> None:
        self._picked = None
        super().start()

    def show_result(self, result: Result[ColdStart]) -> None:
        data, times = result.data, result.data.times
        over = words.count_processes(times)
        if spread := words.spread(times, times.total):
            over += f", which took {spread}"
        total = f"The first result comes {duration(times.total_ms)} after launch"
        self.answer.say(
            f"{total}, and {words.largest_part(times)}.",
            f"That is over {over}. {words.remedies_sentence(data)}",
        )
        self.caveats.setText(" ".join(data.notes))
        self.imports.show_imports(data.imports)
        self.remedies.show_remedies(data, self._picked or data.best or USUAL)
        self._show_chosen(data)

    def next_step(self, result: ColdStart) -> NextStep:
        if result.best is None:
            return self.lead_to(BREAKDOWN)
        return NextStep("Copy the faster loader", lambda: self._copy_loader(result.best))

    def _copy_loader(self, remedy: str | None) -> None:
        self.remedies.choose(remedy)
        self.loader.text.copy_all()
        self.announced.emit("Copied the loader's code")

    def _pick(self) -> None:
        self._picked = self.remedies.chosen
        if self.shown:
            self._show_chosen(self.shown.data)

    def _show_chosen(self, data: ColdStart) -> None:
        remedy = data.remedy(self.remedies.chosen)
        self.waterfall.show_loaders(data.times, remedy.times if remedy else None)
        self.loader.show_loader(data, remedy)


def _spin_box(value: int) -> QSpinBox:
    field = QSpinBox()
    field.setRange(1, MOST_REPEATS)
    field.setValue(value)
    return field
