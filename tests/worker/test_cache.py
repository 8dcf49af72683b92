"""The cache must never change an answer: each part of its key is changed in turn."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace
from types import SimpleNamespace

import pytest
from harness import PROGRAMS, report, resolved, run

from shardcheck.lowering import keys
from shardcheck.lowering.options import CompileOptions, ModelOptions
from shardcheck.passes.options import CheckOptions
from shardcheck.support import cache, package
from shardcheck.worker.jobs.report import ReportJob
from shardcheck.worker.pool import Pool, Workers

SOURCE = (PROGRAMS / "cases" / "row_parallel_scatter.py").read_text()
DUMP = PROGRAMS.parent / "dumps" / "h100.ag_matmul.off.hlo"


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SHARDCHECK_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def report_key(target, checks):
    return ReportJob(target, checks).other_inputs()


def changed(options, name):
    value = getattr(options, name)
    other = ("x=1",) if isinstance(value, tuple) else not value if isinstance(value, bool) else "?"
    return replace(options, **{name: other})


@pytest.mark.parametrize(
    ("part", "name"),
    [("model", field.name) for field in fields(ModelOptions)]
    + [
        ("options", field.name)
        for field in fields(CompileOptions)
        # A time limit changes no result, and what a pipeline gives is never kept.
        if field.name not in ("timeout", "pipeline", "check_meaning")
    ],
)
def test_every_option_is_in_the_key(part, name):
    base = resolved("qwen2.5-7b")
    other = replace(base, **{part: changed(getattr(base, part), name)})
    assert keys.target_key(other) != keys.target_key(base)


@pytest.mark.parametrize("name", [field.name for field in fields(CheckOptions)])
def test_every_check_is_in_the_key(name):
    base = resolved("qwen2.5-7b")
    assert report_key(base, changed(CheckOptions(), name)) != report_key(base, CheckOptions())


def test_the_surroundings_are_in_the_key(monkeypatch, tmp_path):
    base = resolved(DUMP)
    seen = [keys.target_key(base), keys.target_key(replace(base, content=b"other"))]
    for variable in ("XLA_FLAGS", "JAX_ENABLE_X64"):
        monkeypatch.setenv(variable, "1")
        seen.append(keys.target_key(base))
    for name in ("jax", "jaxlib"):
        monkeypatch.setattr(keys, "installed_version", {name: "99"}.get)
        seen.append(keys.target_key(base))
    (tmp_path / "passes").mkdir()
    monkeypatch.setattr(package, "ROOT", tmp_path)
    monkeypatch.setattr(cache, "own_code_digest", cache.own_code_digest.__wrapped__)
    for text in ("one", "two"):
        (tmp_path / "passes" / "__init__.py").write_text(text)
        seen.append(keys.target_key(base))
    for text in ("one", "two"):
        (tmp_path / "list.toml").write_text(text)
        seen.append(report_key(base, CheckOptions(supported=str(tmp_path / "list.toml"))))
    assert len(set(seen)) == len(seen)


def test_a_users_program_is_traced_again_and_compiled_only_if_it_changed(own_cache, tmp_path):
    def lint(source):
        (tmp_path / "mine.py").write_text(source)
        before = len(cache.entries())
        (only,) = report(workers, "mine.py:build", folder=tmp_path).collectives
        return only.source, only.results, len(cache.entries()) > before

    with Workers() as workers:
        assert lint(SOURCE) == ("mine.py:21", ["bf16[8,32]"], True)
        assert lint(SOURCE) == ("mine.py:21", ["bf16[8,32]"], False)
        assert lint("\n" + SOURCE) == ("mine.py:22", ["bf16[8,32]"], True)
        assert lint(SOURCE.replace("(64, 32)", "(64, 48)")) == ("mine.py:21", ["bf16[8,48]"], True)
        assert lint(SOURCE + "jax.config.update('jax_optimization_level', 'O3')")[2]


def test_an_unchanged_file_needs_no_worker_and_damage_is_rebuilt(own_cache):
    with Workers() as workers:
        first = report(workers, DUMP)
    assert report(SimpleNamespace(pool=Pool()), DUMP) == first
    for path, _ in cache.entries():
        path.write_bytes(path.read_bytes().replace(b"all_gather", b"all_reduce"))
    with Workers() as workers:
        assert report(workers, DUMP) == first


def test_an_unusable_cache_only_costs_time(own_cache):
    own_cache.write_text("a file, so nothing can be written below it")
    with Workers() as workers:
        assert len(report(workers, DUMP).collectives) == 1


def test_parallel_runs_build_an_entry_once(own_cache):
    builds = []

    def build():
        builds.append(1)
        return os.urandom(1 << 20)

    with ThreadPoolExecutor(8) as pool:
        results = set(pool.map(lambda _: cache.remember("name", build), range(8)))
    assert (len(results), len(builds)) == (1, 1)


def test_the_least_recently_used_entries_go_first(own_cache, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 2500)
    for age, name in enumerate("ab"):
        cache.write(name, bytes(1000))
        os.utime(own_cache / "entries" / f"{name}.entry", (age, age))
    cache.read("a")
    cache.write("c", bytes(1000))
    assert [name for name in "abc" if cache.read(name)] == ["a", "c"]


def test_clearing_removes_only_our_files(own_cache):
    cache.write("a", b"data")
    (own_cache / "notes.txt").write_text("mine")
    assert "1 entries" in run("shardcheck", "cache").stdout
    assert run("shardcheck", "cache", "clear").returncode == 0
    assert cache.entries() == [] and (own_cache / "notes.txt").exists()
