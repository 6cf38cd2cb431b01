"""Loggers that attach to a run as callbacks."""

import time

from marl_zoo.callbacks import Callback
from marl_zoo.envs.errors import UserError, require_extra
from marl_zoo.run_folder import Row
from marl_zoo.trainer import Trainer

SUFFIX = ".marl_zoo"
BOOKKEEPING = ("updates", "wall_seconds")


class TensorBoardLogger(Callback):
    """Mirrors metrics.csv, and then the test scores, in the run folder's tensorboard/."""

    def __init__(self) -> None:
        require_extra("tensorboard", "tensorboard")

    def on_start(self, trainer: Trainer) -> None:
        from torch.utils.tensorboard import SummaryWriter

        if trainer.folder is None:
            raise UserError("TensorBoard's logs go in the run folder, so give the trainer an out.")
        folder = trainer.folder.root / "tensorboard"
        # A killed attempt logged steps that are about to be taken again, so the log is rewritten.
        for earlier in folder.glob(f"*{SUFFIX}"):
            earlier.unlink()
        self.writer = SummaryWriter(str(folder), purge_step=0, filename_suffix=SUFFIX)
        self.began = time.time() - trainer.history.wall_seconds
        for row in trainer.history.rows:
            self.on_validation(trainer, row)

    def on_validation(self, trainer: Trainer, row: Row) -> None:
        when = self.began + (row["wall_seconds"] or 0)
        for name, value in row.items():
            if value is not None and name not in ("step", "episodes"):
                group = "progress" if name in BOOKKEEPING else "validation"
                tag = name if name.startswith("train/") else f"{group}/{name}"
                self.writer.add_scalar(tag, value, row["step"], when)
        self.writer.flush()

    def on_end(self, trainer: Trainer) -> None:
        for name, value in (trainer.summary or {}).get("test", {}).items():
            if value is not None:
                self.writer.add_scalar(f"test/{name}", value, trainer.learner.steps)
        self.writer.close()
