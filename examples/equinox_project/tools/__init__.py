"""The project's own helpers. The name does not clash with anything that shardcheck installs."""
