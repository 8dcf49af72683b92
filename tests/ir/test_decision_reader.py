"""The tests of branches and loops, which must read the same under every JAX release."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from shardcheck.gate.decisions import conditions_in
from shardcheck.ir.decision_reader import describe_decision
from shardcheck.lowering.lowered import from_lowered


def described(function, branch=1):
    """The test of the last loop or branch in a function of `n`, `k` and `x`."""
    lowered = jax.jit(function, keep_unused=True).lower(1, 1, np.zeros(128, np.float32))
    program = from_lowered(lowered).program
    test = describe_decision(program, program.ops_of(["while", "case"])[-1], branch)
    assert [each.test for each in conditions_in(f"2 x while(if {test}) x branch 0")] == [test, ""]
    return test


def branching(test):
    return lambda n, k, x: lax.cond(test(n, k, x), jnp.sin, jnp.cos, x)


@pytest.mark.parametrize(
    ("test", "text"),
    [
        (lambda n, k, x: n % 50 > 0, "n % 50 != 0"),
        (lambda n, k, x: (n + 1) // 50 == k, "(n + 1) // 50 == k"),
        (lambda n, k, x: k <= n + n, "2 * n >= k"),
        (lambda n, k, x: ~((n > 9) | (k * n == 0)), "n * k != 0 and n < 10"),
        (lambda n, k, x: jnp.sqrt((x * x).sum()) > 0.5, "sqrt(sum(...)) > 0.5"),
        (lambda n, k, x: jnp.isnan((x * 3).mean()), "isnan(...)"),
        (lambda n, k, x: x[3] < 0, "x[3] < 0"),
        (lambda n, k, x: (x * 2).sum() > (x * 3).sum(), "sum(...) > sum(...)"),
    ],
)
def test_a_branch(test, text):
    assert described(branching(test)) == text


def test_a_switch():
    def choose(n, k, x):
        return lax.switch(n % 3, [jnp.sin, jnp.cos, jnp.tan], x)

    tests = [described(choose, branch) for branch in range(3)]
    assert tests == ["n % 3 == 0", "n % 3 == 1", "n % 3 >= 2"]


def looping(start, goes_on, update):
    def loop(n, k, x):
        def trip(state):
            return update(*state, k), jnp.sin(state[1])

        return lax.while_loop(lambda state: goes_on(state[0], n), trip, (start(n), x))

    return loop


@pytest.mark.parametrize(
    ("start", "goes_on", "update", "text"),
    [
        (lambda n: 0, lambda i, n: i < n, lambda i, x, k: i + 1, "trip < n"),
        (lambda n: n, lambda i, n: i > 0, lambda i, x, k: i - 1, "trip < n"),
        (lambda n: 0, lambda i, n: i < n, lambda i, x, k: i + k, "trip * k < n"),
        (lambda n: 0.0, lambda t, n: t < n, lambda t, x, k: t + 0.01, "0.01 * trip < n"),
        (lambda n: 1, lambda i, n: i < n, lambda i, x, k: i * 2, "carry(1, 2 * last) < n"),
        (lambda n: False, lambda f, n: ~f, lambda f, x, k: f | (x[0] == 2), "not ever(... == 2)"),
        (lambda n: True, lambda f, n: f, lambda f, x, k: f & (x[0] != 2), "not ever(... == 2)"),
    ],
)
def test_a_loop(start, goes_on, update, text):
    assert described(looping(start, goes_on, update)) == text


def test_a_long_formula_is_a_digest_of_its_arguments():
    def mixed(factor):
        def test(n, k, x):
            for _ in range(12):
                n = (n * n + k) % factor
            return n == 0

        return described(branching(test))

    assert mixed(7) != mixed(11)
    assert "formula_" in mixed(7) and len(mixed(7)) < 120
