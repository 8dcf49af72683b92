"""An mlir-opt for native and Python passes."""
