"""Real edits, judged by goldens of every format and by `diff`."""

import html
import shutil
from collections import Counter
from functools import cache
from itertools import permutations
from pathlib import Path

import gathered
import jax
import jax.numpy as jnp
import pytest
from edits import FAULTS, HARMLESS, array, replicate
from jax import lax
from msgspec import structs

import shardcheck
from shardcheck.gate.comparison import compare_reports
from shardcheck.gate.facts_golden import FactsGolden
from shardcheck.gate.golden import Observation, Outcome
from shardcheck.gate.record import Record
from shardcheck.gate.text_golden import TextGolden
from shardcheck.tools.api_report import for_format_1
from shardcheck.tools.render import differences
from shardcheck.tools.render.html import difference_page
from shardcheck.tools.render.problems import problem_text

EDITS = FAULTS | HARMLESS
# Written by shardcheck 0.1.0, under each JAX release that they name.
RELEASED = Path(__file__).with_name("formats") / "0.1.0"
# Each was written by the last shardcheck of its format.
FORMAT_2, FORMAT_3 = (Path(__file__).with_name("formats") / number for number in "23")


@cache
def analysed(name, edited=False):
    function, args = EDITS[name](edited) if name in EDITS else getattr(gathered, name)()
    return shardcheck.analyze(function, *args)


def problem_after_the_edit(name, folder):
    golden = FactsGolden(folder / "it.toml")
    golden.update([Observation(analysed(name))])
    return golden.check(Observation(analysed(name, True))).problem


@pytest.mark.parametrize("name", EDITS)
def test_the_gate_and_diff_fail_faults_alone(name, tmp_path):
    problem = problem_after_the_edit(name, tmp_path)
    assert bool(problem) == (name in FAULTS), problem and problem_text(problem)
    difference = compare_reports(analysed(name), analysed(name, True), ("", ""))
    assert difference.differs == (name in FAULTS)


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("ring_reversed", "pairs: shift +1 -> shift -1"),
        ("ring_opened", "pairs: shift +1 -> shift +1, not wrapping"),
        ("ring_cut_to_one_pair", "pairs: shift +1 -> 0>3"),
        ("maximum_for_sum", "reduction: add -> maximum"),
        ("joined_dimension", "dimensions: [0, "),
        ("order_within_groups", "groups: the default -> ordered by x,d"),
        ("scattered_dimension_of_a_fused_sum", "dimensions: [0] -> [1]"),
        ("larger_groups", "group_size: 2 -> 4"),
        ("device_order", "Device order: 0,1,2,... -> 0,2,4,6,1,3,5,7"),
        ("donation_dropped", "donated"),
        ("offload_dropped", "in pinned_host"),
        ("more_layers_in_a_while", "200 x while"),
        ("higher_limit_of_a_while", "1 x while(if sum(...) > 0 and trip < 1000)"),
        ("other_branch", "branch 0"),
        ("branch_taken_more_often", "1 x branch 1(if step % 2 == 0)"),
        ("two_draws_share_a_key", "< 0.5; draws_"),
        ("tighter_tolerance", "1 x while(if max(...) > 1e-09)"),
        ("more_trips_of_a_matmul", "while(if trip < 2 * n) -> while(if trip < 100 * n)"),
        ("matmul_in_the_cheaper_branch", "matmul work in branch(if n != 0)"),
        ("round_trip_to_the_host", "Moved to the host: 0 B -> 512 KiB"),
        ("unknown_collective_added", "unknown my_all_gather"),
        ("replicated_intermediate", "peak memory"),
        ("stray_print", "debug_callback"),
        ("callback_on_every_trip", "io_callback"),
        ("load_moved_into_a_loop", "load_from_host"),
        ("round_trip_to_the_host", "move_to_host"),
        ("computed_on_the_host", "compute_on_host"),
        ("matmul_in_f32", "Matmul work of type f32: 0 FLOP -> 8.39 MFLOP"),
        ("matmul_in_the_highest_precision", "matmul work of type f32 highest"),
        ("matmul_in_six_passes", "f32 bf16_bf16_f32_x6"),
        ("negated_and_not_swapped", "branch 1(if step % 50 != 0)"),
        ("sort_for_a_maximum", "Elements of sort: 0 -> 1,310,720"),
        ("wider_window", "Elements of sliding windows: 393,216 -> 33,685,504"),
        ("print_on_every_device", "device 0 -> every device"),
        ("callback_on_another_device", "device 0 -> device 5"),
        ("axes_reordered", "The mesh's axes changed order"),
        ("layout_of_an_argument", "layout={0,1}"),
        ("row_by_row", "Trips in static loops: 0 -> 1,024"),
        ("compiler_option_added", "none -> xla_tpu_enable_latency_hiding_scheduler=false"),
    ],
)
def test_a_failure_says_what_changed(name, shown, tmp_path):
    assert shown in problem_text(problem_after_the_edit(name, tmp_path))


def difference_of(name):
    return compare_reports(analysed(name), analysed(name, True), ("", ""))


