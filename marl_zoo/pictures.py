"""Videos of an episode, and the papers' pictures of attention. None needs a display."""

import io
import tempfile
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from marl_zoo.envs.base import Frame
from marl_zoo.envs.catalog import EnvSource
from marl_zoo.envs.errors import UserError, require_extra
from marl_zoo.evaluation import Evaluator, Player
from marl_zoo.storage import write_atomically

Play = Callable[[Callable[[Frame], None]], object]
"""Plays the episode, and hands each frame to its argument."""

LONGEST_SECONDS = 10
FRAME_RATES = (1, 20)
FINAL_PAUSE_MS = 1000


def record_video(
    path: Path,
    player: Player,
    env: EnvSource,
    env_kwargs: Mapping[str, Any],
    *,
    seed: int = 0,
    device: str = "cpu",
) -> None:
    """The first test episode of `seed`, one frame a step, as .gif or .mp4."""
    encode = {".gif": _gif, ".mp4": _mp4}[_suffix(path, ".gif", ".mp4")]
    with Evaluator(env, env_kwargs, episodes=1, seed=seed, device=device) as evaluator:

        def play(show: Callable[[Frame], None]) -> None:
            evaluator.score(player, lambda played, _: show(played.render()))

        rate = int(np.clip(-(-evaluator.env.spec.horizon // LONGEST_SECONDS), *FRAME_RATES))
        write_atomically(path, encode(play, rate))


def _gif(play: Play, rate: int) -> bytes:
    frames: list[Image.Image] = []
    shrink = partial(Image.Image.quantize, method=Image.Quantize.FASTOCTREE)
    play(lambda frame: frames.append(shrink(Image.fromarray(frame))))
    durations = [1000 // rate] * (len(frames) - 1) + [FINAL_PAUSE_MS]
    file = io.BytesIO()
    frames[0].save(file, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)
    return file.getvalue()


def _mp4(play: Play, rate: int) -> bytes:
    require_extra("imageio_ffmpeg", "video")
    import imageio.v2 as imageio

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "video.mp4")
        with closing(imageio.get_writer(file, fps=rate, quality=8, macro_block_size=2)) as writer:
            # H.264 needs an even width and height.
            play(lambda f: writer.append_data(f[: len(f) // 2 * 2, : f.shape[1] // 2 * 2]))
        return file.read_bytes()


def draw_attention(
    path: Path,
    player: Player,
    env: EnvSource,
    env_kwargs: Mapping[str, Any],
    run: str | Path | None = None,
    *,
    seed: int = 0,
    device: str = "cpu",
) -> None:
    """S2RL's dense and sparse weights, or the heads of the ATT-MADDPG critic that `run` holds."""
    from marl_zoo.attention import attention_figure
    from marl_zoo.figure_style import encode, paper_style

    suffix = _suffix(path, ".png", ".pdf", ".svg")
    with Evaluator(env, env_kwargs, episodes=1, seed=seed, device=device) as evaluator:
        with paper_style():
            picture = encode(attention_figure(player, evaluator, run), suffix[1:])
        write_atomically(path, picture)


def _suffix(path: Path, *known: str) -> str:
    if (suffix := path.suffix.lower()) not in known:
        raise UserError(
            f"Cannot tell what to write to {path}. End its name in {' or '.join(known)}."
        )
    return suffix
