"""Whether a step fits in a device's memory, given how far its peak may be from the estimate."""

from dataclasses import dataclass
from typing import Literal

from ...ir.chips import TPUS
from ...support.units import format_bytes
from ..footprint import MemoryPeak
from .hardware import Hardware

Fit = Literal["fits", "may not fit", "does not fit"]


@dataclass(frozen=True)
class Need:
    """The bytes that a step needs on one device."""

    least: int
    likely: int
    most: int
    padding: int = 0
    """The part of `likely` that pads arrays to a TPU's tiles."""
    most_padding: int = 0

    @classmethod
    def of(cls, peak: MemoryPeak) -> "Need":
        least, most = peak.bytes - peak.may_be_lower_by, peak.bytes + peak.may_be_higher_by
        padding, most_padding = peak.tile_padding_bytes, peak.most_tile_padding_bytes
        return cls(least, peak.bytes + padding, most + most_padding, padding, most_padding)

    def verdict(self, limit: int) -> Fit:
        if self.least > limit:
            return "does not fit"
        return "may not fit" if self.most > limit else "fits"

    def describe(self, limit: int) -> str:
        """Describes the need: `about 15.1 GiB, or up to 20.1 GiB` if `limit` is in that range."""
        text = format_bytes(self.likely)
        if self.least != self.most:
            text = f"about {text}"
        if self.likely <= limit < self.most:
            text += f", or up to {format_bytes(self.most)}"
            padding = self.most_padding
        else:
            padding = self.padding
        if padding * 100 >= self.likely > 0:
            text += f" with {format_bytes(padding)} of padding to the TPU's tiles"
        return text


def is_of_another_compiler(backend: str | None, hardware: Hardware) -> bool:
    """Whether the peak that `backend` compiles to says nothing of `hardware`."""
    is_for_tpus = backend == "tpu" or backend in TPUS
    return backend == "cpu" or (hardware.pads_to_tiles and not is_for_tpus)


def beyond_the_pool(need: Need, hardware: Hardware) -> str | None:
    """Says so if the step may need more than the share of a GPU's memory that JAX takes."""
    pool = hardware.pool_bytes
    if pool is None or pool == hardware.usable_bytes or need.most <= pool:
        return None
    return (
        f"JAX takes only {hardware.pool_fraction:.0%} of a GPU's memory, {format_bytes(pool)}, "
        "unless XLA_CLIENT_MEM_FRACTION is higher"
    )