def test_work_under_a_changed_test_is_not_shown_as_gone():
    difference = difference_of("other_last_token")
    assert differences.headline(difference).startswith("The test of a loop changed; a device")
    assert "Matmul work" not in differences.as_text(difference)


def test_renamed_axes_do_not_bury_a_change():
    difference = difference_of("axes_renamed_and_swapped")
    assert (difference.unchanged, difference.shardings) == (1, [])
    assert "d -> batch, x -> tensor" in differences.as_text(difference)


def test_a_text_golden_records_a_dots_algorithm():
    before, after = (
        TextGolden(Path("it.mlir")).content(Observation(analysed("matmul_in_six_passes", edited)))
        for edited in (False, True)
    )
    (added,) = set(after) - set(before)
    assert "dot algorithm bf16_bf16_f32_x6" in added


@pytest.mark.parametrize("name", ["print_on_every_device", "callback_on_another_device"])
def test_the_devices_of_a_callback_are_the_same_before_partitioning(name):
    function, args = FAULTS[name](True)
    (lowered,) = shardcheck.analyze(function, *args, stage="lowered").host_transfers
    assert lowered.effect == analysed(name, True).host_transfers[0].effect


@pytest.mark.slow
def test_a_tpus_callback_names_its_device(tmp_path):
    (tmp_path / "p.py").write_text(
        "import jax\n"
        "def build():\n"
        "    mesh = jax.make_mesh((8,), ('x',))\n"
        "    x = jax.ShapeDtypeStruct((), 'float32', sharding=jax.NamedSharding(mesh, jax.P()))\n"
        "    return jax.jit(lambda x: (jax.debug.print('{}', x), x)[1]), (x,)\n"
    )
    report = shardcheck.analyze(f"{tmp_path}/p.py:build", backend="v5p")
    assert {each.effect.groups for each in report.host_transfers} == {"device 0"}


def test_the_gather_of_a_scans_slice_is_in_the_scope_that_needs_it():
    layer = jax.named_scope("block")(lambda x, w: (x @ w, None))
    args = array((8192, 64), "x"), array((4, 64, 64), None, "x")
    report = shardcheck.analyze(jax.jit(lambda x, w: lax.scan(layer, x, w)[0]), *args)
    now = Record.of(report)
    (row,) = now.collectives
    assert (row.kind, row.scope) == ("all_gather", "block")
    # Under JAX 0.12, format 2 had it in the scope of the scan.
    for format, differs in ((2, False), (3, True)):
        rows = Counter([structs.replace(row, scope="")])
        summary = structs.replace(now.summary, format=format)
        old = structs.replace(now, summary=summary, collectives=rows)
        assert compare_reports(old, report, ("", "")).differs == differs


def test_a_golden_of_format_2_judges_the_constants_of_a_test():
    golden = FactsGolden(FORMAT_2 / "other_branch.toml")
    outcome = golden.check(Observation(analysed("branch_taken_more_often")))
    assert "branch 1(using 50)" in problem_text(outcome.problem)


def test_merged_sums_are_each_scattered_along_a_dimension_of_their_own():
    def step(x, g):
        first, second = replicate(x.T @ g), replicate(g.T @ jnp.sin(x))
        return replicate(replicate(second.T) + first)

    args = array((64, 256), "x"), array((64, 512), "x")
    report = shardcheck.analyze(jax.jit(step, out_shardings=args[0].sharding), *args)
    found = {each.operands[0]: each.effect.dimensions for each in report.collectives}
    assert found == {"f32[256,512]": (0,), "f32[512,256]": (1,)}


@pytest.mark.parametrize("name", ["matmul_in_f32", "convolution_in_f32", "int8_matmul_in_bf16"])
def test_the_cpus_final_module_keeps_the_types_of_matmuls(name):
    function, args = FAULTS[name](False)
    final = shardcheck.analyze(function, *args, stage="optimized")
    assert final.workload.flops_by_precision == analysed(name).workload.flops_by_precision


def test_the_type_of_a_matmul_is_compared_before_partitioning():
    before, after = (
        shardcheck.analyze(function, *args, stage="lowered")
        for function, args in map(FAULTS["matmul_in_f32"], (False, True))
    )
    assert compare_reports(before, after, ("", "")).flops_by_precision["f32"].has_grown


def test_a_saving_passes_and_is_noted(tmp_path):
    golden = FactsGolden(tmp_path / "it.toml")
    golden.update([Observation(analysed("replicated_intermediate", True))])
    outcome = golden.check(Observation(analysed("replicated_intermediate")))
    assert not outcome.problem and "an update records the gain" in outcome.notes[0]


def test_a_higher_peak_names_its_largest_buffer(tmp_path):
    golden = FactsGolden(tmp_path / "it.toml")
    golden.update([Observation(analysed("replicated_intermediate"))])
    (note,) = golden.check(Observation(analysed("replicated_intermediate", True))).notes
    assert "16.0 GiB of f32[65536,65536] (edits.py:" in note


