"""Check how JAX programs are sharded, with no weights and no accelerator.

    report = shardcheck.analyze(jitted, *args)
    report.expect(kind="all_gather", count=0)

Each name is imported when it is first used, so `import shardcheck` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .passes.base import Analysis, Rewrite, Rule
    from .passes.finding import Finding
    from .passes.report import CollectiveFact, Tensor
    from .passes.rewriting.operation import Operation
    from .passes.rewriting.patterns import PatternRewrite, apply_patterns, pattern
    from .passes.rewriting.rewriter import Rewriter
    from .support.errors import BadInput, CompilerFailure, NotRunnable, ShardcheckError
    from .tools.api import analyze
    from .tools.api_report import ProgramReport

__all__ = [
    "Analysis",
    "BadInput",
    "CollectiveFact",
    "CompilerFailure",
    "Finding",
    "NotRunnable",
    "Operation",
    "PatternRewrite",
    "ProgramReport",
    "Rewrite",
    "Rewriter",
    "Rule",
    "ShardcheckError",
    "Tensor",
    "analyze",
    "apply_patterns",
    "pattern",
]

# Those that cost the least to import come first.
_MODULES = (
    ".support.errors",
    ".passes.report",
    ".passes.base",
    ".passes.rewriting.patterns",
    ".tools.api",
)


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .support.collector import collector_paused

    modules = (import_module(module, __name__) for module in _MODULES)
    with collector_paused():
        return next(getattr(module, name) for module in modules if hasattr(module, name))


def __dir__() -> list[str]:
    return list(__all__)
