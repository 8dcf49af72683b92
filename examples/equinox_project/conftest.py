import jax

# Tests that analyse in this process need their devices before JAX starts.
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 8)
