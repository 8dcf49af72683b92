# pyright: reportUnknownMemberType=false
"""Verifies a model's step against the same decoder on one device, with no plan at all."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np

from ..lowering.models.build import build_step
from ..lowering.models.config import ModelConfig
from ..lowering.models.layout import Layout
from ..lowering.models.planning import DTYPES, on_one_device, plan_layout
from ..lowering.models.sources import HUB_PREFIX, model_file
from ..lowering.options import CompileOptions, ModelOptions
from ..lowering.targets import Model
from ..lowering.traceable import Traceable
from ..lowering.tracing import lower
from ..support.errors import BadInput
from .checkpoint import Checkpoint
from .compare import Comparison
from .divergence import explained
from .dtypes import Host
from .experiment import Inconclusive, why_uninformative
from .memory import check_fits
from .model_inputs import model_inputs
from .outputs import Output, named_leaves, outputs_of
from .precision import Precision, precision_as_written
from .references import OtherOutputs, called, is_saved, saved_outputs
from .running import ComparedProgram, Jitted, piped, run
from .unsharded import ONE_DEVICE
from .verdict import Verdict, VerifyOptions

_MATMULS_IN_A_ROW = 6
"""In one layer's forward pass."""
_ONLY_16_BITS = " --dtype bf16 --tolerance 0.06"


@dataclass(frozen=True)
class RunnableStep:
    """A model's step, ready to run."""

    layout: Layout
    options: CompileOptions

    @cached_property
    def traceable(self) -> Traceable:
        return build_step(self.layout)

    @cached_property
    def jitted(self) -> Jitted:
        return Jitted(
            lower(self.traceable, "cpu"), self.options, "Lower --layers, --batch or --seq."
        )

    @property
    def compiled(self) -> Any:
        return self.jitted.compiled

    def plain(self) -> "RunnableStep":
        return RunnableStep(on_one_device(self.layout), replace(self.options, partitioner=None))

    def inputs(self, checkpoint: Checkpoint | None, seed: int) -> tuple[Any, ...]:
        return model_inputs(self.layout, self.traceable.args, checkpoint, seed)

    def host_inputs(self, checkpoint: Checkpoint | None, seed: int) -> list[Host]:
        return [np.array(leaf) for leaf in jax.tree.leaves(self.inputs(checkpoint, seed))]

    def notes(self) -> Iterator[str]:
        yield from self.traceable.notes
        if self.layout.options.moe == "megablox":
            yield "a CPU cannot run the compiled Megablox kernel: it ran in Pallas's interpret mode"
            if self.layout.axes("expert"):
                yield "a CPU cannot run ragged_all_to_all: all_gather stood in, with its offsets"

    def precisions(self, options: VerifyOptions) -> list[Precision]:
        # A path counts only a few trips of a scan, so the depth comes from the layers.
        passes = 3 if self.layout.options.mode == "train" else 1
        matmuls = _MATMULS_IN_A_ROW * passes * self.layout.config.layers
        paths = [replace(p, matmuls=max(p.matmuls, matmuls)) for p in self.jitted.side.paths]
        return [precision_as_written(path, options.tolerance) for path in paths]


def runnable_step(
    config: ModelConfig, model: ModelOptions, options: CompileOptions, least_seq: int = 16
) -> RunnableStep:
    """Returns a short step, in float32 unless told: bf16 can send a token to another expert."""
    model = replace(model, dtype="f32" if model.dtype is None else model.dtype)

    def layout(model: ModelOptions) -> Layout:
        return replace(
            plan_layout(config, model, least_batch=2, least_seq=least_seq), interpret=True
        )

    def remedy(available: int) -> str:
        for flag, smaller in (("", model), (_ONLY_16_BITS, replace(model, dtype="bf16"))):
            one, full = (_least_bytes(layout(replace(smaller, layers=n))) for n in (1, layers))
            if one <= available:
                fitting = 1 + (available - one) * (layers - 1) // max(full - one, 1)
                return f"This would fit: --layers {min(fitting, layers)}{flag}"
        return "Not even --layers 1 --dtype bf16 fits; use fewer replicas or a smaller model."

    planned = layout(model)
    layers = planned.config.layers
    check_fits(_least_bytes(planned), remedy)
    return RunnableStep(planned, options)


def find_checkpoint(target: str) -> Checkpoint | None:
    checkpoint = Checkpoint.find(target)
    pickles = ("pytorch_model.bin.index.json", "pytorch_model.bin")
    if checkpoint is None and (
        target.startswith(HUB_PREFIX) or any(model_file(target, name) for name in pickles)
    ):
        raise BadInput(
            f"{target} has no safetensors weights, and pickled ones are never read; "
            "convert them, or add --random-weights"
        )
    return checkpoint


