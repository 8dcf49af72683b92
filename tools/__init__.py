"""What people call: commands, the gate, renderers and test helpers."""
