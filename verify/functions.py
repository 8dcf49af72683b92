# pyright: reportUnknownMemberType=false
"""Verifies a user's function.

Values are compared in double precision where both programs can be rewritten for it. The program
then also runs as it was written, where its replicas must agree and rounding is allowed for.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ..lowering.targets import Function, Script
from ..lowering.traceable import Traceable
from ..lowering.tracing import lower
from ..lowering.user_function import load_program
from ..support.errors import BadInput, CompilerFailure
from ..support.names import plain
from ..support.text import some_of
from ..support.user_code import users_code
from .divergence import explained
from .dtypes import Host, is_float
from .exact_result import (
    beside_rounded,
    check_expected_is_exact,
    check_no_choice_flipped,
    doubtful_differences,
    rounded_places,
)
from .execution import options_to_run
from .experiment import Experiment, Inconclusive
from .in_double import InDouble
from .inputs.domains import Domain
from .inputs.extremes import extremes_for
from .inputs.seeding import Argument, Draw, Extreme, Seeding
from .memory import check_fits
from .numpy_reference import compare_in_double
from .outputs import Output
from .paths import Path
from .precision import (
    Precision,
    precision_as_written,
    precision_by_reference,
)
from .reference_cases import may_clip, with_padding_of
from .reference_ranges import within_reach_of
from .references import (
    OtherOutputs,
    called,
    is_saved,
    paired_paths,
    places_of,
    saved_outputs,
    seeded_arguments,
    traced,
    with_saved_values,
)
from .running import ComparedProgram, Jitted, piped
from .saved_program import program_to_save, saved_program
from .trials import Conclusion, Results, Trial
from .unsharded import ONE_DEVICE, has_shard_map, is_wholly_manual, unsharded
from .untraced import (
    check_updates_show,
    extremes_as_written,
    extremes_in_double,
    growing_rounding,
    narrowing_beside_values,
)
from .user_arguments import user_arguments
from .verdict import Verdict, VerifyOptions
from .wide.variant import Variant

_SMALLER = "Verify it with smaller shapes."
_MOST_NAMES_SHOWN = 5
_IMMUTABLE = re.compile("JAX arrays are immutable|(destination|array) is read-only")


def verify_function(target: Function, options: VerifyOptions) -> tuple[Verdict, list[Output]]:
    """Returns the verdict, and what `--save` writes: outputs, seeded arguments and program."""
    return _verify_program(load_program(target.name, target.options.param), target, options)


def verify_script(target: Script, options: VerifyOptions) -> tuple[Verdict, list[Output]]:
    """Verifies the script's step on seeded arguments, since its own may be placeholders."""
    # It imports much that other targets do without.
    from ..lowering.script.running import stopped_at_target

    with stopped_at_target(target) as stopped:
        choice = stopped.choice
        verdict, outputs = stopped.confined(
            lambda: _verify_program(choice.lowered, target, options)
        )
    return replace(verdict, notes=(*choice.notes, *verdict.notes)), outputs


def _verify_program(
    program: Any, target: Function | Script, options: VerifyOptions
) -> tuple[Verdict, list[Output]]:
    lowered = program
    if isinstance(program, Traceable):
        with users_code(f"tracing {target.name}"):
            lowered = lower(program, "cpu")
    arguments = user_arguments(program, lowered)
    # Before compiling, since XLA can abort on shapes that fit no machine.
    check_fits(sum(each.size * each.dtype.itemsize for each in arguments), lambda _: _SMALLER)
    jitted = Jitted(lowered, target.options, _SMALLER)
    if not jitted.names:
        raise BadInput(f"{target.name} has no outputs to compare")
    try:
        return _Verification(jitted, arguments, options).result()
    except OtherOutputs as error:
        return error.verdict, []