def verify_model(target: Model, options: VerifyOptions) -> tuple[Verdict, list[Output]]:
    """Returns the verdict, and the outputs that it is about."""
    step = runnable_step(target.config, target.model, target.options)
    checkpoint = None if options.random_weights else find_checkpoint(target.name)
    plain, seed = step.plain(), options.seed
    try:
        expected = _expected(plain, step.jitted.names, checkpoint, options)
    except OtherOutputs as error:
        return error.verdict, []
    subject = _subject(step, options)
    # A step that returns no state needs no second copy of the weights.
    is_training = step.layout.options.mode == "train"
    inputs = step.host_inputs(checkpoint, seed) if is_training or target.options.pipeline else []
    if target.options.pipeline:
        outputs = subject.outputs(inputs)
    else:
        outputs = outputs_of(run(step.compiled, step.inputs(checkpoint, seed)))
    comparison = Comparison(options.reference or ONE_DEVICE, step.precisions(options), inputs)
    verdict = comparison.verdict(outputs, expected)
    if verdict.passed:
        _check_informative(outputs)
    else:
        reference = None if options.reference else plain.jitted.side
        verdict = explained(
            verdict, subject, reference, inputs or step.host_inputs(checkpoint, seed)
        )

    layout = step.layout
    weights = "the checkpoint's weights" if checkpoint else f"weights from seed {options.seed}"
    sizes = f"{layout.config.layers} layers, batch {layout.batch}, seq {layout.seq}, {layout.dtype}"
    notes = [f"{layout.options.mode} on {layout.mesh} with {weights}: {sizes}", *step.notes()]
    if not verdict.passed and target.config.experts and layout.dtype != "float32":
        notes.append("in 16 bits, rounding can send a token to another expert; try --dtype f32")
    return replace(verdict, notes=tuple(notes)), outputs


def confirmed_in_float32(
    verdict: Verdict,
    target: Model,
    options: VerifyOptions,
    check: Callable[[Model, VerifyOptions], Verdict],
) -> Verdict:
    """Checks a 16-bit model that passed again in float32, where rounding hides no fault."""
    is_narrow = DTYPES[target.model.dtype or "f32"] != "float32"
    if not (verdict.passed and is_narrow and options.tolerance is None):
        return verdict
    model, compiling = replace(target.model, dtype="f32"), replace(target.options, pipeline=())
    # A reference that was met bit for bit has nothing left to show.
    reference = options.reference if verdict.largest_error else None
    widened = replace(target, model=model, options=compiling)
    wide = check(widened, replace(options, reference=reference))
    if wide.passed:
        return replace(verdict, notes=(*verdict.notes, f"in float32 too, {wide.summary}"))
    if reference:
        raise Inconclusive(
            f"the model differs from {reference} within the tolerance of 16 bits, and it differs "
            f"in float32 too: {wide.summary}\n  That is a fault, unless the reference was computed "
            f"in 16 bits. If it was, give --tolerance {verdict.tolerance:.2g}"
        )
    return replace(wide, notes=(*wide.notes, "in 16 bits, rounding hides this difference"))


def _subject(step: RunnableStep, options: VerifyOptions) -> ComparedProgram:
    """Returns the step after the user's passes, whose faults the rounding of 16 bits could hide."""
    side = step.jitted.side
    if not side.options.pipeline:
        return side
    if step.layout.dtype != "float32" and options.tolerance is None:
        side = replace(side, options=replace(side.options, check_meaning=True))
    return piped(side)


def _expected(
    plain: RunnableStep, names: list[str], checkpoint: Checkpoint | None, options: VerifyOptions
) -> list[Host]:
    if options.reference and is_saved(options.reference):
        return saved_outputs(options.reference, names)
    args = plain.inputs(checkpoint, options.seed)
    if options.reference:
        return called(options.reference, names, args, {})
    return list(map(np.array, named_leaves(run(plain.compiled, args)).values()))


def _check_informative(outputs: list[Output]) -> None:
    """Refuses to pass on logits or a loss that any plan would give, as weights of zero do."""
    for output in outputs:
        is_main = output.name in ("result", "result['logits']", "result['loss']")
        if is_main and (reason := why_uninformative(output.whole)):
            raise Inconclusive(
                f"{output.name} is {reason}, so a wrong plan would pass too; try --random-weights"
            )


def _least_bytes(layout: Layout) -> int:
    """Estimates from the arguments alone, since a large model takes long even to compile."""
    leaves: list[Any] = jax.tree.leaves(build_step(layout).args)
    parts = (
        math.prod(leaf.sharding.shard_shape(leaf.shape)) * leaf.dtype.itemsize for leaf in leaves
    )
    # The CPU widens 16-bit weights to multiply them, and a training step returns its arguments.
    copies = 2 if layout.dtype == "float32" else 4
    if layout.options.mode == "train":
        copies += 2
    return sum(parts) * layout.mesh.size * copies
