"""What each format of a golden of facts added, so that an older one is compared without it.

To add a fact, give it a field with a default in record.py, raise `FORMAT`, and list it here.
"""

from functools import cache
from typing import TypeVar

from msgspec import Struct, structs

Holder = TypeVar("Holder", bound=Struct)

FORMAT = 4
BRANCH_TESTS = "branch_tests"
"""This fact is no field: it stands where older formats name a decision's constants."""
SCOPES_OF_SLICES = "scopes_of_slices"
"""Under JAX 0.12, older formats have the gather of a scan's slice in the scope of the scan."""
DRAWS = "draws"
"""Ends the text of a test that reads random numbers."""

# By format: each field of a record, of its summary or of its rows, with its name for people.
_ADDED = {
    3: {
        "host_transfers": "host callbacks and transfers",
        "flops_by_precision": "FLOPs by type and precision",
        "kernel_elements": "the sizes of sorts and kernels",
        "loop_trips": "loop trips",
        "compiler_options": "compiler options",
        "dimensions": "the dimensions of merged reduce-scatters",
        "memory_layout": "layouts",
        "asynchronous": "which collectives are asynchronous",
        BRANCH_TESTS: "the tests of branches and loops",
        SCOPES_OF_SLICES: "the inner scopes of gathers in scans",
    },
    4: {
        DRAWS: "the keys of random draws in the tests of branches and loops",
        "pieces": "which elements a permute of several slices sends",
    },
}
# format1.py migrates these, since format 1 also wrote other facts differently.
_ADDED_IN_2 = (
    "group sizes and orders, permutes' pairs, reductions, dimensions, counts under loops and "
    "branches, unknown collectives, the device order, donation, memory kinds, peak memory, FLOPs"
)
_fields_of = cache(structs.fields)


def lacking_in(format: int) -> dict[str, str]:
    """The facts that later formats added."""
    later = (facts for number, facts in _ADDED.items() if number > format)
    return {name: words for facts in later for name, words in facts.items()}


def describe_lacking(format: int) -> str:
    earlier = [_ADDED_IN_2] if format == 1 else []
    return ", ".join([*earlier, *lacking_in(format).values()])


def defaults_of(holder: type[Struct], lacking: dict[str, str]) -> dict[str, object]:
    """The lacking fields of a struct, each with the value that a golden without it reads as."""
    return {each.name: each.default for each in _fields_of(holder) if each.name in lacking}


def without(holder: Holder, lacking: dict[str, str]) -> Holder:
    return structs.replace(holder, **defaults_of(type(holder), lacking)) if lacking else holder
