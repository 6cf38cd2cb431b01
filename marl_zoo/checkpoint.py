"""Checkpoints that write only the replay that is new, and replace the last only once whole.

`state.safetensors` holds all but the replay's rows, and lists the segments that hold those.
Segments are written first and never changed, so replacing that one file commits a checkpoint.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from marl_zoo.agents.learner import Learner, State, prefixed, section
from marl_zoo.agents.replay import Replay
from marl_zoo.envs.errors import UserError
from marl_zoo.envs.settings import Settings
from marl_zoo.storage import read_tensors, write_tensors

PART_BYTES = 16_000_000
"""Rows are saved in parts of this size, so that saving needs little memory."""

STATE_FILE = "state.safetensors"


class Segment(Settings):
    """The rows written between two checkpoints."""

    number: int
    parts: int
    cursor: tuple[int, ...]


class Checkpoints:
    def __init__(self, folder: Path, learner: Learner) -> None:
        self.folder = folder
        self.state_file = folder / STATE_FILE
        self.learner = learner
        self.segments: list[Segment] = []

    def save(self, tensors: State, header: dict[str, Any]) -> None:
        """Save the learner, together with the caller's own tensors and JSON data."""
        segments = self.segments
        try:
            if (replay := self.learner.replay) is not None:
                oldest = replay.oldest_needed().cpu()
                segments = [old for old in segments if (torch.tensor(old.cursor) >= oldest).any()]
                segments.append(self._write_segment(replay))
            state = prefixed("learner", self.learner.state_dict()) | prefixed("run", tensors)
            listing = [segment.model_dump() for segment in segments]
            write_tensors(self.state_file, state, {"run": header, "segments": listing})
        except UserError as error:
            # Give back the space that a full disk is short of.
            self._keep_only(self.segments)
            kept = " The last checkpoint is whole." if self.state_file.exists() else ""
            raise UserError(f"{error}{kept}") from error
        self.segments = segments
        self._keep_only(segments)

    def load(self) -> tuple[State, dict[str, Any]]:
        """Restore the learner, and return what the caller saved with it."""
        state, header = read_tensors(self.state_file)
        try:
            self.segments = [Segment.parse(values) for values in header["segments"]]
            if (replay := self.learner.replay) is not None:
                for path in self._files(self.segments):
                    part, _ = read_tensors(path)
                    index = part["index"].to(replay.cursor.device)
                    for name, rows in replay.rows.items():
                        rows.index_copy_(0, index, part[f"rows/{name}"].to(rows.device))
            self.learner.load_state_dict(section("learner", state))
            return section("run", state), header["run"]
        except (KeyError, IndexError, RuntimeError) as error:
            raise UserError(
                f"The checkpoint in {self.folder} does not fit the run's config.yaml. "
                f"Was either changed? ({' '.join(str(error).split()):.120})"
            ) from error

    def _write_segment(self, replay: Replay) -> Segment:
        start: Tensor = torch.zeros_like(replay.cursor)
        number = 0
        if self.segments:
            start = replay.cursor.new_tensor(self.segments[-1].cursor)
            number = self.segments[-1].number + 1
        row_bytes = sum(rows[0].nbytes for rows in replay.rows.values())
        needed = replay.rows_between(start.maximum(replay.oldest_needed()))
        parts = needed.split(max(1, PART_BYTES // row_bytes))
        segment = Segment(number=number, parts=len(parts), cursor=tuple(replay.cursor.tolist()))
        for path, index in zip(self._files([segment]), parts, strict=True):
            rows = {name: rows.index_select(0, index) for name, rows in replay.rows.items()}
            write_tensors(path, {"index": index} | prefixed("rows", rows), {})
        return segment

    def _files(self, segments: list[Segment]) -> Iterator[Path]:
        for segment in segments:
            for part in range(segment.parts):
                yield self.folder / f"replay-{segment.number}-{part}.safetensors"

    def _keep_only(self, segments: list[Segment]) -> None:
        for path in set(self.folder.glob("*replay-*")) - set(self._files(segments)):
            path.unlink()
