"""Where loggers and progress displays attach to a run."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from marl_zoo.run_folder import Row
    from marl_zoo.trainer import Trainer


class Callback:
    """Override what you need. An exception raised here stops the run."""

    def on_start(self, trainer: "Trainer") -> None:
        """`learn` is about to take its first step."""

    def on_step(self, trainer: "Trainer") -> None:
        """Every environment took a step, and the updates that were due have been made."""

    def on_validation(self, trainer: "Trainer", row: "Row") -> None:
        """`row` was just added to metrics.csv."""

    def on_end(self, trainer: "Trainer") -> None:
        """`learn` is leaving, for whatever reason. `trainer.summary` is set if it finished."""
