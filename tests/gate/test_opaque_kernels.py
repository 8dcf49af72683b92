"""A kernel that may communicate keeps claims of absence unchecked until the user vouches for it."""

from pathlib import Path

import edits
import jax
import jax.numpy as jnp
import pytest
from harness import run

import shardcheck


def kernel(name, x):
    return jax.ffi.ffi_call(name, jax.ShapeDtypeStruct(x.shape, x.dtype))(x)


def analyze(function, **options):
    x = edits.array((64, 128), "x")
    return shardcheck.analyze(edits.manual(function), x, x, backend="cpu", **options)


def two_kernels(x, w):
    return kernel("te_gemm_ffi", 2 * x) + kernel("te_norm", w)


@pytest.mark.parametrize(
    "claim",
    [
        {"count": 0},
        {"max_bytes": 9},
        {"rule": "argument-gathered", "max_count": 1},
        {"rule": "unknown-collective", "count": 0},
    ],
)
def test_an_upper_limit_needs_each_kernel_vouched_for(claim):
    with pytest.raises(shardcheck.BadInput, match=r'local_kernel = \["te_gemm_ffi", "te_norm"\]'):
        analyze(two_kernels).expect(**claim)
    with pytest.raises(shardcheck.BadInput, match=r'local_kernel = \["te_gemm_ffi"\]'):
        analyze(two_kernels, local_kernel=["te_norm", "gemm"]).expect(**claim)
    analyze(two_kernels, local_kernel="te_*").expect(**claim)


def test_other_claims_and_findings_are_unaffected():
    report = analyze(lambda x, w: jax.lax.psum(two_kernels(x, w), "x"))
    report.expect(kind="all_reduce", min_count=1)
    assert not report.unknown_collectives


def test_vouching_does_not_hide_a_kernel_that_is_named_like_a_collective():
    report = analyze(lambda x, w: kernel("te_all_gather", x + w), local_kernel="te_*")
    with pytest.raises(shardcheck.BadInput, match="looks like a collective"):
        report.expect(count=0)


def test_a_policy_doubts_only_the_kernels_that_are_given_its_argument():
    with pytest.raises(shardcheck.BadInput, match=r'local_kernel = \["te_gemm_ffi"\]'):
        analyze(two_kernels, forbid_gather="x").expect_no_errors()
    analyze(two_kernels, forbid_gather="x", local_kernel="te_gemm_ffi").expect_no_errors()


def test_the_kernels_of_jax_are_known():
    analyze(lambda x, w: jax.lax.top_k(jnp.linalg.qr(x)[0], 2)[0] + w[:, :2]).expect(count=0)


@pytest.mark.slow
def test_a_pallas_kernel_is_read():
    target = f"{Path(edits.__file__).parent}/pallas_kernel.py:doubled"
    shardcheck.analyze(target, backend="v5e").expect(count=0)


@pytest.mark.slow
def test_lint_asks_about_the_ops_of_another_dialect(tmp_path):
    file = tmp_path / "vendor.mlir"
    file.write_text("""module attributes {mhlo.num_partitions = 2 : i32} {
      func.func @main(%a: tensor<4xf32>) -> tensor<4xf32> {
        %0 = "vendor.exchange"(%a) : (tensor<4xf32>) -> tensor<4xf32>
        return %0 : tensor<4xf32>
      }
    }""")
    lint = "shardcheck", "lint", str(file), "--stage", "input", "--error", "gather-then-slice"
    done = run(*lint)
    assert done.returncode == 2 and "--local-kernel vendor.exchange" in done.stderr
    assert run(*lint, "--local-kernel", "vendor.*").returncode == 0
