"""A fault within a type's tolerance, such as another form of GELU, does not pass for rounding."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pytest
from tiny import QUICK

from shardcheck.lowering.targets import Function
from shardcheck.support.errors import BadInput
from shardcheck.verify.experiment import Inconclusive
from shardcheck.verify.functions import verify_function
from shardcheck.verify.running import ComparedProgram
from shardcheck.verify.verdict import VerifyOptions
from verify import gelu_forms

PROGRAMS = "verify.gelu_forms"


def passes(dtype, reference, *, approximate):
    options = replace(QUICK, param=(f"dtype={dtype!r}", f"approximate={approximate}"))
    target = Function(f"{PROGRAMS}:build", options, ".")
    return verify_function(target, VerifyOptions(reference=reference))[0].passed


def check_only_the_exact_form_passes(dtype, reference):
    assert passes(dtype, reference, approximate=False)
    with pytest.raises(Inconclusive, match="a small fault and the"):
        passes(dtype, reference, approximate=True)


@pytest.mark.parametrize(
    ("dtype", "stored_as"),
    [
        ("bfloat16", "bfloat16"),
        ("float32", "float32"),
        pytest.param("bfloat16", "float32", marks=pytest.mark.slow),
        pytest.param("float16", "float16", marks=pytest.mark.slow),
    ],
)
def test_outputs_that_another_tool_saved(dtype, stored_as, tmp_path):
    result = gelu_forms.in_numpy(*gelu_forms.arguments(dtype)).astype(jnp.dtype(stored_as))
    np.save(tmp_path / "result.npy", result.astype(np.float32))
    check_only_the_exact_form_passes(dtype, str(tmp_path / "result.npy"))


@pytest.mark.parametrize("dtype", ["bfloat16", pytest.param("float32", marks=pytest.mark.slow)])
def test_numpy_code(dtype):
    check_only_the_exact_form_passes(dtype, f"{PROGRAMS}:in_numpy")


def test_a_program_that_cannot_be_widened(monkeypatch):
    def refuse(*_):
        raise BadInput("it is too large")

    monkeypatch.setattr(ComparedProgram, "rewritten", refuse)
    with pytest.raises(Inconclusive, match="cannot run in double precision: it is too large"):
        passes("bfloat16", f"{PROGRAMS}:traced", approximate=True)


def beside_numpy(name, *param):
    target = Function(f"verify.beside_numpy:{name}", replace(QUICK, param=param), ".")
    options = VerifyOptions(reference=f"verify.beside_numpy:{name}_reference")
    return verify_function(target, options)[0]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "fault"), [("loss", "rows=254"), ("adam", "epsilon=5e-8")])
def test_a_fitted_constant_or_ordinary_inputs_hide_no_fault(name, fault):
    assert beside_numpy(name).passed
    with pytest.raises(Inconclusive, match="small fault"):
        beside_numpy(name, fault)


def test_results_may_be_subnormal():
    assert beside_numpy("unscale").passed


def test_a_choice_that_rounding_flips_is_no_failure():
    with pytest.raises(Inconclusive, match="rounding may have changed a comparison"):
        beside_numpy("route")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "fault", "kind"),
    [
        ("norm", "epsilon=1e-5", "value"),
        ("norm", "variance_type='bfloat16'", "rounding"),
        ("residuals", "through='bfloat16'", "rounding"),
    ],
)
def test_a_last_rounding_in_the_reference_excuses_nothing_else(name, fault, kind):
    assert beside_numpy(name).passed
    assert beside_numpy(name, fault).failure.kind == kind
