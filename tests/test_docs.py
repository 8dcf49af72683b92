"""Follows each page of the manual in an empty folder.

A block with a title is written to that file. A `console` block must print what the page shows,
where `...` is any text. An `sh` block must succeed, and so must a `python` block that starts with
its imports. Only `diff`, `lint`, `fuzz`, and a command whose failure the page shows may end with
status 1.
"""

import doctest
import re
import sys

import pytest
from harness import ROOT, run

BLOCK = re.compile(r'^```(\w+)(?: title="(.*?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
SHOWS_FAILURE = re.compile(r": error: |^\s*FAIL", re.MULTILINE)
PAGES = ["README.md", *sorted(str(each.relative_to(ROOT)) for each in ROOT.glob("docs/**/*.md"))]
NOTHING_TO_RUN = {
    f"docs/{name}.md"
    for name in ("architecture", "limits", "passes", "performance", "rules", "watch")
}
MARKS = {
    "README.md": [pytest.mark.docs, pytest.mark.slow],
    "docs/fuzz.md": [pytest.mark.docs, pytest.mark.network],
    "docs/tutorial.md": [],
    "docs/models.md": [pytest.mark.docs, pytest.mark.network],
    "docs/verify.md": [pytest.mark.docs, pytest.mark.network],
    "docs/accelerators.md": [pytest.mark.cuda],
}
"""Every other page has the mark `docs`."""
NO_CUDA = {"JAX_PLATFORMS": "cpu"}
"""With the `cuda` extra and no GPU, JAX would warn in every program of the user's own."""


def commands_of(language, text):
    """Each with the output that the page shows, if it shows any."""
    if language == "console":
        return re.findall(r"^\$ (.*)\n((?:[^$\n].*\n|\n)*)", text, re.MULTILINE)
    lines = text.replace("\\\n", "").splitlines() if language == "sh" else []
    return [(line, None) for line in lines]


def is_a_program(language, file, text):
    return not file and language == "python" and text.startswith("import ")


def has_something_to_run(page):
    blocks = BLOCK.findall((ROOT / page).read_text())
    return any(is_a_program(*block) or commands_of(block[0], block[2]) for block in blocks)


def may_find_a_fault(command, shown):
    """Whether status 1 is fine: the command is there to find things, or the page shows it fail."""
    return bool(
        re.search(r"shardcheck (diff|lint|fuzz)", command) or SHOWS_FAILURE.search(shown or "")
    )


@pytest.mark.parametrize("page", PAGES)
def test_a_page_with_nothing_to_run_is_listed(page):
    assert has_something_to_run(page) or page in NOTHING_TO_RUN


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=MARKS.get(page, [pytest.mark.docs]))
        for page in PAGES
        if has_something_to_run(page)
    ],
)
def test_the_page_can_be_followed(tmp_path, page):
    for folder in ("tests", "benchmarks"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    for language, file, text in BLOCK.findall((ROOT / page).read_text()):
        if file:
            (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / file).write_text(text)
        elif is_a_program(language, file, text):
            done = run(sys.executable, "-c", text, cwd=tmp_path)
            assert done.returncode == 0, done.stderr
        for command, shown in commands_of(language, text):
            done = run(
                "bash", "-o", "pipefail", "-c", f"exec 2>&1; {command}", cwd=tmp_path, env=NO_CUDA
            )
            printed = done.stdout.strip()
            statuses = (0, 1) if may_find_a_fault(command, shown) else (0,)
            assert done.returncode in statuses, f"$ {command}\n{printed}"
            if shown is not None:
                is_shown = doctest.OutputChecker().check_output(
                    shown.strip(), printed, doctest.ELLIPSIS
                )
                assert is_shown, f"$ {command}\n{printed}"


def anchors_in(path):
    """The names that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", path.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    path = ROOT / page
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", path.read_text()):
        linked = path.parent / file if file else path
        assert linked.exists(), file
        assert not anchor or anchor in anchors_in(linked), f"{file}#{anchor}"
