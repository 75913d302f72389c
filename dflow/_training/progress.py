"""The bar that shows how far training has got."""

import sys
from collections.abc import Mapping

_BAR = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
_ENDLESS_BAR = "{desc} {elapsed}{postfix}"


class Progress:
    """One line of text, redrawn. In a notebook too: unlike a widget, that is saved with the page.

    `shown=None` shows it in a terminal or a notebook, and nowhere else.
    """

    def __init__(self, done: int, epochs: int | None, shown: bool | None) -> None:
        from tqdm import tqdm  # It is slow to import, and prediction does without.

        # A notebook paints stderr red. Output that is redirected there is no longer the kernel's.
        notebook = type(sys.stdout).__module__.startswith("ipykernel.")
        self._epochs = epochs
        self._figures: list[str] = []
        self._epoch, self._batches = done + 1, 0
        self._bar = tqdm(
            desc=self._title(self._epoch),
            total=epochs,
            initial=done,
            file=sys.stdout if notebook else sys.stderr,
            disable=(False if notebook else None) if shown is None else not shown,
            bar_format=_BAR if epochs else _ENDLESS_BAR,
            dynamic_ncols=not notebook,
            mininterval=0.5 if notebook else 0.1,  # A saved notebook may keep every redrawing.
            miniters=0,
            smoothing=0,
        )

    def start_epoch(self, epoch: int) -> None:
        self._epoch, self._batches = epoch, 0
        self._bar.set_description_str(self._title(epoch), refresh=False)

    def report(self, fraction: float) -> None:
        """Counts a batch. `fraction` is the part of the epoch done, or 0 if that is not known."""
        self._batches += 1
        count = [] if fraction and self._epochs else [f"batch {self._batches:,}"]
        self._draw(fraction, [*count, *self._figures])

    def finish_epoch(self, figures: Mapping[str, float]) -> None:
        self._figures = [
            f"{key.replace('validation_', 'val_')}={value:.3g}"  # To fit in 80 columns.
            for key, value in figures.items()
            if key != "rate"
        ]
        self._draw(1, self._figures)

    def close(self) -> None:
        self._bar.close()

    def _title(self, epoch: int) -> str:
        return (
            f"epoch {min(epoch, self._epochs)}/{self._epochs}" if self._epochs else f"epoch {epoch}"
        )

    def _draw(self, fraction: float, notes: list[str]) -> None:
        self._bar.n = self._epoch - 1 + fraction  # Adding up fractions would overshoot the total.
        self._bar.set_postfix_str(", ".join(notes), refresh=False)
        self._bar.update(0)
