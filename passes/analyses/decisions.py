"""Describes the loops with no static count and the branches that lie around each op."""

from collections import defaultdict

from ...ir.deciding_constants import describe_branching
from ...ir.decision_reader import describe_decision
from ...ir.graph import Body, Op
from ...ir.hlo.op import HloOp
from ...ir.loop_limits import describe_limits
from ...ir.program import Program
from ..conditions import Condition


class Conditions:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._numbers: dict[Op, int] = {}
        self._described: dict[Body, Condition] = {}

    def of(self, op: Op) -> tuple[Condition, ...]:
        deciders = self._program.loops.frequency(op).deciders
        for body in deciders:
            if body not in self._described:
                self._described[body] = self._describe(body)
        return tuple(self._described[body] for body in deciders)

    def _describe(self, body: Body) -> Condition:
        owner = body.owner
        assert owner, "only a loop or a branch decides"
        number = self._numbers.setdefault(owner, len(self._numbers))
        if owner.kind == "while":
            limits = describe_limits(self._program.loop(owner))
            return Condition(number, None, limits, self._test(owner, 0))
        if owner.kind == "case":
            branch = owner.bodies.index(body)
            constants = describe_branching(owner, self._program.device_values)
            return Condition(number, branch, constants, self._test(owner, branch))
        return Condition(number)

    def _test(self, op: Op, branch: int) -> str:
        """Reads the test as it was lowered, where it is the same for every back end and release.

        Its own operands have to tell if ops with different tests were lowered from its line, or if
        it is MLIR, which a pipeline may have changed.
        """
        if self._program.read_lowered and isinstance(op, HloOp):
            lowered = self._program.read_lowered()
            written = lowered.analysis(_WrittenTests).of(op, branch)
            if len(written) == 1:
                return next(iter(written))
        return describe_decision(self._program, op, branch)


class _WrittenTests:
    """The tests of a lowered program's loops and branches, by where they come from."""

    def __init__(self, lowered: Program) -> None:
        self._lowered = lowered
        self._ops: dict[object, list[Op]] = defaultdict(list)
        self._tests: dict[object, set[str]] = {}
        for op in lowered.ops_of(["while", "case"]):
            self._ops[_origin(op)].append(op)

    def of(self, compiled: Op, branch: int) -> set[str]:
        key = _origin(compiled), _as_index(compiled, branch)
        if key not in self._tests:
            self._tests[key] = {
                describe_decision(self._lowered, op, _as_index(op, key[1]))
                for op in self._ops[key[0]]
            }
        return self._tests[key]


def _origin(op: Op) -> object:
    location = op.location
    return op.kind, len(op.bodies), location.scope, location.primitive, location.model_frames


def _as_index(op: Op, branch: int) -> int:
    """The true branch comes first under a predicate, and last under an index."""
    return 1 - branch if op.kind == "case" and op.operands[0].type.dtype == "pred" else branch
