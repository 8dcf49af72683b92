"""Runs one target in many configurations, and ranks them by their memory and their time."""

from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ..lowering.options import Request
from ..lowering.resolving import resolve
from ..passes.analyses.fit import Need, beyond_the_pool
from ..passes.analyses.hardware import Hardware, load_hardware
from ..passes.options import CheckOptions
from ..passes.report import Totals
from ..passes.step_time import StepTime
from ..support.errors import BadInput, OwnFault, ShardcheckError
from . import service
from .pool import Workers

_RANK_OF_FIT = {True: 0, None: 1, False: 2}


@dataclass(frozen=True)
class Cell:
    """One configuration."""

    options: dict[str, object]
    """The values that are varied."""
    request: Request
    checks: CheckOptions


@dataclass(frozen=True)
class Row:
    cell: Cell
    fits: bool | None
    """None if it may not fit, or if the hardware's memory is not known."""
    memory_bytes: int | None
    totals: Totals
    need: Need
    step_time: StepTime
    notes: list[str]


@dataclass(frozen=True)
class Refusal:
    cell: Cell
    reason: str
    status: int


def run_cells(cells: Sequence[Cell], jobs: int) -> Generator[Row | Refusal]:
    """Yields each cell's result, in order."""
    with ThreadPoolExecutor(jobs) as pool, Workers(has_queue=len(cells) > jobs) as workers:
        yield from pool.map(partial(_run, workers), cells)


def has_several_batches(rows: Sequence[Row]) -> bool:
    batches = {row.cell.request.model.batch for row in rows}
    return len(batches) > 1 and None not in batches


def ranked(rows: Sequence[Row]) -> list[Row]:
    """Sorts the rows: those that fit come first, and then the quickest."""

    # A larger batch takes longer, but does more.
    by_sequence = has_several_batches(rows)

    def rank(row: Row) -> tuple[float, ...]:
        totals, batch = row.totals, row.cell.request.model.batch
        sequences = batch if by_sequence and batch else 1
        # Many share a compute bound. Of those, the one with less to overlap is safer.
        step = float(f"{(totals.step_seconds or 0) / sequences:.3g}")
        in_collectives = (totals.estimated_seconds or 0) / sequences
        return _RANK_OF_FIT[row.fits], step, in_collectives, row.need.likely

    return sorted(rows, key=rank)


def _run(workers: Workers, cell: Cell) -> Row | Refusal:
    # Findings play no part in the ranking, but a collective that is not counted does.
    checks = replace(cell.checks, select=("unknown-collective",))
    try:
        target = resolve(cell.request)
        report = service.only_report(workers, target, checks, "choose with --module")
        if not (report.peak and report.work):
            raise BadInput(f"the stage {report.stage} has no figures for one device")
        if not (report.step_time and report.hardware):
            raise BadInput("a sweep needs --hardware, or a --backend that names a chip")
        hardware = load_hardware(report.hardware, Path(target.folder))
    except OwnFault:
        raise
    except ShardcheckError as error:
        return Refusal(cell, str(error), error.status)
    need, memory = Need.of(report.peak), hardware.usable_bytes
    fits, doubt = _fits(need, hardware)
    if fits and report.peak.unknowns:
        fits = None
    notes = [doubt] if doubt else []
    notes += (*report.caveats, *report.peak.unknowns, *report.work.uncounted)
    if report.work.is_lower_bound:
        notes.append("a loop with no static count is taken to run once")
    notes += (finding.message for finding in report.findings)
    return Row(cell, fits, memory, report.totals, need, report.step_time, notes)


def _fits(need: Need, hardware: Hardware) -> tuple[bool | None, str | None]:
    """Whether the step fits, and what there is to add to that."""
    memory = hardware.usable_bytes
    if memory is None:
        return None, "the hardware has no memory_bytes"
    if need.likely > memory:
        return False, None
    if need.most > memory:
        return None, "it may not fit, since the peak is within the estimate's error of the memory"
    return True, beyond_the_pool(need, hardware)
