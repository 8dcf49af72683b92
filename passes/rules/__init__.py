"""The rules of `shardcheck lint`, one a file."""
