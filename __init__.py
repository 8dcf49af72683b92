"""Check how JAX programs are sharded, with no weights and no accelerator."""
