"""Speed and memory, each measured beside its baseline in the same run."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # For the servers that the tests start.
