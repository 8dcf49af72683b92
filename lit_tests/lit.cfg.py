from shardcheck.tools.lit import configure

configure(config)  # noqa: F821
