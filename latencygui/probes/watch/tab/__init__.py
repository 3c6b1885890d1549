"""Runs a script of the user's, and shows which of its lines cost the time."""

from latencygui.engine.engine import Engine
from latencygui.probes.watch.result import Watch
from latencygui.probes.watch.spec import WatchOptions
from latencygui.records.recording import Result
from latencygui.records.script import Script
from latencygui.text.wording import duration
from latencygui.ui.widgets.basic import captioned
from latencygui.ui.widgets.code_view import CodeView
from latencygui.ui.widgets.probe_tab import ProbeTab
from latencygui.ui.widgets.script_fields import ScriptFields


class Tab(ProbeTab[Watch]):
    kind = "watch"
    run_text = "Watch"
    purpose = "Which line of your script really costs the time? Choose it, and it runs unchanged."
    needs_model = False

    def __init__(self, engine: Engine) -> None:
        fields, lines = ScriptFields(), CodeView("The statements of a pass")
        controls = [
            *captioned("Script", fields.script),
            *captioned("Arguments", fields.arguments),
            *captioned("Folder", fields.folder),
        ]
        super().__init__(engine, lines, controls)
        self.fields, self.lines = fields, lines

    def options(self) -> WatchOptions:
        return WatchOptions(self.fields.read())

    def take_script(self, script: Script, is_foreign: bool = False) -> None:
        self.fields.show_script(script)
        if not is_foreign:
            self.start()

    def show_result(self, result: Result[Watch]) -> None:
        rows = (f"{duration(each.cost_ms):>9}  {each.source}" for each in result.data.statements)
        self.lines.show_code("\n".join(rows))
