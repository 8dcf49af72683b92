"""Chooses the check that `shardcheck verify` runs on a target."""

from ..lowering.targets import Function, Model, Script
from ..lowering.tracing import configure_jax
from .functions import verify_function, verify_script
from .generate import verify_generation
from .models import confirmed_in_float32, verify_model
from .references import save_outputs
from .transfers import verify_no_transfers
from .verdict import Verdict, VerifyOptions


def verify(target: Model | Function | Script, options: VerifyOptions) -> Verdict:
    configure_jax(target.options)
    if options.no_transfers:
        return verify_no_transfers(target.name, target.options.param)
    if isinstance(target, Function):
        verdict, outputs = verify_function(target, options)
    elif isinstance(target, Script):
        verdict, outputs = verify_script(target, options)
    elif options.prompt is None:
        verdict, outputs = verify_model(target, options)
        verdict = confirmed_in_float32(verdict, target, options, _verdict_on_model)
    else:
        verdict = verify_generation(target, options)
        return confirmed_in_float32(verdict, target, options, verify_generation)
    if options.save and verdict.passed:
        save_outputs(options.save, outputs)
    return verdict


def _verdict_on_model(target: Model, options: VerifyOptions) -> Verdict:
    return verify_model(target, options)[0]
