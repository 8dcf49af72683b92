import os
from collections.abc import Iterator
from dataclasses import dataclass

from ...ir.program import Program
from ...support.units import format_bytes
from ..analyses.fit import Need, beyond_the_pool, is_of_another_compiler
from ..analyses.hardware import Hardware, load_hardware
from ..analyses.memory.peak import peak_of
from ..base import PerDeviceRule
from ..finding import Finding, Severity
from ..footprint import Category, LiveBuffers

_NAMED_BUFFERS = 3
_ADVICE: dict[Category, str] = {
    "arguments": "shard the largest arguments over more axes, or use more devices",
    "results": "donate the arguments that the results replace, or shard the results",
    "constants": "pass large constants as arguments, which can be sharded",
    "saved_activations": "wrap layers in jax.checkpoint, or use a smaller batch on each device",
    "gathered_weights": "scan over the layers, so that fewer weights are gathered at once",
    "temporaries": "shard the largest temporaries, or use a smaller batch on each device",
}


@dataclass(frozen=True)
class OutOfMemory(PerDeviceRule):
    """The step needs more memory than a device of `--hardware` has.

    It is an error if the step does not fit even at the low end of the estimate's range, and a
    warning if it does not at the high end. On a TPU, the range includes the padding to tiles. On
    a GPU, it also warns of a step that needs more than the 75% which JAX takes by default, and
    notes one that may.
    """

    name = "out-of-memory"
    has_min_bytes = False
    hardware: str | None = None

    def why_not(self, program: Program) -> str | None:
        if not self.hardware:
            return "it needs --hardware"
        hardware = load_hardware(self.hardware)
        if hardware.usable_bytes is None:
            return f"{self.hardware} has no memory_bytes"
        peak = peak_of(program, hardware)
        if peak and not peak.is_estimate and is_of_another_compiler(program.backend, hardware):
            return (
                f"the peak at the stage optimized is that of {program.backend}, and not of "
                f"{self.hardware}; use its --backend, or the stage partitioned"
            )
        if peak and peak.unknowns and Need.of(peak).most <= hardware.usable_bytes:
            return peak.unknowns[0]
        return super().why_not(program)

    def check(self, program: Program) -> Iterator[Finding]:
        hardware = load_hardware(self.hardware or "")
        peak = peak_of(program, hardware)
        if not peak or not (judgement := self._judge(Need.of(peak), hardware)):
            return
        severity, summary = judgement
        parts = sorted(peak.by_category.items(), key=lambda part: -part[1])
        causes = ", ".join(
            f"{format_bytes(size)} of {category.replace('_', ' ')}"
            for category, size in parts
            if size * 100 >= peak.bytes
        )
        largest = [each for each in peak.alive[:_NAMED_BUFFERS] if each.bytes * 1000 >= peak.bytes]
        message = f"{summary}; {causes}"
        if largest:
            message += f"; the largest: {'; '.join(map(_describe, largest))}"
        category = parts[0][0]
        source = file = None
        if blamed := next((b for b in peak.alive if b.category == category and b.source), None):
            source, file = blamed.source, blamed.file
        elif frame := program.definition:
            source, file = f"{os.path.basename(frame.file)}:{frame.line}", frame.file
        advice = _ADVICE[category]
        if peak.most_tile_padding_bytes > parts[0][1] / 2:
            advice = "make the last two dimensions of large arrays multiples of 8 and 128"
        yield Finding(self.name, severity, message, source, advice, "", file)

    def _judge(self, need: Need, hardware: Hardware) -> tuple[Severity, str] | None:
        usable, pool = hardware.usable_bytes, hardware.pool_bytes
        if usable is None or pool is None:
            return None
        verdict, small_pool = need.verdict(usable), beyond_the_pool(need, hardware)
        if verdict != "fits":
            sizes = f"{need.describe(usable)}, and {self.hardware} has {format_bytes(usable)}"
            severity = "error" if verdict == "does not fit" else "warning"
            return severity, f"the step {verdict}: a device needs {sizes}"
        if small_pool:
            severity = "warning" if need.likely > pool else "note"
            return severity, f"a device needs {need.describe(pool)}, and {small_pool}"
        return None


def _describe(buffers: LiveBuffers) -> str:
    """As in `12 GiB in 28 x bf16[8,64] (layer{0..27}/mlp, layers.py:46)`."""
    types = f"{buffers.count} x {buffers.type}" if buffers.count > 1 else buffers.type
    origin = ", ".join(filter(None, (buffers.name, buffers.source)))
    text = f"{format_bytes(buffers.bytes)} in {types}"
    return f"{text} ({origin})" if origin else text
