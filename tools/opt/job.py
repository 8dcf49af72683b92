"""What `shardcheck opt` does, in a worker."""

from ...ir.errors import BadInput
from ...ir.printing import mlir_text
from ...lowering.files import read_modules
from ...lowering.options import Request
from ...passes import registry
from ...passes.base import Analysis, Pass, Rule
from ..plugins import load_plugins
from .options import Invocation, Outcome
from .python_passes import analyse, instantiate


def run(request: Request, invocation: Invocation) -> Outcome:
    load_plugins(invocation.run.plugin)
    known, texts = registry.passes(Pass), list[str]()
    for module in read_modules(request, request.content or b""):
        lines: list[str] = []
        for step in invocation.steps:
            made = step.name in known and instantiate(known[step.name], step)
            if not isinstance(made, Analysis | Rule):
                raise BadInput(f"{step.name} is not an analysis or a rule")
            lines += analyse(made, module)
        texts.append("\n".join(lines) + "\n" if lines else mlir_text(module, locations=False))
    return Outcome("// -----\n".join(texts).encode(), "", [], 0)
