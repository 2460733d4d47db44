"""The one table that `make bench` prints."""

from dataclasses import dataclass
from typing import NamedTuple

HEADER = "| Work | Input | Measured | Side by side | Peak memory | Target |\n" + "|---" * 6 + "|"


class Ratio(NamedTuple):
    text: str
    target: str


def speed(ratio: float, of: str, at_least: float | None = None) -> Ratio:
    """Piste's speed over a baseline's: higher is better."""
    target = "" if at_least is None else _verdict(f"{at_least:g}x", ratio >= at_least)
    return Ratio(f"{_rounded(ratio)}x the speed of {of}", target)


def cost(ratio: float, of: str, at_most: float | None = None, what: str = "time") -> Ratio:
    """Piste's time or memory over a baseline's: lower is better."""
    target = "" if at_most is None else _verdict(f"{at_most:g}x or less", ratio <= at_most)
    return Ratio(f"{_rounded(ratio)}x the {what} of {of}", target)


def limit(value: float, at_most: float, unit: str) -> Ratio:
    """For the few figures that have a target but no baseline."""
    return Ratio("", _verdict(f"{at_most:,g} {unit}", value <= at_most))


@dataclass(frozen=True)
class Row:
    work: str
    given: str
    measured: str
    ratios: tuple[Ratio, ...] = ()
    megabytes: float | None = None

    def __str__(self) -> str:
        memory = "" if self.megabytes is None else f"{self.megabytes:,.0f} MB"
        texts = "; ".join(ratio.text for ratio in self.ratios if ratio.text)
        targets = "; ".join(ratio.target for ratio in self.ratios if ratio.target)
        return f"| {' | '.join((self.work, self.given, self.measured, texts, memory, targets))} |"


def _verdict(target: str, met: bool) -> str:
    return target if met else f"{target}, **missed**"


def _rounded(ratio: float) -> str:
    return f"{ratio:.2f}" if ratio < 2 else f"{ratio:.1f}"
