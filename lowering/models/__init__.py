"""The built-in decoders and the ways they are sharded."""
