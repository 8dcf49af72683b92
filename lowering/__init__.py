"""Turn a target into IR at a stage."""
