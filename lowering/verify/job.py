"""The worker's side of `shardcheck verify`."""

from ..options import Request
from ..tracing import configure_jax
from .functions import verify_function
from .generate import verify_generation
from .models import verify_model
from .references import save_outputs
from .transfers import verify_no_transfers
from .verdict import Verdict, VerifyOptions


def verify(request: Request, options: VerifyOptions) -> Verdict:
    configure_jax(request)
    if options.no_transfers:
        return verify_no_transfers(request.target)
    if request.config is None:
        verdict, outputs = verify_function(request, options)
    elif options.prompt is None:
        verdict, outputs = verify_model(request.config, request, options)
    else:
        return verify_generation(request.config, request, options)
    if options.save and verdict.passed:
        save_outputs(options.save, outputs)
    return verdict
