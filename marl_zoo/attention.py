"""What attention does in one episode, drawn as in the two papers."""

from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch
from matplotlib import colormaps, ticker
from matplotlib.figure import Figure
from torch import Tensor

from marl_zoo.agents.catalog import find_agent
from marl_zoo.agents.learner import section
from marl_zoo.agents.maddpg.algorithm import Maddpg
from marl_zoo.agents.maddpg.policy import Actors
from marl_zoo.agents.policy import Policy
from marl_zoo.agents.value.s2rl.algorithm import S2rlPolicy
from marl_zoo.checkpoint import STATE_FILE
from marl_zoo.envs.base import BatchedEnv, Frame, TimeStep
from marl_zoo.envs.errors import UserError
from marl_zoo.evaluation import Evaluator, Player
from marl_zoo.figure_style import COLOURS, add_footnote
from marl_zoo.run_folder import RunFolder
from marl_zoo.storage import read_tensors

MAX_AGENTS = 4
MAX_STEPS = 100
TEAMMATES = ("allies", "teammates")
NO_ATTENTION = "--attention draws att_maddpg and the s2rl agents. This one has no attention."


class Moment(NamedTuple):
    now: TimeStep
    memory: Tensor
    action: Tensor


def attention_figure(player: Player, evaluator: Evaluator, run: str | Path | None) -> Figure:
    if isinstance(player, S2rlPolicy):
        return _entity_figure(player.on(evaluator.env.device), evaluator)
    if isinstance(player, Actors):
        return _heads_figure(_restore_critic(run, evaluator.env), evaluator)
    raise UserError(NO_ATTENTION)


@torch.no_grad()
def play(policy: Policy, evaluator: Evaluator) -> list[Moment]:
    """Each decision of the evaluator's one episode."""
    seen: list[TimeStep] = []
    evaluator.score(policy, lambda _, now: seen.append(now))
    moments, memory = [], policy.initial_memory(1)
    for now in seen[:-1]:
        action, following = policy(now.obs, now.action_mask, memory)
        moments.append(Moment(now, memory, action))
        memory = following
    return moments


def _restore_critic(run: str | Path | None, env: BatchedEnv) -> Maddpg:
    if run is None:
        raise UserError(
            "ATT-MADDPG's attention is in its critic, which a pretrained model does not keep. "
            "Train one, and pass its folder with --run."
        )
    folder = RunFolder(run)
    config = folder.read_config()
    if config.hyperparams.get("critic") != "attention":
        raise UserError(NO_ATTENTION)
    if not (file := folder.checkpoint_dir / STATE_FILE).exists():
        raise UserError(
            f"ATT-MADDPG's attention is in its critic, and {folder.path} has no checkpoint to "
            "take that from. Use a run of train, or of compare --keep-replay."
        )
    trainable: Any = find_agent(config.agent).trainable
    with torch.random.fork_rng(devices=[]):
        algorithm: Maddpg = trainable(
            env.spec,
            config.agent_config(),
            device=env.device,
            generator=torch.Generator(env.device),
            action_features=env.action_features,
        )
    try:
        algorithm.load_state_dict(section("learner/algorithm", read_tensors(file)[0]))
    except RuntimeError:
        raise UserError(f"The critic in {folder.path} does not fit {env.name} as set up.") from None
    return algorithm