def test_the_margin_can_be_set(tmp_path):
    assert problem_after_the_edit("replicated_intermediate", tmp_path)
    lenient = Observation(analysed("replicated_intermediate", True), margin=100)
    assert not FactsGolden(tmp_path / "it.toml").check(lenient).problem


@pytest.mark.parametrize("name", sorted(path.stem for path in RELEASED.glob("*.toml")))
def test_a_released_golden_passes_unchanged_and_an_update_migrates_it(name, tmp_path):
    golden = FactsGolden(Path(shutil.copy(RELEASED / f"{name}.toml", tmp_path)))
    seen = Observation(analysed(name))
    outcome = golden.check(Observation(for_format_1(analysed(name))))
    assert not outcome.problem, problem_text(outcome.problem)
    assert "an update would add" in outcome.notes[0]
    golden.update([seen])
    assert "\nformat = 4\n" in golden.path.read_text()
    assert (golden.check(seen).problem, golden.check(seen).notes) == (None, ())


@pytest.mark.parametrize(
    ("name", "fails"),
    [
        ("larger_groups", True),
        ("moved_to_an_inner_scope", True),
        ("maximum_for_sum", False),
        ("parameters_renamed", False),
    ],
)
def test_a_released_golden_judges_what_it_records(name, fails):
    outcome = FactsGolden(RELEASED / f"{name}.toml").check(Observation(analysed(name, True)))
    assert bool(outcome.problem) == fails


@pytest.mark.parametrize("name", sorted(path.stem for path in FORMAT_2.glob("*.toml")))
def test_a_golden_of_format_2_passes_unchanged_and_an_update_migrates_it(name, tmp_path):
    golden = FactsGolden(Path(shutil.copy(FORMAT_2 / f"{name}.toml", tmp_path)))
    seen = Observation(analysed(name))
    outcome = golden.check(seen)
    assert not outcome.problem, problem_text(outcome.problem)
    (note,) = outcome.notes
    assert "has format 2; an update would add host callbacks" in note
    old = golden.read().records["0.10.2"]
    golden.update([seen])
    assert golden.check(seen) == Outcome()
    assert bool(golden.check(Observation(analysed(name, True))).problem) == (name in FAULTS)
    for sides in permutations((old, golden.content(seen))):
        difference = compare_reports(*sides, ("", ""))
        assert not difference.differs and "format 2 does not record" in difference.notes[0]


@pytest.mark.parametrize(
    ("name", "fails"),
    [
        ("scattered_dimension_of_a_fused_sum", True),
        ("other_branch", True),
        ("scattered_dimension_of_merged_sums", False),
        ("negated_and_not_swapped", False),
        ("matmul_in_f32", False),
    ],
)
def test_a_golden_of_format_2_judges_what_it_records(name, fails):
    outcome = FactsGolden(FORMAT_2 / f"{name}.toml").check(Observation(analysed(name, True)))
    assert bool(outcome.problem) == fails


def test_a_golden_of_format_3_is_compared_without_draws_until_an_update(tmp_path):
    name = "two_draws_share_a_key"
    golden = FactsGolden(Path(shutil.copy(FORMAT_3 / f"{name}.toml", tmp_path)))
    seen, edited = (Observation(analysed(name, is_edited)) for is_edited in (False, True))
    outcome = golden.check(seen)
    assert not outcome.problem and "would add the keys of random draws" in outcome.notes[0]
    assert not golden.check(edited).problem
    assert golden.check(Observation(analysed("draw_no_longer_changes"))).problem
    golden.update([seen])
    assert golden.check(seen) == Outcome() and golden.check(edited).problem


@pytest.mark.parametrize("name", ["stray_print", "load_moved_into_a_loop", "matmul_in_f32"])
def test_the_html_diff_shows_what_the_text_does(name):
    before, after = Record.of(analysed(name, True)), analysed(name)
    difference = compare_reports(before, after, ("a", "b"))
    page = html.unescape(difference_page(difference, before, after))
    kinds = [each.row.first.kind for each in differences.marked_rows(difference)]
    assert all(text in page for text in (*differences.summary(difference), *kinds))


@pytest.mark.parametrize("build", gathered.GATHERING + gathered.NOT_GATHERING)
def test_policies_follow_a_weight(build):
    function, args = build()
    report = shardcheck.analyze(function, *args, forbid_gather="w", backend="cpu")
    assert report.collectives
    errors = [each for each in report.findings if each.severity == "error"]
    selected = report.select(kind="all_gather", argument="w")
    assert bool(errors) == bool(selected) == (build in gathered.GATHERING)


def test_a_selector_sees_every_call_site():
    report = analysed("second_call_moved").expect(scope="second", executions=1)
    report.expect(scope="third", count=0)


def test_a_joined_dimension_is_seen_in_the_back_ends_final_module():
    before, after = (
        shardcheck.analyze(function, *args, stage="optimized")
        for function, args in map(FAULTS["joined_dimension"], (False, True))
    )
    (change,) = compare_reports(before, after, ("", "")).changed
    assert "attributes: split 0, joined 1 -> split 0, joined 2" in change.details
