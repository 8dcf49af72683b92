"""Release numbers, in a form that can be compared."""

import re


def release_numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"[0-9]{1,9}", text)))