class _Verification:
    def __init__(self, jitted: Jitted, arguments: list[Argument], options: VerifyOptions) -> None:
        self._jitted, self._options, written = jitted, options, jitted.side
        self._is_piped = bool(written.options.pipeline)
        self._subject = piped(written) if self._is_piped else written
        self._devices = written.module.program.devices
        reference = options.reference
        self._saved = None
        self._why_not_widened: str | None = None
        self._compared_in_double = 0
        self._may_clip = False
        self._has_nothing_to_compare = options.replicas_only or (
            not (reference or self._is_piped) and is_wholly_manual(written.module)
        )
        self._reference: ComparedProgram | None = None
        if reference and is_saved(reference):
            self._saved = saved_outputs(reference, jitted.names)
            arguments = with_saved_values(reference, arguments)
            inputs = [each.saved if each.given is None else each.given for each in arguments]
            try:
                self._reference = saved_program(reference, inputs, jitted.names)
            except BadInput as error:
                self._why_not_widened = str(error)
        elif reference:
            zeros = [np.zeros(each.shape, each.dtype) for each in arguments]
            self._reference = traced(reference, *jitted.arguments(zeros))
        elif not self._has_nothing_to_compare:
            self._reference = replace(written, module=unsharded(written.module))
        self._against = reference or ONE_DEVICE
        if not reference and has_shard_map(written.module):
            self._against = "the unsharded run"
        # A reference sees whole arrays, so its uses tell best what an argument can be.
        theirs = self._reference.domains if self._reference else [Domain()] * len(arguments)
        domains = zip(theirs, written.domains, strict=True)
        self._arguments = [
            replace(argument, domain=first.or_else(second))
            for argument, (first, second) in zip(arguments, domains, strict=True)
        ]
        if reference and self._saved is None and self._reference is None:
            seed, tested = options.seed, [each.padding for each in written.domains]
            within_reach = within_reach_of(self._called, self._arguments, seed)
            self._arguments = with_padding_of(self._called, within_reach, tested, seed)
            self._may_clip = may_clip(self._called, self._seeding().values(Draw(seed)))

    def result(self) -> tuple[Verdict, list[Output]]:
        if self._has_nothing_to_compare:
            conclusion, is_widened = self._replicas(), False
        else:
            conclusion, is_widened = self._values()
        verdict, trial = conclusion
        if not verdict.passed:
            is_itself = not (self._options.reference or self._is_piped)
            verdict = explained(
                verdict,
                self._subject,
                self._reference,
                trial.inputs,
                trial.variant,
                is_itself=is_itself,
            )
        notes = tuple(self._notes(trial.draw, is_widened=is_widened))
        arrays = [*trial.results.outputs, *seeded_arguments(self._arguments, trial.inputs)]
        # After a pass, a reference vouches only for what the pass made of the program.
        if self._options.save and not (self._is_piped and self._options.reference):
            arrays += program_to_save(self._jitted.side, trial.inputs)
        return replace(verdict, notes=notes), arrays

    def _replicas(self) -> Conclusion:
        def run(_: Variant, inputs: list[Host]) -> Results:
            outputs = self._outputs(inputs)
            return Results(outputs, [each.whole for each in outputs])

        exact = [
            Precision(0.0, reads_arguments=path.reads_arguments) for path in self._subject.paths
        ]
        is_asked = self._options.replicas_only
        precisions = exact if is_asked else [None] * len(exact)
        experiment = Experiment(self._seeding(), run, precisions, "itself")
        verdict, trial = experiment.conclude(self._options.seed)
        if not verdict.passed:
            return Conclusion(verdict, trial)
        if not is_asked:
            raise Inconclusive(
                "the whole program is inside shard_map, so a run on one device would only repeat "
                "it; give --reference, or --replicas-only to check no more than that replicas agree"
            )
        outputs = trial.results.outputs
        if all(len({s.corner for s in each.shards}) == len(each.shards) for each in outputs):
            raise Inconclusive("no output has replicas, so --replicas-only has nothing to compare")
        summary = "replicas agree; their values were compared with nothing else"
        return Conclusion(Verdict(True, summary, outputs=len(outputs)), trial)

    def _values(self) -> tuple[Conclusion, bool]:
        """Also returns whether double precision decided."""
        first, seed = self._in_double_precision(), self._options.seed
        if first is None:
            experiment = self._as_written(is_second_opinion=False)
            only = experiment.conclude(seed)
            if self._options.tolerance is not None:
                return only, False
            if not only.verdict.passed:
                check_no_choice_flipped(self._subject, only, self._against)
                return only, False
            if self._reference is None or self._saved is not None:
                return self._beyond_the_types(only.trial, experiment.precisions) or only, False
            differences = doubtful_differences(only.trial, experiment.precisions, ())
            check_expected_is_exact(self._subject, only.trial, self._against, differences)
            return only, False
        if not first.verdict.passed:
            return first, True
        # Saved outputs also show a fault of this compiler, which the saved program would share.
        second = self._as_written(is_second_opinion=self._saved is None).conclude(seed)
        if not second.verdict.passed:
            return second, False
        return Conclusion(first.verdict, second.trial), True

    def _beyond_the_types(
        self, trial: Trial, precisions: Sequence[Precision | None]
    ) -> Conclusion | None:
        """Looks for what rounding hid from saved outputs or a NumPy reference."""
        subject, against, proved = self._subject, self._against, set[int]()
        failure = narrowing_beside_values(subject, trial, against)
        if not failure and self._saved is None:
            failure, places, smooth, is_close = compare_in_double(
                subject, self._called_on_host, trial, against
            )
            proved.update(places if is_close else ())
            self._compared_in_double = len(places)
            failure = failure or self._on_unusual_inputs(trial, smooth, precisions)
            failure = failure or growing_rounding(subject, trial, against, sorted(places))
        if not failure:
            # What is only handed on, as frozen weights are, has no change to show.
            handed_on = {at for at, path in enumerate(subject.paths) if not path.rounding}
            differences = doubtful_differences(trial, precisions, proved | handed_on)
            unrounded = differences.keys() - rounded_places(trial, differences)
            check_updates_show(trial, precisions, proved | handed_on | unrounded)
            check_expected_is_exact(subject, trial, against, differences)
            failure = growing_rounding(subject, trial, against, list(differences))
        return failure

    def _on_unusual_inputs(
        self, first: Trial, smooth: frozenset[int], precisions: Sequence[Precision | None]
    ) -> Conclusion | None:
        """Compares with a NumPy reference where an epsilon, a limit or padding matters."""
        subject, reference = self._subject, self._called_on_host
        for extreme in extremes_in_double(self._extremes(), subject):
            draw = replace(first.draw, extreme=extreme)
            inputs = self._seeding().values(draw)
            try:
                results = Results(self._outputs(inputs), self._called(inputs))
            except BadInput:
                continue  # The reference says that such inputs never occur.
            if results.overflowed():
                continue
            trial = Trial(draw, first.variant, inputs, results)
            found = compare_in_double(subject, reference, trial, self._against, smooth)
            if found.failure:
                return found.failure
            if extreme.gain <= 1 and found.smooth and not found.is_close:
                raise Inconclusive(
                    f"on {extreme}, the program differs a little from {self._against} in double "
                    "precision. That may be a small fault, such as another epsilon; a reference "
                    "that JAX can trace would tell. To accept it, give --tolerance"
                )
            if extreme.gain < 1:
                failure = beside_rounded(subject, trial, self._against, precisions, found.compared)
                if failure:
                    return failure
        return None

    def _called(self, inputs: Sequence[Host]) -> list[Host]:
        """Calls the reference on JAX's arrays or, if it needs to write to them, on NumPy's."""
        try:
            return called(self._against, self._jitted.names, *self._jitted.arguments(inputs))
        except BadInput as error:
            if not _IMMUTABLE.search(str(error)):
                raise
        return self._called_on_host(inputs)

    def _called_on_host(self, inputs: Sequence[Host]) -> list[Host]:
        """Calls the reference on NumPy's arrays, since JAX would turn doubles into float32."""
        return called(self._against, self._jitted.names, *self._jitted.host_arguments(inputs))

    def _in_double_precision(self) -> Conclusion | None:
        """Returns None if the programs cannot be compared in it."""
        if self._reference is None or self._options.tolerance is not None:
            return None
        try:
            comparison = InDouble(self._subject, self._reference, self._against)
        except (BadInput, CompilerFailure) as error:
            self._why_not_widened = str(error)
            return None
        arguments = [replace(each, saved=None) for each in self._arguments]
        return comparison.conclude(arguments, self._devices, self._extremes(), self._options.seed)

    def _as_written(self, *, is_second_opinion: bool) -> Experiment:
        precisions: list[Precision | None] = []
        for ours, theirs in self._paths:
            if is_second_opinion:
                # In a narrow type, right programs may take different branches.
                precision = precision_as_written(ours | theirs)
                precisions.append(None if precision.has_steps else precision)
            else:
                precisions.append(precision_by_reference(ours, theirs, self._options.tolerance))
        sides = (self._subject, self._reference or self._subject)
        return Experiment(
            self._seeding(),
            lambda _, inputs: Results(self._outputs(inputs), self._expected(inputs)),
            precisions,
            self._against,
            has_fixed_inputs=self._saved is not None,
            is_second_opinion=is_second_opinion,
            extremes=extremes_as_written(self._extremes(), sides),
        )

    @cached_property
    def _paths(self) -> list[tuple[Path, Path]]:
        return paired_paths(self._subject, self._reference or self._subject, self._against)

    def _extremes(self) -> list[Extreme]:
        if not (self._options.reference or self._is_piped):
            return []  # Both sides have the same limits and constants.
        clipping = Path(has_limits=self._may_clip)
        paths = [(ours, theirs | clipping) for ours, theirs in self._paths]
        return extremes_for(paths, self._arguments, spares_weights=True)

    def _seeding(self) -> Seeding:
        return Seeding(self._arguments, self._devices)

    def _outputs(self, inputs: list[Host]) -> list[Output]:
        return (self._subject if self._is_piped else self._jitted).outputs(inputs)

    def _expected(self, inputs: list[Host]) -> list[Host]:
        if self._saved is not None:
            return self._saved
        reference, names, module = self._options.reference, self._jitted.names, self._reference
        if reference and not (module and options_to_run(module.module.program)):
            return self._called(inputs)
        assert module, "with no reference, the unsharded program is one"
        outputs = module.outputs(inputs)
        return [outputs[place].whole for place in places_of(names, module.names, self._against)]

    def _notes(self, draw: Draw, *, is_widened: bool) -> Iterator[str]:
        if saved := sum(each.saved is not None for each in self._arguments):
            yield f"{saved} abstract arguments got values from {self._against}"
        if abstract := sum(each.given is None for each in self._arguments) - saved:
            yield f"{abstract} abstract arguments got values from seed {draw.seed}"
        if draw.replaces != "nothing":
            yield "the given arguments could hide a fault, so seeded values took their place"
        if draw.positive:
            yield f"signed values gave NaN, so these are positive: {self._named(draw.positive)}"
        if draw.mask_density:
            yield f"even masks gave NaN, so these are {draw.mask_density:.0%} true"
        if draw.extreme != Extreme():
            yield (
                f"the difference shows on {draw.extreme}; if those never occur, give concrete "
                "arguments"
            )
        if self._why_not_widened:
            yield f"values could not be compared in double precision: {self._why_not_widened}"
        has_floats = any(is_float(each.dtype) for each in self._arguments)
        if is_widened and has_floats:
            yield "values were compared in double precision"
        if count := self._compared_in_double:
            outputs = len(self._jitted.names)
            yield f"{count} of {outputs} outputs were also compared in double precision"
        if self._has_nothing_to_compare:
            return
        if not self._options.reference and has_shard_map(self._jitted.side.module):
            yield "both runs share the code inside shard_map; give --reference to check it"
        if self._devices == 1:
            yield "the program is not sharded: it runs on one device"

    def _named(self, places: frozenset[int]) -> str:
        side = self._jitted.side
        kept = [place for place, is_kept in enumerate(side.kept) if is_kept]
        names = dict(zip(reversed(kept), reversed(side.module.program.arguments), strict=False))
        listed = [plain(names[at].name) if at in names else f"arg{at}" for at in sorted(places)]
        return some_of(listed, _MOST_NAMES_SHOWN)
