"""The tests of branches and loops, which must read the same under every JAX release."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.random import fold_in, split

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
        (lambda n, k, x: n % k == 0, "n % k == 0"),
        (lambda n, k, x: lax.rem(n, 50) == 0, "n % 50 == 0"),
        (lambda n, k, x: lax.rem(n - 1, 10) == 9, "rem(n - 1, 10) == 9"),
        (lambda n, k, x: lax.div(n - 50, 100) == 0, "div(n - 50, 100) == 0"),
        (lambda n, k, x: lax.div(n % 8, 4) == 0, "(n % 8) // 4 == 0"),
        (lambda n, k, x: (jnp.arange(5) * 10 == n).any(), "any(10 * iota() == n of 5)"),
        (lambda n, k, x: n > k, "n > k"),
        (lambda n, k, x: (n + 1) % 4 == 0, "n % 4 == 3"),
        (lambda n, k, x: (n + 1) % 4 == 4, "(n + 1) % 4 == 4"),
        (lambda n, k, x: n.astype(jnp.bfloat16) > 999, "bf16(n) > 1000"),
        (lambda n, k, x: x[n] < 0, "x[n] < 0"),
        (lambda n, k, x: (x[2:6] < 0).any(), "any(x[2:6] < 0)"),
        (lambda n, k, x: (lax.slice(x, [2], [9], [2]) < 0).any(), "any(x[2:9:2] < 0)"),
        (lambda n, k, x: (lax.dynamic_slice(x, [n], [4]) < 0).any(), "any(x[n:n + 4] < 0)"),
        (lambda n, k, x: (x < 0).sum() > 0, "any(x < 0)"),
        (lambda n, k, x: (x < 0).sum() == 0, "all(x >= 0)"),
        (lambda n, k, x: (x < 0).sum() < 128, "any(x >= 0)"),
        (lambda n, k, x: (x < 0).sum() > 1, "sum((x < 0)) >= 2"),
        (lambda n, k, x: jnp.array([n < 3, k < 4]).all(), "n < 3 and k < 4"),
        (lambda n, k, x: jnp.where(n < 3, 2, 5) > 4, "n >= 3"),
    ],
)
def test_a_branch(test, text):
    assert described(branching(test)) == text


@pytest.mark.parametrize("branch", [0, 1])
@pytest.mark.parametrize(
    ("choose", "plain"),
    [
        (lambda a, b: jnp.where(a, True, False), lambda a, b: a),
        (lambda a, b: jnp.where(a, True, b), lambda a, b: a | b),
        (lambda a, b: jnp.where(a, False, b), lambda a, b: ~a & b),
        (lambda a, b: jnp.where(a, b, True), lambda a, b: ~a | b),
        (lambda a, b: jnp.where(a, b, False), lambda a, b: a & b),
    ],
)
def test_a_choice_between_truth_values_is_logic(choose, plain, branch):
    def text(join):
        return described(branching(lambda n, k, x: join(n < 3, k < 4)), branch)

    assert text(choose) == text(plain)


@pytest.mark.parametrize("impl", ["threefry2x32", "rbg"])
def test_random_bits_are_data_and_their_odds_are_not(impl):
    def text(draw):
        test = branching(lambda n, k, x: draw(jax.random.key(n, impl=impl)))
        return described(test).partition("; ")[0]

    tenth = text(lambda key: jax.random.bernoulli(key, 0.1))
    assert tenth == "max(... - 1, 0) < 0.1"
    assert text(lambda key: jax.random.uniform(jax.random.fold_in(key, 3)) < 0.1) == tenth
    assert text(lambda key: jax.random.bits(key) % 10 == 0) == "... % 10 == 0"


def coin(key, odds=0.5, shape=()):
    return jax.random.bernoulli(key, odds, shape)


def flipping(key_on_trip):
    def step(a, b, x):
        def trip(i, x):
            return lax.cond(coin(key_on_trip(a, i)), jnp.sin, jnp.cos, x)

        return lax.fori_loop(0, 8, trip, x)

    return step


def until_heads(next_key):
    def step(a, b, x):
        return lax.while_loop(lambda s: coin(s[0]), lambda s: (next_key(a, s[0]), -s[1]), (a, x))

    def then_a_branch(a, b, x):
        return lax.cond(coin(step(a, b, x)[0]), jnp.sin, jnp.cos, x)

    return then_a_branch


@pytest.mark.parametrize("impl", ["threefry2x32", "rbg"])
def test_draws_that_are_made_in_other_ways_are_told_apart(impl):
    def text(step):
        def seeded(n, k, x):
            return step(jax.random.key(n, impl=impl), jax.random.key(k, impl=impl), x)

        return described(seeded)

    tests = [
        lambda a, b, x: coin(a) & coin(b),
        lambda a, b, x: coin(a) & coin(a),
        lambda a, b, x: coin(split(a)[0]) & coin(split(a)[1]),
        lambda a, b, x: coin(split(a)[1]) & coin(split(a)[1]),
        lambda a, b, x: (coin(a) & coin(a, 0.7)) | coin(b),
        lambda a, b, x: (coin(a) & coin(b, 0.7)) | coin(b),
        lambda a, b, x: ((x > 0) & coin(a, shape=x.shape)).sum() > 3,
        lambda a, b, x: ((x > 0) & coin(a)).sum() > 3,
        lambda a, b, x: coin(jax.random.key(0)),
        lambda a, b, x: coin(jax.random.key(1)),
    ]
    steps = [
        *map(branching, tests),
        flipping(fold_in),
        flipping(lambda key, i: fold_in(key, i // 8)),
        flipping(lambda key, i: split(key, 8)[i]),
        flipping(lambda key, i: jnp.broadcast_to(key, (8,))[i]),
        flipping(lambda key, i: key),
        until_heads(lambda first, last: split(last)[0]),
        until_heads(lambda first, last: split(first)[0]),
    ]
    assert len(set(map(text, steps))) == len(steps)


def test_a_key_may_be_computed_once_or_twice():
    def once(n, k, x):
        first, second = split(jax.random.key(n))
        return coin(first) & coin(second, 0.1)

    def twice(n, k, x):
        return coin(split(jax.random.key(n))[1], 0.1) & coin(split(jax.random.key(n))[0])

    assert described(branching(once)) == described(branching(twice))


def test_dropout_in_a_models_data_is_no_draw_of_the_test():
    def is_large(n, k, x):
        return (x * coin(jax.random.key(n), shape=x.shape)).sum() > 3

    assert described(branching(is_large)) == "sum(...) > 3"


@pytest.mark.parametrize(
    "draw",
    [
        lambda key, size: jax.random.categorical(key, jnp.log(jnp.array([1.0, size]))) == 1,
        lambda key, size: jax.random.categorical(key, jnp.zeros(size)) == 1,
        lambda key, size: jax.random.permutation(key, size)[0] == 0,
        lambda key, size: jax.random.bernoulli(key, 0.01, (size,)).any(),
        lambda key, size: jax.random.normal(key, (size,)).sum() > 1,
        lambda key, size: jax.random.uniform(key, (128,), maxval=size)[5] < 0.9,
        lambda key, size: jax.random.choice(key, size) == 0,
    ],
)
def test_what_is_done_to_random_numbers_sets_the_odds(draw):
    def text(size, salt=0):
        def test(n, k, x):
            return draw(jax.random.fold_in(jax.random.key(n), salt), size)

        return described(branching(test)).partition("; ")[0]

    assert text(3) == text(3, salt=1) != text(100)


@pytest.mark.parametrize("edit", [lambda table: table * 2, jnp.cumsum])
def test_a_table_that_is_passed_as_an_argument_is_no_data(edit):
    def step(table, n, x):
        return lax.cond(edit(table)[n] > 0.5, jnp.sin, jnp.cos, x)

    lowered = jax.jit(step).lower(np.zeros(1000, np.float32), 1, 1.0)
    # As JAX 0.12.2 lowers an array that the function closes over.
    program = from_lowered(lowered).having(constant_arguments=("table_1",)).program
    assert "table_1" in describe_decision(program, program.ops_of(["case"])[-1], 1)


@pytest.mark.parametrize(
    "mask",
    [
        lambda on: jnp.concatenate([jnp.ones(on), jnp.zeros(16 - on)]),
        lambda on: jnp.zeros(16).at[:on].set(1),
        lambda on: jnp.pad(jnp.ones(4), (on, 12 - on)),
        lambda on: jnp.repeat(jnp.array([1, 0]), on),
        lambda on: (jnp.arange(64) < 16).reshape(on, -1).any(0),
    ],
)
def test_the_pieces_and_the_order_of_a_constant_mask_count(mask):
    assert len({described(branching(lambda n, k, x, on=on: mask(on)[n] > 0)) for on in (4, 8)}) == 2


def test_odds_may_come_from_a_small_argument():
    def text(temperature):
        def step(key, logits):
            is_first = jax.random.categorical(key, logits / temperature) == 0
            return lax.cond(is_first, jnp.sin, jnp.cos, logits)

        program = from_lowered(jax.jit(step).lower(jax.random.key(0), np.zeros(4, "f4"))).program
        return describe_decision(program, program.ops_of(["case"])[-1], 1)

    assert text(2) != text(10)


@pytest.mark.parametrize("linspace", [np.linspace, jnp.linspace])
def test_a_long_schedule_is_no_data(linspace):
    def text(end):
        return described(branching(lambda n, k, x: jnp.asarray(linspace(0, end, 100))[n] < 0.5))

    assert text(1) != text(10)


def test_real_factors_are_collected():
    """Releases of JAX multiply and divide in different orders, as in `linspace`."""
    spellings = (lambda n, k, x: n / 99 * k < 2e6, lambda n, k, x: k / 99 * n < 2_000_000)
    assert {described(branching(each)) for each in spellings} == {"(n * k) / 99 < 2000000"}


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
        (lambda n: 0.0, lambda t, n: t < 1, lambda t, x, k: t + 0.01, "0.01 * trip < 1"),
        (lambda n: 9.0, lambda e, n: e > 1, lambda e, x, k: x.max(), "max(...) > 1"),
        (lambda n: 0.0, lambda e, n: e > 1, lambda e, x, k: x.max(), "max(...) > 1 and trip != 0"),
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
