"""MLIR and HLO, read into one program graph."""
