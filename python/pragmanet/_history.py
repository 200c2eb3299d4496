"""What a training run reports."""

import sys
import time
from dataclasses import dataclass, field
from typing import Any

Row = dict[str, float]


@dataclass
class History:
    """Rows that `pandas.DataFrame` takes."""

    steps: list[Row] = field(default_factory=list, repr=False)
    """Each has `epoch`, `step`, `samples`, `loss`, `lr` and `ms`."""

    epochs: list[Row] = field(default_factory=list)
    """Each has `epoch`, `loss` and `ms`. With samples to test on, it also has `val_loss`, `val_accuracy` and so on."""

    def plot(self) -> Any:
        """Returns a matplotlib figure of the losses, and of any other scores."""
        from matplotlib import pyplot

        ends = {row["epoch"]: row["step"] for row in self.steps}
        scores = [name for row in self.epochs[:1] for name in row if name.startswith("val_")]
        figure, (panels,) = pyplot.subplots(1, 1 + bool(scores), squeeze=False, layout="constrained")
        panels[0].plot([row["step"] for row in self.steps], [row["loss"] for row in self.steps], label="loss")
        for name in scores:
            points = [ends[row["epoch"]] for row in self.epochs], [row[name] for row in self.epochs]
            panels[int(name != "val_loss")].plot(*points, "o-", label=name)
        for panel in panels:
            panel.set_xlabel("step")
            panel.legend()
        return figure


class Progress:
    """One line that is drawn over itself, as terminals and notebooks both allow."""

    SECONDS_BETWEEN, CELLS = 0.2, 20

    def __init__(self, wanted: bool | None) -> None:
        self.shown = (sys.stderr.isatty() or "ipykernel" in sys.modules) if wanted is None else wanted
        self.start, self.drawn = time.monotonic(), 0.0

    def step(self, row: Row, steps: int) -> None:
        if not self.shown or time.monotonic() - self.drawn < self.SECONDS_BETWEEN:
            return
        self.drawn, share = time.monotonic(), (row["step"] + 1) / steps
        bar, left = "#" * round(share * self.CELLS), (self.drawn - self.start) * (1 / share - 1)
        self._draw(f"epoch {row['epoch'] + 1} [{bar:.<{self.CELLS}}] loss {row['loss']:.4f}, {left:.0f} s left", "")

    def epoch(self, row: Row) -> None:
        figures = ", ".join(f"{name} {value:.4f}" for name, value in row.items() if name not in ("epoch", "ms"))
        self._draw(f"epoch {row['epoch'] + 1}: {figures}, {row['ms'] / 1000:.1f} s", "\n")

    def _draw(self, text: str, end: str) -> None:
        if self.shown:
            print(f"\r{text:70}", end=end, file=sys.stderr, flush=True)
