"""From a plan to checked jobs, each with a folder named after all that decides its result."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from marl_zoo.agents.catalog import AGENTS, canonical, find_agent
from marl_zoo.comparison.fingerprints import (
    code_digest,
    content_digest,
    digest,
    is_built_in,
    read_input,
)
from marl_zoo.comparison.plan import AgentChoice, EnvChoice, Plan
from marl_zoo.comparison.results import SCORES_FILE, Labels, kind_of
from marl_zoo.envs.catalog import BASELINES, find_baseline, find_env, is_external
from marl_zoo.envs.devices import torch_threads
from marl_zoo.envs.errors import UserError, unknown
from marl_zoo.envs.spec import EnvSpec
from marl_zoo.evaluation import Evaluator
from marl_zoo.loading import load, pretrained_file
from marl_zoo.policy_file import blank_policy, check_spaces
from marl_zoo.run_config import RunConfig, as_data
from marl_zoo.run_folder import RunFolder
from marl_zoo.storage import slug, write_atomically


class MismatchError(UserError):
    """This agent cannot play this environment, though it may play the plan's others."""


@contextmanager
def _as_mismatch() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise MismatchError(str(error)) from None


@dataclass(frozen=True)
class Job:
    """One seed's training, or the scoring of a fixed player. Paths start at the output folder."""

    action: Literal["train", "score"]
    folder: str
    labels: Labels
    agent: str
    env: str
    env_version: int
    env_kwargs: dict[str, Any]
    inputs: dict[str, str]
    """The environment settings that name files, which are given as the comparison's own copies."""
    episodes: int
    seed: int = 0
    preset: str = "tuned"
    hyperparams: dict[str, Any] = field(default_factory=dict)
    model: str | None = None
    sources: tuple[str, ...] = ()
    """The user's own modules and files on which the result depends."""

    def __str__(self) -> str:
        seed = f", seed {self.seed}" if self.action == "train" else ""
        return f"{self.labels.agent} on {self.labels.env}{seed}"

    @property
    def steps(self) -> int:
        return int(self.hyperparams.get("n_timesteps", 0))

    def is_finished(self, root: Path) -> bool:
        if self.action == "score":
            return (root / self.folder / SCORES_FILE).exists()
        folder = RunFolder(root / self.folder)
        if not folder.config_file.exists():
            return False
        config = folder.read_config()
        if config.extra_steps or (config.seed, config.hyperparams) != (self.seed, self.hyperparams):
            raise UserError(
                f"{folder.path} was extended or edited since it was made, so it no longer holds "
                f"{self}. Move it elsewhere."
            )
        return folder.read_summary() is not None


