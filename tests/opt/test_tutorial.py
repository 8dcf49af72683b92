"""Follows docs/tutorial.md: writes each titled block to its file, and runs each console block."""

import doctest
import re

from harness import ROOT, run

BLOCK = re.compile(r'^```(\w+)(?: title="(.*?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def test_every_command_prints_what_the_page_shows(tmp_path):
    commands = 0
    for language, file, text in BLOCK.findall((ROOT / "docs" / "tutorial.md").read_text()):
        if file:
            (tmp_path / file).write_text(text)
            continue
        assert language == "console", f"this block is neither a file nor a session:\n{text}"
        for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.MULTILINE):
            done = run("bash", "-c", f"{{ {command}; }} 2>&1", cwd=tmp_path)
            printed = done.stdout.strip()
            assert doctest.OutputChecker().check_output(shown.strip(), printed, doctest.ELLIPSIS), (
                f"$ {command}\n{printed}"
            )
            assert done.returncode == (": error: " in shown), command
            commands += 1
    assert commands >= 10
