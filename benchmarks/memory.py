"""`memory.py [--renew]`: the estimated peak of memory beside XLA's own figure for an H100.

Each JSON file in memory_programs/ maps a target, with its options, to XLA's figure. `--renew`
compiles for those figures again, which needs the `cuda` extra and no GPU.
"""

import argparse
import json
import statistics
import subprocess
from pathlib import Path

PROGRAMS = Path(__file__).parent / "memory_programs"


def report(target, *options):
    command = ["shardcheck", "report", *target.split(), *options, "--format=json"]
    return json.loads(subprocess.check_output(command, cwd=PROGRAMS))


def renew(file):
    figures = {
        target: report(target, "--backend=h100", "--stage=optimized")["memory"]["total"]
        for target in json.loads(file.read_text())
    }
    file.write_text(json.dumps(figures, indent=1) + "\n")


def compare(file):
    errors, ceilings, over_the_range = [], [], 0
    for target, compiled in json.loads(file.read_text()).items():
        found = report(target)
        estimate = found["totals"]["peak_bytes"]
        error = estimate / compiled - 1
        over_the_range += compiled > estimate + found["peak"]["may_be_higher_by"]
        errors.append(abs(error))
        ceilings.append(found["peak"]["ceiling_bytes"] / compiled)
        print(f"{error:+5.0%} of {compiled / 2**30:6.2f} GiB  {target}")
    print(f"{file.stem}: median error {statistics.median(errors):.0%}, worst {max(errors):.0%}")
    print(f"XLA's figure is over the high end of the range for {over_the_range} of {len(errors)}")
    least, median = min(ceilings), statistics.median(ceilings)
    print(
        f"The ceiling is at least {least:.2f} times XLA's figure, with a median of {median:.2f}\n"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--renew", action="store_true")
    action = renew if parser.parse_args().renew else compare
    for each in sorted(PROGRAMS.glob("*.json")):
        action(each)
