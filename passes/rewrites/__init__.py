"""Passes that change MLIR, one a file."""
