"""Keeps users' names and source lines as text, wherever they are shown."""

import re

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|~&#!$@]|:(?=//)")


def printable(text: str, *, keep_lines: bool = False) -> str:
    """Spells out terminal escapes and other control characters."""

    def spell(match: re.Match[str]) -> str:
        return match[0] if keep_lines and match[0] in "\n\t" else ascii(match[0])[1:-1]

    return _CONTROL.sub(spell, text)


def markdown(text: str) -> str:
    entities = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
    return _MARKDOWN.sub(lambda match: entities.get(match[0], f"\\{match[0]}"), printable(text))
