"""Run a partitioned program and compare its values."""
