"""Follows each page of the manual in an empty folder.

A block with a title is written to that file. A `console` block must print what the page shows,
where `...` is any text. An `sh` block must not fail as bad input, and a `python` block that starts
with its imports must run.
"""

import doctest
import re
import sys

import pytest
from harness import ROOT, run

BLOCK = re.compile(r'^```(\w+)(?: title="(.*?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
slow = pytest.mark.docs
PAGES = [
    "docs/tutorial.md",
    *(
        pytest.param(f"docs/{name}.md", marks=slow)
        for name in ("tour", "targets", "report", "opt", "api")
    ),
    *(
        pytest.param(f"docs/{name}.md", marks=[slow, pytest.mark.network])
        for name in ("models", "verify")
    ),
    pytest.param("README.md", marks=slow),
    pytest.param("docs/accelerators.md", marks=pytest.mark.cuda),
]


def commands_of(language, text):
    """Each with the output that the page shows, if it shows any."""
    if language == "console":
        return re.findall(r"^\$ (.*)\n((?:[^$\n].*\n|\n)*)", text, re.MULTILINE)
    lines = text.replace("\\\n", "").splitlines() if language == "sh" else []
    return [(line, None) for line in lines]


@pytest.mark.parametrize("page", PAGES)
def test_the_page_can_be_followed(tmp_path, page):
    for folder in ("tests", "benchmarks"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    followed = 0
    for language, file, text in BLOCK.findall((ROOT / page).read_text()):
        if file:
            (tmp_path / file).write_text(text)
        elif language == "python" and text.startswith("import "):
            done = run(sys.executable, "-c", text, cwd=tmp_path)
            assert done.returncode == 0, done.stderr
            followed += 1
        for command, shown in commands_of(language, text):
            done = run("bash", "-o", "pipefail", "-c", f"exec 2>&1; {command}", cwd=tmp_path)
            printed = done.stdout.strip()
            may_fail = re.search(r"shardcheck (diff|lint|verify)", command) or ": error: " in (
                shown or ""
            )
            assert done.returncode in (0, 1 if may_fail else 0), f"$ {command}\n{printed}"
            if shown is not None:
                is_shown = doctest.OutputChecker().check_output(
                    shown.strip(), printed, doctest.ELLIPSIS
                )
                assert is_shown, f"$ {command}\n{printed}"
            followed += 1
    assert followed


@pytest.mark.parametrize(
    "page", ["README.md", *(f"docs/{each.name}" for each in sorted((ROOT / "docs").glob("*.md")))]
)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)#]*)", (ROOT / page).read_text()):
        assert ((ROOT / page).parent / link).exists(), link
