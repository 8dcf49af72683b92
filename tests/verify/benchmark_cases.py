"""Verifies the programs that benchmarks/values.py scores."""

import linecache
from dataclasses import replace
from pathlib import Path

import pytest
from tiny import QUICK

from shardcheck.lowering.targets import Function
from shardcheck.verify.functions import verify_function
from shardcheck.verify.verdict import VerifyOptions

CASES = Path(__file__).parents[2] / "benchmarks" / "value_cases"


def run_case(module, name, bug="", **options):
    """Returns the verdict and the outputs."""
    target = Function(f"{module}:{name}", replace(QUICK, param=(f"bug={bug!r}",)), ".")
    options = VerifyOptions(**{"reference": f"{module}:{name}_reference", **options})
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(CASES)
        return verify_function(target, options)


def verify_case(module, name, bug="", **options):
    return run_case(module, name, bug, **options)[0]


def source_line(failure):
    path, line = failure.source.rsplit(":", 1)
    return linecache.getline(path, int(line))
