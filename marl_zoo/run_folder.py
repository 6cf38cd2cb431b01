"""A run's folder. It stands alone, and opening one executes nothing from it."""

import csv
import itertools
import json
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock

from marl_zoo.csv_files import csv_text
from marl_zoo.envs.catalog import EnvSource, find_env, is_external, same_env
from marl_zoo.envs.errors import UserError
from marl_zoo.envs.settings import dump_yaml, read_yaml
from marl_zoo.run_config import RunConfig, as_data
from marl_zoo.storage import acquire, slug, write_atomically

Row = dict[str, float | None]


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        # Absolute, so that a change of working directory cannot scatter a run.
        self.root = self.path.resolve()
        self.config_file = self.root / "config.yaml"
        self.metrics_file = self.root / "metrics.csv"
        self.summary_file = self.root / "summary.json"
        self.curves_file = self.root / "curves.png"
        self.policy_file = self.root / "policy.safetensors"
        self.checkpoint_dir = self.root / "checkpoint"
        self._lock_file = self.root / ".lock"
        self._lock = FileLock(self._lock_file, blocking=False, thread_local=False)

    @classmethod
    def unused(cls, config: RunConfig) -> "RunFolder":
        """A new folder under runs/."""
        first = Path("runs", slug(config.env), f"{slug(config.agent)}-seed{config.seed}")
        path = first
        for attempt in itertools.count(2):
            try:
                path.mkdir(parents=True)
                break
            except FileExistsError:
                path = first.with_name(f"{first.name}-{attempt}")
            except OSError as error:
                raise UserError(f"Cannot create {path}: {error.strerror}. Pass --out.") from None
        return cls(path)

    def check_vacant(self) -> None:
        if self.config_file.exists():
            raise UserError(
                f"{self.path} already holds a run, which is never overwritten. "
                f"Pick another --out, or continue it with --resume {self.path}"
            )
        if self.root.exists() and not (self.root.is_dir() and self._holds_nothing_of_value()):
            raise UserError(f"{self.path} exists and is not an empty folder. Pick another --out.")

    def _holds_nothing_of_value(self) -> bool:
        """Empty, or left by a run that was killed before it wrote its config."""
        names = {path.name for path in self.root.iterdir()}
        beginnings = {".lock", "inputs", self.checkpoint_dir.name, self.policy_file.name}
        others = {name for name in names - beginnings if not name.endswith(".partial")}
        return not names or (".lock" in names and not others)

    def lock(self) -> None:
        """Keep other processes out until `unlock`, or until this one dies."""
        if not self._lock.is_locked:
            busy = f"Another process is training in {self.path}. Stop it first."
            acquire(self._lock, self.path, busy)

    def unlock(self) -> None:
        self._lock.release()

    def with_own_inputs(self, config: RunConfig, env: EnvSource) -> RunConfig:
        """Copy the environment's input files in, and return the config as it is to be saved."""
        env_config = find_env(env)[1].configure(config.env_kwargs)
        saved, unsaved = {}, []
        for name, value in config.env_kwargs.items():
            if name in env_config.input_files and value is not None:
                home = self.root / "inputs" / name
                try:
                    home.mkdir(parents=True, exist_ok=True)
                    if isinstance(value, str | os.PathLike):
                        copy = _copy(Path(value).expanduser(), home)
                    else:
                        copy = env_config.write_input(name, home)
                except OSError as error:
                    raise UserError(f"Cannot copy {name} into {self.path}: {error}.") from None
                value = copy.relative_to(self.root).as_posix()
            try:
                saved[name] = as_data(value)
            except TypeError:
                unsaved.append(name)
        return config.model_copy(update={"env_kwargs": saved, "unsaved_env_kwargs": tuple(unsaved)})

    def write_config(self, config: RunConfig) -> None:
        write_atomically(self.config_file, dump_yaml(as_data(config)))

    def read_config(self) -> RunConfig:
        if not self.config_file.is_file():
            raise UserError(f"{self.path} is not a run folder: it has no config.yaml.")
        for path in self.root.rglob("*"):
            self._refuse_outside(path)
        return RunConfig.from_saved(read_yaml(self.config_file), self.config_file)

    def environment(
        self, config: RunConfig, env: EnvSource | None, env_kwargs: Mapping[str, Any]
    ) -> tuple[EnvSource, dict[str, Any]]:
        """The environment to open for this run: the recorded one, with the user's changes.

        Another `env` than the recorded one takes none of the recorded settings.
        """
        if env is None and is_external(config.env):
            raise UserError(
                f"This run used {config.env!r}, and a run folder is never allowed to import code. "
                "If you trust that environment, pass it yourself with --env."
            )
        env = env or config.env
        name, entry = find_env(env)
        if not same_env(name, config.env):
            return env, dict(env_kwargs)
        if missing := [key for key in config.unsaved_env_kwargs if key not in env_kwargs]:
            raise UserError(
                f"Pass {', '.join(missing)} again in env_kwargs: objects are not saved."
            )
        recorded = dict(config.env_kwargs)
        for key in entry.env_class.Config.input_files:
            if recorded.get(key) is not None and key not in env_kwargs:
                recorded[key] = self._refuse_outside(self.root / str(recorded[key]))
        return env, recorded | dict(env_kwargs)

    def _refuse_outside(self, path: Path) -> Path:
        if not path.resolve().is_relative_to(self.root):
            raise UserError(f"{self.path} refers to {path.resolve()}, which is outside the folder.")
        return path

    def write_metrics(self, rows: Sequence[Row]) -> None:
        write_atomically(self.metrics_file, csv_text(rows))

    def read_metrics(self) -> list[Row]:
        with self.metrics_file.open(newline="", encoding="utf-8") as file:
            return [
                {name: float(cell) if cell else None for name, cell in row.items()}
                for row in csv.DictReader(file)
            ]

    def write_summary(self, summary: Mapping[str, Any]) -> None:
        write_atomically(self.summary_file, json.dumps(summary, indent=2) + "\n")

    def read_summary(self) -> dict[str, Any] | None:
        """The results, if the run has finished."""
        if not self.summary_file.exists():
            return None
        try:
            return dict(json.loads(self.summary_file.read_bytes()))
        except (ValueError, TypeError) as error:
            raise UserError(f"{self.summary_file} is truncated or damaged ({error}).") from None


def _copy(source: Path, folder: Path) -> Path:
    target = folder / source.resolve().name if source.is_dir() else folder / source.name
    if source.is_dir():
        return Path(shutil.copytree(source, target, dirs_exist_ok=True))
    return shutil.copyfile(source, target)
