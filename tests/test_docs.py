"""Holds the manual to the program: its commands, options, terms and links."""

import json
import re
import shlex

import pytest
from conftest import ROOT

from latencygui.cli.arguments import parse, parser_of, settings_of
from latencygui.probes import PROBES
from latencygui.records.settings import OPTIONS, TOKEN_OPTIONS
from latencygui.text.glossary import MEANINGS

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)
COMMANDS = ["window", "run", "report", *PROBES, "doctor", "launcher"]
GROUPS = {
    "the window": {"window"},
    "a MODEL": {"window", "run", *(kind for kind in PROBES if not PROBES[kind].runs_script)},
    "measuring": {"window", "run", *PROBES},
}


def text_of(page):
    return page.read_text("utf-8")


def blocks(page, language):
    return [body for name, body in FENCED.findall(text_of(page)) if name == language]


def prose(page):
    return FENCED.sub("", text_of(page))


def command_lines(page):
    """Gives the words after `latencygui`, in shell blocks and in running text."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    # In running text, capitals mark a pattern, and a command's bare name is only a name.
    quoted = re.findall(r"`(latencygui [^`]+)`", prose(page))
    lines += [line for line in quoted if line.islower() and re.search(r"\.\w", line)]
    split = (shlex.split(line, comments=True) for line in lines)
    return [words[1:] for words in split if words[:1] == ["latencygui"]]


def table_rows(page, heading):
    """Gives the cells of each row, of the tables whose first column has that heading."""
    for body in re.findall(rf"^\| {heading} \|.*\n\|-.*\n((?:\|.*\n)+)", text_of(page), re.M):
        for row in body.splitlines():
            yield [cell.strip() for cell in row[1:-1].split("|")]


def documented_options(command):
    """Gives each flag's default and description, from the shared tables and the command's own."""
    rows = [
        row
        for *row, takers in table_rows(DOCS / "commands.md", "Option")
        if any(command in GROUPS.get(name, {name.strip("`")}) for name in takers.split(", "))
    ]
    if command in PROBES or command == "launcher":
        rows += table_rows(DOCS / f"{command if command in PROBES else 'install'}.md", "Option")
    return {flag: rest for flags, *rest in rows for flag in re.findall(r"`(-[\w-]+)", flags)}


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        name, _, anchor = target.partition("#")
        yield (page.parent / name).resolve() if name else page, anchor


def test_every_command_line_is_accepted():
    lines = [words for page in PAGES for words in command_lines(page)]
    for words in lines:
        arguments = parse(words)
        if arguments.command in ("sweep", "coldstart"):  # These check their own without a file.
            PROBES[arguments.command].part("command").COMMAND.options(arguments)
        settings_of(arguments)
    assert {parse(words).command for words in lines} >= set(COMMANDS) - {"launcher"}


@pytest.mark.parametrize("command", COMMANDS)
def test_the_option_tables_agree_with_the_parser(command):
    documented = documented_options(command)
    actions = {a.option_strings[0]: a for a in parser_of(command)._actions if a.option_strings}
    assert documented.keys() == actions.keys() - {"-h"}
    for flag, (default, _) in documented.items():
        value = actions[flag].default
        if isinstance(value, bool):
            assert default == ("on" if value else "off"), flag
        elif isinstance(value, int | float):
            assert default == f"{value:g}", flag


def test_the_limits_are_those_that_are_enforced():
    documented = documented_options("run")
    for option in (each for each in (*OPTIONS, *TOKEN_OPTIONS) if each.kind != "switch"):
        assert re.search(
            rf"from {option.lowest} to {option.highest:,}\b", documented[option.flag][1]
        )


def test_the_glossary_has_the_windows_words():
    assert dict(table_rows(DOCS / "glossary.md", "Term")).items() >= MEANINGS.items()


def test_every_link_leads_somewhere():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_every_page_and_picture_is_linked():
    linked = {target for page in PAGES for target, _ in links(page) if target != page}
    assert {path for path in DOCS.rglob("*") if path.is_file()} <= linked


def test_the_pages_that_the_source_names_exist():
    sources = "".join(map(text_of, (ROOT / "latencygui").rglob("*.py")))
    names = set(re.findall(r"docs/[\w/]+\.md", sources))
    assert names and [name for name in names if not (ROOT / name).exists()] == []


@pytest.fixture
def printed_by(command, tmp_path):
    """Runs a line of the docs beside the tutorial's script, whose frames are made smaller."""
    script = text_of(ROOT / "examples" / "camera.py").replace("192, 256", "48, 64")
    (tmp_path / "camera.py").write_text(script, "utf-8")

    def run(*words):
        is_file = re.compile(r"\.(py|latency)").search
        done = command(*(tmp_path / word if is_file(word) else word for word in words))
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.mark.preloaded("torch")
def test_the_tutorial_leads_from_the_line_to_a_pasted_speed_up(printed_by, tmp_path):
    _, watch_after, compare, watch, layers, tune = command_lines(DOCS / "tutorial.md")
    builds_model, no_gradients = blocks(DOCS / "tutorial.md", "python")
    briefly = ["watch", "--iterations", "25"]

    printed = printed_by(*briefly, *watch[1:])
    assert f"{layers[1]} costs" in printed and f"{tune[1]}: Gradients are recorded" in printed
    assert re.search(r"pool +MaxPool2d", printed_by(*layers, "--no-first-call"))

    # Which candidate wins depends on the machine, so any that keeps the outputs will do.
    found = json.loads(printed_by(*tune, "--no-grad", "--budget", "0.5", "--json"))
    code = next(each["code"] for each in found["candidates"] if each["accepted"])
    assert code.strip().endswith("model = speed_up(model)")
    script = tmp_path / "camera.py"
    pasted = f"{builds_model}{code}\n{no_gradients}"
    script.write_text(text_of(script).replace(builds_model, pasted), "utf-8")

    assert "grad-left-on" not in printed_by(*briefly, *watch_after[1:])
    assert "scores = model(image)" in printed_by(*compare)


@pytest.mark.preloaded("torch")
def test_the_questions_about_one_run_are_answered(printed_by, small):
    lines = command_lines(DOCS / "questions.md")
    runs = {" ".join(words) for words in lines if words[:2] == ["run", "best.pth"]}
    assert len(runs) > 2
    for line in runs:
        words = ["run", small("guessed"), *line.split()[2:]]
        assert "True cost" in printed_by(*words, "--iterations", "2")
    assert "True cost" in printed_by(*next(words for words in lines if words[0] == "report"))
