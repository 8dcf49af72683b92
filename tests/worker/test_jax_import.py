import subprocess
import sys

COUNTS_METADATA_READ = """
import sys
from importlib import metadata
from shardcheck.worker.jax_import import import_jax

read = []
sys.addaudithook(lambda event, args: event == "open" and read.append(str(args[0])))
import_jax()
print("jax" in sys.modules, any("/pytest-" in path and "METADATA" in path for path in read))
print("pytest" in {each.name for each in metadata.distributions()})
"""


def test_jax_loads_without_reading_every_package_and_users_still_can():
    printed = subprocess.check_output([sys.executable, "-c", COUNTS_METADATA_READ], text=True)
    assert printed.split() == ["True", "False", "True"]
