"""Turns a module into its report."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...ir.module import Module
from ...ir.program import Program
from ...ir.sharded_graph import Port
from ...ir.stage import BEFORE_PARTITIONING
from ...support.errors import BadInput
from ...support.names import matches
from ..backend_dependent_op import BackendDependentOp
from ..footprint import Work, Workload
from ..options import CheckOptions
from ..report import (
    SCHEMA,
    CollectiveFact,
    Finding,
    Report,
    Tensor,
    Totals,
    bytes_in_a_step,
    not_run_notes,
    seconds_in_a_step,
)
from .backend_dependence import backend_dependent_ops
from .collective_facts import collective_facts, unknown_collective_facts
from .collective_matmul import find_collective_matmuls, find_missed, why_absence_proves_nothing
from .devices_involved import follows_mesh, physical_groupings
from .hardware import load_hardware
from .host_transfers import host_transfers
from .lint import lint
from .members import with_members
from .memory.peak import peak_of
from .opaque_kernels import opaque_kernels
from .sharding_origins import origins_of_collectives
from .step_time import step_time
from .unsettled_shardings import unsettled_shardings
from .work.count import count_work
from .work.workload import workload_of

_LARGEST_COUNT = 2**63 - 1


def build_report(module: Module, options: CheckOptions, jax: str) -> Report:
    program = module.program
    hardware = None
    if options.hardware:
        hardware = load_hardware(options.hardware, topology=options.topology)
    collectives = collective_facts(program, hardware)
    # Members take long to find, and only expectations and the rows of combined ops need them.
    collectives = [
        with_members(fact, each) if options.scopes or each.op.location.is_combined else fact
        for fact, each in zip(collectives, program.collectives, strict=True)
    ]
    if options.origins:
        origins = origins_of_collectives(module)
        collectives = [replace(c, origins=o) for c, o in zip(collectives, origins, strict=True)]
    arguments = [_tensor(program, port) for port in program.arguments]
    results = [_tensor(program, port) for port in program.results]
    matmuls, doubt = find_collective_matmuls(program), why_absence_proves_nothing(module)
    peak = peak_of(program, hardware)
    work = program.analysis(count_work)
    workload = workload_of(program)
    _check_counts(program, collectives, work, workload)
    time = step_time(hardware, work, collectives) if hardware and work else None
    outcome = lint(program, options)
    dependent = backend_dependent_ops(module)
    if module.facts.is_backend_assumed:
        _check_policies_can_judge(options.forbid_gather, dependent, outcome.findings)
    backend, transfers = module.facts.backend, host_transfers(module)
    return Report(
        schema=SCHEMA,
        module=program.name,
        stage=program.stage,
        partitioner=program.partitioner,
        jax=jax,
        backend=backend and Path(backend).name,
        devices=program.devices,
        mesh=program.mesh.shape,
        totals=Totals(
            bytes_sent=bytes_in_a_step(collectives),
            argument_bytes=sum(each.bytes_per_device for each in arguments),
            result_bytes=sum(each.bytes_per_device for each in results),
            estimated_seconds=hardware and seconds_in_a_step(collectives),
            is_lower_bound=any(each.is_in_unbounded_loop for each in collectives)
            or _has_dynamic_shapes(program),
            peak_bytes=peak.bytes if peak else None,
            flops=work.flops if work else None,
            compute_seconds=time.compute_seconds if time else None,
            step_seconds=time.seconds if time else None,
        ),
        arguments=arguments,
        results=results,
        collectives=collectives,
        collective_matmuls=matmuls or (None if doubt else []),
        missed_collective_matmuls=find_missed(program),
        cannot_tell=doubt,
        findings=outcome.findings,
        rules=outcome.ran,
        hardware=options.hardware,
        memory=module.facts.memory,
        notes=[*module.facts.notes, *caveats(program), *not_run_notes(outcome.not_run)],
        scopes=_scopes(program, transfers) if options.scopes else (),
        device_order=program.device_order,
        groupings=physical_groupings(program),
        file=program.file,
        unknown_collectives=unknown_collective_facts(program),
        rules_not_run=outcome.not_run,
        peak=peak,
        work=work,
        step_time=time,
        is_backend_assumed=module.facts.is_backend_assumed,
        may_be_unpartitioned=module.facts.may_be_unpartitioned,
        backend_dependent_ops=tuple(dependent),
        workload=workload,
        host_transfers=transfers,
        compiler_options=tuple(sorted(module.facts.stated_options)),
        unused_arguments=module.facts.unused_arguments,
        unsettled_shardings=unsettled_shardings(module),
        no_backward_pass=_why_no_backward_pass(module) if options.scopes else None,
        opaque_kernels=opaque_kernels(program, options),
    )


def _check_policies_can_judge(
    policies: Sequence[str], ops: Sequence[BackendDependentOp], findings: Sequence[Finding]
) -> None:
    """Raises if `--forbid-gather` found nothing, but another back end might gather."""
    if any(each.rule == "argument-gathered" and each.severity == "error" for each in findings):
        return
    for glob, _, axis in (policy.partition(":") for policy in policies):
        for op in ops:
            if axis in ("", *op.axes) and any(matches(name, glob) for name in op.arguments):
                raise op.needs_backend()


def _check_counts(
    program: Program, collectives: list[CollectiveFact], work: Work | None, workload: Workload
) -> None:
    counts = [sum(max(each.bytes_sent, 1) * each.most_executions for each in collectives)]
    counts += [*workload.flops_by_precision.values(), *workload.kernel_elements.values()]
    counts += workload.loop_trips.values()
    if work:
        counts += [work.flops, work.memory_traffic_bytes]
    if max(counts) > _LARGEST_COUNT:
        raise BadInput(
            f"the loops of {program.name} repeat so often that a step's bytes or FLOPs pass the "
            "limit of 2**63; check one trip of the outermost loop"
        )


def _scopes(program: Program, transfers: Sequence[CollectiveFact]) -> tuple[str, ...]:
    """A transfer's scope may have no op left, since the CPU's compiler drops loads."""
    locations = {op.location.name: op.location for op in program.ops}
    return tuple(
        dict.fromkeys(each.scope for each in (*locations.values(), *transfers) if each.scope)
    )


def _why_no_backward_pass(module: Module) -> str | None:
    """The lowered program counts too, since the compiler may drop ops or their names."""
    is_named = False
    for each in filter(None, (module, module.lowered)):
        if any(op.location.is_backward for op in each.program.ops):
            return None
        is_named = is_named or any(op.location.has_name_stack for op in each.program.ops)
    if is_named:
        return "the program has no backward pass: no op comes from `jax.grad` or `jax.vjp`"
    return "the IR has no op names, so it does not tell its backward pass from its forward pass"


def caveats(program: Program) -> list[str]:
    """What keeps a short list of collectives from being the good news that it seems."""
    notes: list[str] = []
    if program.stage in BEFORE_PARTITIONING:
        notes.append(
            f"at the stage {program.stage} only hand-written collectives exist; "
            "the partitioner adds its own at the stage partitioned"
        )
    if not program.arguments and program.kinds.keys() <= {"return"}:
        notes.append("the module has no ops, so there was nothing to check")
    elif program.devices == 1:
        notes.append("the program runs on one device, so nothing in it is partitioned")
    elif not program.declared_mesh:
        notes.append("the IR names no mesh, so these axis names are made up; --mesh gives yours")
    if _has_dynamic_shapes(program):
        notes.append("some shapes are dynamic and count as one element, so bytes are a lower bound")
    frequencies = (frequency for each in program.collectives for frequency in each.frequencies)
    deciders = {body.owner.kind for each in frequencies for body in each.deciders if body.owner}
    if deciders - {"case"}:
        notes.append(
            "a loop with no static count is taken to run once, so totals are a lower bound"
        )
    if "case" in deciders:
        notes.append("some collectives are in branches; totals take the costliest on every trip")
    return notes


def _has_dynamic_shapes(program: Program) -> bool:
    values = [port.value for port in (*program.arguments, *program.results)]
    values += (value for op in program.collective_ops for value in op.results)
    return any(value.type.is_dynamic for value in values)


def _tensor(program: Program, port: Port) -> Tensor:
    (whole, local), sharding = program.types(port), program.sharding(port)
    if sharding:
        names = sharding.names()
    else:
        names = [list[str]() for _ in whole.shape] if program.devices == 1 else None
    unreduced = tuple(map(str, sharding.unreduced)) if sharding else ()
    return Tensor(
        port.name,
        str(whole),
        names,
        local.bytes,
        unreduced,
        port.donated,
        port.memory_kind,
        follows_mesh(program, port),
        port.memory_layout,
        any(port is each for each in program.closed_over),
    )
