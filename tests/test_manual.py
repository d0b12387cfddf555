"""The README and docs/ against the product: output, commands, code, flags, paths and links.

The guide, the strategies' reference and the Python page are also run, in test_examples.py and
evobt/test_api.py. `.env.example` is held to the settings in evobt/test_settings.py.
"""

import ast
import inspect
import re
import shlex
from pathlib import Path

import pytest
import typer

import evobt
from evobt.cli import main
from evobt.cli.app import app

ROOT = Path(__file__).resolve().parents[1]
README = ROOT / "README.md"
PAGES = {
    path: path.read_text(encoding="utf-8") for path in [README, *sorted(ROOT.glob("docs/*.md"))]
}
MANUAL = "\n".join(PAGES.values())
FENCED = re.compile(r"(?ms)^```(\w*)\n(.*?)^```")
PROGRAM = typer.main.get_command(app)
FLAGS = {
    name
    for command in [PROGRAM, *PROGRAM.commands.values()]
    for param in command.params
    for name in param.opts + param.secondary_opts
    if name.startswith("--")
}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)


def blocks(text, language):
    return [block for kind, block in FENCED.findall(text) if kind == language]


def spans(text):
    return re.findall(r"`([^`]+)`", FENCED.sub("", text))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", FENCED.sub("", PAGES[page]))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def squeezed(text):
    return " ".join(text.split())


def test_the_readmes_output_is_what_its_commands_print(capsys):
    (transcript,) = blocks(PAGES[README], "console")
    steps = re.findall(r"(?ms)^\$ evobt (.*?)\n(.*?)(?=^\$|\Z)", transcript)
    assert [line.split()[0] for line, _ in steps] == ["optimize", "validate"]
    for line, shown in steps:
        assert main(shlex.split(line)) == 0
        assert shown.strip()
        assert squeezed(shown) in squeezed(capsys.readouterr().out)


def test_every_command_line_parses():
    lines = re.findall(r"(?m)^[$! ]*(evobt .*)", "\n".join(b for _, b in FENCED.findall(MANUAL)))
    lines += [span for span in spans(MANUAL) if span.startswith("evobt ")]
    assert len(lines) > 40
    for line in lines:
        _, name, *words = shlex.split(line, comments=True)
        if name.startswith("-"):
            assert name in FLAGS, line
            continue
        command = PROGRAM.commands[name]
        # The parser alone: it knows flags and their arity, and asks for no file to exist.
        context = typer.Context(command, **PROGRAM.context_settings)
        _, surplus, _ = command.make_parser(context).parse_args(words)
        assert surplus == [], line


def test_every_flag_is_documented():
    assert FLAGS - set(re.findall(r"--[a-z][\w-]*", " ".join(spans(MANUAL)))) == set()


def test_every_flag_that_is_named_exists():
    """Those of evobt, of the benchmarks, and of `ray start`."""
    scripts = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("benchmarks/**/*.py"))
    known = FLAGS | set(re.findall(r'"(--[\w-]+)"', scripts))
    known |= {"--help", "--num-cpus", "--disable-usage-stats"}
    named = " ".join(span for span in spans(MANUAL) if span.startswith("--"))
    assert set(re.findall(r"--[a-z][\w-]*", named)) - known == set()


def test_every_command_and_public_name_is_documented():
    headings = " ".join(re.findall(r"(?m)^## .*", PAGES[ROOT / "docs" / "commands.md"]))
    assert set(PROGRAM.commands) - set(re.findall(r"`(\w+)", headings)) == set()
    code = " ".join(spans(MANUAL) + blocks(MANUAL, "python"))
    assert set(evobt.__all__) - set(re.findall(r"\w+", code)) == set()


def test_python_blocks_import_real_names_and_pass_real_options():
    nodes = [node for block in blocks(MANUAL, "python") for node in ast.walk(ast.parse(block))]
    imports = [n for n in nodes if isinstance(n, ast.ImportFrom) and n.module == "evobt"]
    assert {alias.name for node in imports for alias in node.names} <= set(evobt.__all__)
    calls = [n for n in nodes if isinstance(n, ast.Call)]
    calls = [call for call in calls if getattr(call.func, "id", None) in evobt.__all__]
    assert len(calls) > 20
    for call in calls:
        options = {keyword.arg: None for keyword in call.keywords if keyword.arg}
        inspect.signature(getattr(evobt, call.func.id)).bind_partial(*call.args, **options)


def test_the_indicators_page_names_real_methods():
    named = " ".join(spans(PAGES[ROOT / "docs" / "indicators.md"]))
    for prefix, kind in {"x": evobt.Series, "c": evobt.Condition, "bars": evobt.Bars}.items():
        methods = set(re.findall(rf"(?<![\w.]){prefix}\.(\w+)\(", named))
        assert methods
        assert methods - set(dir(kind)) == set()


@each_page
def test_links_and_anchors_lead_somewhere(page):
    assert len(set(anchors(page))) == len(anchors(page))
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", FENCED.sub("", PAGES[page])):
        name, _, anchor = link.partition("#")
        target = (page.parent / name).resolve() if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@each_page
def test_source_files_and_scripts_that_are_named_exist(page):
    folders = "|".join(path.parent.name for path in ROOT.glob("*/__init__.py"))
    paths = [span for span in spans(PAGES[page]) if re.fullmatch(rf"({folders})/[\w/.]*", span)]
    assert [path for path in paths if not (ROOT / path).exists()] == []
    for module in re.findall(r"python -m (benchmarks[\w.]*\w)", PAGES[page]):
        path = ROOT.joinpath(*module.split("."))
        assert path.is_dir() or path.with_suffix(".py").is_file(), module


def test_every_key_and_option_that_is_named_is_in_the_source():
    """So that renaming one in the code fails here. One page names other tools' options too."""
    files = [path for init in ROOT.glob("*/__init__.py") for path in init.parent.rglob("*.py")]
    files = [path for path in files if ROOT / "tests" not in path.parents]
    words = set(re.findall(r"\w+", " ".join(path.read_text("utf-8") for path in files).lower()))
    pages = [text for path, text in PAGES.items() if path.name != "porting.md"]
    named = {span for text in pages for span in spans(text) if re.fullmatch(r"[a-z_]+", span)}
    assert len(named) > 200
    examples = {path.stem for path in ROOT.glob("examples/*.py")}
    assert named - words - examples - {"chromium"} == set()


def test_the_manual_is_short_enough_to_be_read():
    """Words are counted as `wc -w` does. To make room for a new topic, shorten an old one."""
    assert len(MANUAL.split()) <= 32_000


def test_the_readme_lists_every_page():
    listed = re.findall(r"\((docs/[\w.]+)\)", PAGES[README].partition("## The manual")[2])
    assert sorted(ROOT / name for name in listed) == sorted(set(PAGES) - {README})


def test_the_source_names_only_pages_that_exist():
    files = [ROOT / ".env.example", ROOT / "Makefile"]
    files += [path for init in ROOT.glob("*/__init__.py") for path in init.parent.rglob("*.py")]
    named = {name for f in files for name in re.findall(r"docs/\w+\.md", f.read_text("utf-8"))}
    assert named
    assert {ROOT / name for name in named} - set(PAGES) == set()
