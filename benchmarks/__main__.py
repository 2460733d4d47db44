"""`make bench`: runs each benchmark module and prints one table."""

import argparse
import os
import platform
from importlib import import_module

from benchmarks.table import HEADER

BENCHMARKS = (
    *("collector", "enrich", "pipeline", "streams", "registry"),
    *("extract", "adobe", "spark"),
    *("console", "commands", "replay", "privacy", "upkeep"),
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}")
    parser.add_argument("--quick", action="store_true", help="leave out the tenfold inputs")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark called {', '.join(unknown)}")

    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print(HEADER)
    for name in arguments.names or BENCHMARKS:
        for row in import_module(f"benchmarks.{name}").run(arguments.quick):
            print(row, flush=True)


if __name__ == "__main__":
    main()