def _heads_figure(algorithm: Maddpg, evaluator: Evaluator) -> Figure:
    """Figure 9 of Mao et al.'s slides: each head's Q-value, and the weight that it gets."""
    spec = evaluator.env.spec
    moments = play(algorithm.policy, evaluator)[:MAX_STEPS]
    judged = [algorithm.attention(moment.now, moment.action) for moment in moments]
    values, weights = (torch.cat(each).cpu() for each in zip(*judged, strict=True))  # [T, N, K]
    steps, _, heads = values.shape
    agents = sorted(
        weights.var(0, correction=0).sum(-1).argsort(descending=True)[:MAX_AGENTS].tolist()
    )
    many = heads > len(COLOURS)
    colours = list(colormaps["turbo"].resampled(heads)(range(heads)) if many else COLOURS)
    figure = Figure(figsize=(7, 1.1 + 1.3 * len(agents)), layout="constrained")
    grid = figure.subplots(len(agents), 2, sharex=True, squeeze=False)
    for (left, right), agent in zip(grid, agents, strict=True):
        below = weights[:, agent].cumsum(-1) - weights[:, agent]
        for head in range(heads):
            look = {"color": colours[head], "label": f"head {head + 1}"}
            left.plot(values[:, agent, head], marker=".", markersize=3, linewidth=1, **look)
            right.bar(range(steps), weights[:, agent, head], 1, below[:, head], **look)
        left.set_ylabel(f"{spec.agents[agent]}\nQ-value")
        left.grid()
        right.set(ylim=(0, 1), ylabel="weight", xlim=(-0.5, steps - 0.5))
    grid[0, 0].set_title("(a) Each head's Q-value")
    grid[0, 1].set_title("(b) Attention weights")
    for axes in grid[-1]:
        axes.set_xlabel("step")
        axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
    figure.align_ylabels()
    handles, labels = grid[0, 1].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=min(heads, 6))
    shown = f"The {MAX_AGENTS} of {spec.n_agents} agents whose weights vary most."
    add_footnote(
        figure,
        f"{spec.name}, with the actors and critics of the run's last checkpoint.",
        *[shown] * (spec.n_agents > MAX_AGENTS),
        spec.note,
    )
    return figure


def _entity_figure(policy: S2rlPolicy, evaluator: Evaluator) -> Figure:
    """Figure 1 of Luo et al. (2022): a scene, and one agent's dense and sparse weights in it."""
    spec = evaluator.env.spec
    moments = play(policy, evaluator)
    obs, memory = (
        torch.cat(each) for each in zip(*((m.now.obs, m.memory) for m in moments), strict=True)
    )
    attention = policy.attention(obs, memory)
    # The busiest view, which is chosen without looking at the weights.
    in_view = attention.present.sum(-1) * torch.cat([moment.now.alive for moment in moments])
    busiest = (in_view == in_view.max()).nonzero()
    step, agent = busiest[len(busiest) // 2].tolist()
    present = attention.present[step, agent].nonzero().flatten().cpu()
    # Teammates fill their slots in order, skipping the agent itself.
    teammates = [name for index, name in enumerate(spec.agents) if index != agent]
    known = {f"{group} {slot}": name for group in TEAMMATES for slot, name in enumerate(teammates)}
    names = [known.get(attention.names[index], attention.names[index]) for index in present]

    scene = _scene(policy, evaluator, step)
    side = max(3.0, 0.13 * len(names))
    panels = 2 if scene is None else 3
    figure = Figure(figsize=(panels * side + 1.6, side + 1.4), layout="constrained")
    *others, dense, sparse = figure.subplots(1, panels)
    for axes in others:
        axes.imshow(scene)
        axes.set(xticks=[], yticks=[], title="The scene")
        axes.spines[:].set_visible(False)
    # Exact zeros stay white, which is what tells sparsemax from a softmax that is merely small.
    shades = colormaps["viridis_r"].with_extremes(bad="white")
    for axes, title, weights in (
        (dense, "Dense attention (softmax)", attention.dense),
        (sparse, "Sparse attention (sparsemax)", attention.sparse),
    ):
        shown = weights[step, agent].cpu()[present][:, present]
        image = axes.imshow(shown.where(shown > 0, torch.nan).numpy(), cmap=shades, vmin=0, vmax=1)
        axes.set_xticks(range(len(names)), names, rotation=90, fontsize=7)
        axes.set_yticks(
            range(len(names)), names if axes is dense else [""] * len(names), fontsize=7
        )
        axes.spines[:].set_visible(True)
        axes.set_title(title)
    figure.colorbar(image, cax=sparse.inset_axes((1.04, 0, 0.05, 1)), label="weight")
    add_footnote(
        figure,
        f"{spec.name}, step {step}, as {spec.agents[agent]} sees it.",
        "Each row is what that entity attends to; white is exactly zero.",
        spec.note,
    )
    return figure


def _scene(policy: Policy, evaluator: Evaluator, step: int) -> Frame | None:
    """The episode is played again, which is cheaper than drawing every step of it."""
    frames: list[Frame | None] = []

    def watch(env: BatchedEnv, _now: TimeStep) -> None:
        frames.append(env.render() if len(frames) == step else None)

    with suppress(UserError):  # Not every environment can be drawn.
        evaluator.score(policy, watch)
    return frames[step] if step < len(frames) else None
