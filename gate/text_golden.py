"""The golden of normalised MLIR. Other releases' differences follow the module as comments."""

import json
import re
from difflib import SequenceMatcher, unified_diff

from ..ir.text_parts import FACT_COMMENT
from ..ir.types import DEVICE_MEMORY
from ..passes.footprint import algorithm_in
from ..passes.report import Report
from ..support.errors import BadInput
from ..support.inline_toml import inline
from .decisions import without_details
from .golden import MARK, Golden, Observation, Outcome, Stored
from .problems import Problem
from .record import compiler_options, describe_order, types_of

Lines = list[str]

_HEADER = re.compile(rf"// {re.escape(MARK)} format = ([0-9]{{1,9}})(?:, jax = ([^\s,]+))?")
_CONFIG = re.compile(r', config = (".*")$')
_SECTION = "// from_jax "
_EDIT = re.compile(r"// @@ after line ([0-9]{1,9}), remove ([0-9]{1,9})")
_ADDED = "// +"
_LINES_SHOWN = 200
# By format: how the lines start that it added, and their name for people.
_ADDED_IN = {
    2: ((FACT_COMMENT,), "donation, the device order, digests of large constants"),
    3: (
        tuple(
            FACT_COMMENT + start
            for start in ("compiler options", "host transfer", "layout", "dot algorithm")
        ),
        "compiler options, host transfers, layouts, dot algorithms",
    ),
}


class TextGolden(Golden[Lines]):
    suffix = ".mlir"
    format = 3

    def content(self, seen: Observation) -> Lines:
        return [*_lines(seen.text), *_facts_outside_the_text(seen.report)]

    def format_of(self, record: Lines) -> int:
        """Every record has at least one of the lines that its format added."""
        added = _ADDED_IN.items()
        return max(
            (n for n, (starts, _) in added if any(line.startswith(starts) for line in record)),
            default=1,
        )

    def describe_lacking(self, format: int) -> str:
        return ", ".join(words for number, (_, words) in _ADDED_IN.items() if number > format)

    def compare(self, record: Lines, seen: Observation, label: str) -> Outcome:
        current = self.content(seen)
        for number in range(self.format_of(record) + 1, self.format + 1):
            current = [line for line in current if not line.startswith(_ADDED_IN[number][0])]
        now = f"now (JAX {seen.report.jax})"
        lines = list(unified_diff(record, current, label, now, lineterm="", n=2))
        if not lines:
            return Outcome()
        if len(lines) > _LINES_SHOWN:
            lines[_LINES_SHOWN:] = [f"... and {len(lines) - _LINES_SHOWN:,} more lines"]
        return Outcome(Problem("its IR differs from its text golden", "\n".join(lines)))

    def render(self, stored: Stored[Lines]) -> str:
        (release, base), *others = stored.records.items()
        header = f"// {MARK} format = {self.format}, jax = {release}"
        if stored.config:
            header += f", config = {inline(stored.config)}"
        lines = [header, *base]
        for release, other in others:
            lines.append(_SECTION + release)
            for tag, start, end, first, last in SequenceMatcher(None, base, other).get_opcodes():
                if tag != "equal":
                    lines.append(f"// @@ after line {start + 1}, remove {end - start}")
                    lines += [_ADDED + line for line in other[first:last]]
        return "\n".join(lines) + "\n"

    def parse(self, text: str) -> Stored[Lines]:
        lines = _lines(text)
        header = _HEADER.match(lines[0])
        self.check_format(int(header[1]) if header else None, 1)
        if not (header and header[2]):
            raise BadInput(f"{self.path}:1: the header names no JAX release")
        starts = [index for index, line in enumerate(lines) if line.startswith(_SECTION)]
        ends = [*starts, len(lines)]
        records = {header[2]: lines[1 : ends[0]]}
        for start, end in zip(starts, ends[1:], strict=True):
            release = lines[start].removeprefix(_SECTION)
            records[release] = self._edited(lines, ends[0], range(start + 1, end))
        config = _CONFIG.search(lines[0])
        try:
            return Stored(records, json.loads(config[1]) if config else "")
        except ValueError:
            raise BadInput(f"{self.path}:1: the header's config is not a string") from None

    def _edited(self, lines: Lines, end_of_base: int, edits: range) -> Lines:
        edited, position = Lines(), 1
        for index in edits:
            edit = _EDIT.fullmatch(lines[index])
            if edit and position <= int(edit[1]) <= end_of_base - int(edit[2]):
                edited += lines[position : int(edit[1])]
                position = int(edit[1]) + int(edit[2])
            elif lines[index].startswith(_ADDED):
                edited.append(lines[index].removeprefix(_ADDED))
            else:
                raise BadInput(f"{self.path}:{index + 1}: this edit does not fit the module above")
        return edited + lines[position:end_of_base]


def _lines(text: str) -> Lines:
    return text.rstrip("\n").split("\n")


def _facts_outside_the_text(report: Report) -> Lines:
    """What partitioning drops from the IR."""
    facts = [f"device order {describe_order(report.device_order) or '0,1,2,...'}"]
    for what, tensors in (("argument", report.arguments), ("result", report.results)):
        for index, tensor in enumerate(tensors):
            if tensor.donated:
                facts.append(f"{what} {index} is donated")
            if tensor.memory_kind != DEVICE_MEMORY:
                facts.append(f"{what} {index} is in {inline(tensor.memory_kind)}")
            if tensor.memory_layout:
                facts.append(f"layout of {what} {index} is {inline(tensor.memory_layout)}")
    facts.append(f"compiler options {inline(compiler_options(report))}")
    for each in report.host_transfers:
        # The IR has the tests, without the names of parameters.
        frequency = without_details(each.call_sites[0].frequency)
        facts.append(f"host transfer {frequency} x {each.kind} {types_of(each)}".rstrip())
    for key, flops in report.workload.flops_by_precision.items():
        if algorithm := algorithm_in(key):
            facts.append(f"dot algorithm {algorithm} for {flops} FLOPs")
    return [FACT_COMMENT + fact for fact in facts]