class Planner:
    """Checks everything that can be checked without training."""

    def __init__(self, plan: Plan, plugins: Sequence[str] = ()) -> None:
        self.plan = plan
        self.plugins = plugins
        self.jobs: list[Job] = []
        self.left_out: list[str] = []
        self._input_files: dict[str, bytes] = {}
        """Read once, so that editing a file cannot change a comparison that is under way."""
        self._copies: dict[Path, str] = {}
        self._specs: dict[str, EnvSpec] = {}
        reasons: dict[str, str] = {}
        for env in plan.envs:
            for agent in filter(env.admits, plan.agents):
                try:
                    self.jobs += self._jobs_for(agent, env)
                except MismatchError as reason:
                    reasons |= {agent.name: str(reason), env.name: str(reason)}
                    self.left_out.append(f"{agent.name} is left out of {env.name}: {reason}")
        busy = {name for job in self.jobs for name in (job.labels.agent, job.labels.env)}
        for name in reasons:
            if name not in busy:
                raise UserError(reasons[name])

    def copy_inputs(self, root: Path) -> None:
        for name, content in self._input_files.items():
            write_atomically(root / name, content)

    def _jobs_for(self, agent: AgentChoice, env: EnvChoice) -> list[Job]:
        if canonical(agent.agent) not in {*AGENTS, *BASELINES}:
            raise unknown("agent", agent.agent, [*AGENTS, *BASELINES])
        env_kwargs = self.plan.env_kwargs | env.env_kwargs | agent.env_kwargs
        env_kwargs = find_env(env.env)[1].with_inputs_from(self.plan.inputs_from, env_kwargs)
        if not agent.pretrained and agent.agent not in BASELINES:
            return self._training(agent, env, env_kwargs)
        if agent.learning or agent.preset:
            raise UserError(f"{agent.agent} is not trained here, so it takes no hyperparameters.")
        scoring = self._pretrained if agent.pretrained else self._rule
        return [scoring(agent, env, env_kwargs)]

    def _training(self, agent: AgentChoice, env: EnvChoice, given: dict[str, Any]) -> list[Job]:
        plan, entry = self.plan, find_agent(agent.agent)
        hyperparams = plan.learning | env.learning | agent.learning
        config = RunConfig.resolve(
            agent.agent,
            env.env,
            preset=agent.preset or plan.preset,
            hyperparams=hyperparams | {"test_episodes": plan.test_episodes},
            env_kwargs=given,
        )
        spec = self._spec(env.env, config.env_kwargs)
        with _as_mismatch():
            config.check_agent_fits(spec)
        policy = blank_policy(config.agent, spec, config.agent_config())
        # A plug-in is also reached through a setting that names one of its parts, such as a mixer.
        names_parts = any(isinstance(value, str) for value in hyperparams.values())
        job = self._job(
            agent,
            env,
            config.env_kwargs,
            kind=kind_of("learned", policy.centralised),
            player=entry.trainable,
            uses_plugins=names_parts or AGENTS[config.agent] is not None,
            action="train",
            preset=config.preset,
            hyperparams=config.hyperparams,
        )
        return [replace(job, seed=seed, folder=f"{job.folder}/seed{seed}") for seed in plan.seeds]

    def _rule(self, agent: AgentChoice, env: EnvChoice, given: dict[str, Any]) -> Job:
        env_name, _ = find_env(env.env)
        with _as_mismatch():
            controller = find_baseline(agent.agent, env_name)
        kind = kind_of("rule", controller.centralised)
        return self._job(agent, env, given, kind=kind, player=controller, action="score")

    def _pretrained(self, agent: AgentChoice, env: EnvChoice, given: dict[str, Any]) -> Job:
        trainable = find_agent(agent.agent).trainable
        with _as_mismatch():
            file = pretrained_file(agent.agent, env.env)
        policy = load(file)
        given = find_env(env.env)[1].suited([policy.spec.action_kind], given)
        spec = self._spec(env.env, given)
        with _as_mismatch():
            check_spaces(policy, spec)
        kind, model = kind_of("pretrained", policy.centralised), self._copy(file)
        return self._job(
            agent, env, given, kind=kind, player=trainable, action="score", model=model
        )

    def _job(
        self,
        agent: AgentChoice,
        env: EnvChoice,
        env_kwargs: Mapping[str, Any],
        *,
        kind: str,
        player: type,
        uses_plugins: bool = False,
        **fields: Any,
    ) -> Job:
        env_name, entry = find_env(env.env)
        version = self._spec(env.env, env_kwargs).version
        inputs = {
            name: self._copy(path)
            for name in entry.env_class.Config.input_files
            if isinstance(path := env_kwargs.get(name), Path)
        }
        sources = [part.__module__ for part in (player, entry.env_class) if not is_built_in(part)]
        if sources or uses_plugins:
            sources += self.plugins
        if is_external(env.env):
            sources.append(env.env.rpartition(":")[0])
        labels = Labels(
            agent=agent.name,
            env=env.name,
            kind=kind,
            position=(self.plan.envs.index(env), self.plan.agents.index(agent)),
            code=code_digest(sources),
        )
        try:
            settings = entry.configure(env_kwargs).model_dump(mode="json", exclude=set(inputs))
            plain = as_data({k: v for k, v in env_kwargs.items() if k not in inputs})
        except (TypeError, ValueError):
            raise UserError(f"The settings of {env.name} must be plain data or files.") from None
        name = canonical(agent.agent)
        # A copy's folder is named after its content, and its own name decides nothing.
        copies = inputs | ({"model": fields["model"]} if "model" in fields else {})
        contents = {key: Path(copy).parent.name for key, copy in copies.items()}
        episodes = self.plan.test_episodes
        identity = [name, fields.get("hyperparams"), env_name, version, settings, contents]
        fingerprint = digest([*identity, episodes, labels.code])
        return Job(
            folder=f"runs/{slug(env_name)}/{slug(name)}-{fingerprint}",
            labels=labels,
            agent=name,
            env=env.env,
            env_version=version,
            env_kwargs=plain,
            inputs=inputs,
            episodes=episodes,
            sources=tuple(sources),
            **fields,
        )

    def _spec(self, env: str, env_kwargs: Mapping[str, Any]) -> EnvSpec:
        """Opening the environment also reads its files, and compiles it once for all jobs."""
        key = repr((env, find_env(env)[1].configure(env_kwargs)))
        if key not in self._specs:
            for split in ("train", "validation", "test"):
                with torch_threads(1), Evaluator(env, env_kwargs, episodes=1, split=split) as probe:
                    self._specs[key] = probe.env.spec
        return self._specs[key]

    def _copy(self, path: Path) -> str:
        if path not in self._copies:
            files = read_input(path)
            name = path.resolve().name if path.is_dir() else path.name
            copy = self._copies[path] = f"inputs/{content_digest(files)}/{name}"
            self._input_files |= {Path(copy, part).as_posix(): files[part] for part in files}
        return self._copies[path]
