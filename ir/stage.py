"""The stages of compilation that IR can be at."""

from typing import Literal

Stage = Literal["input", "lowered", "propagated", "explicit", "partitioned", "optimized"]

BEFORE_PARTITIONING = ("lowered", "propagated")
"""The stages at which only hand-written collectives exist."""
