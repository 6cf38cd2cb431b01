"""A battle seen from above."""

from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from marl_zoo.envs.base import Frame
from marl_zoo.envs.smac import columns as c
from marl_zoo.envs.smac.tables import Soldier

CELL = 32  # pixels; the picture is then halved, which smooths its edges
CELL_COLOURS = np.array([(236, 232, 222), (176, 158, 128), (74, 78, 86), (74, 78, 86)], np.uint8)
ALLY, ENEMY, HEALTH, SHIELD, EMPTY = "#2166ac", "#c8442c", "#2e9e44", "#46b4f0", "#3a3a3a"
LETTERS = {"marauder": "M", "medivac": "V", "zergling": "g", "spine_crawler": "S"}


def _pixel(unit: Any) -> tuple[float, float]:
    return unit[c.X] * CELL, (c.SIZE - unit[c.Y]) * CELL


def draw_battle(soldiers: list[Soldier], units: Any, cells: Any, step: int) -> Frame:
    """Agents are blue and enemies red. Lines show the last step's attacks and healing."""
    ground = Image.fromarray(CELL_COLOURS[cells.T[::-1]])
    image = ground.resize((c.SIZE * CELL,) * 2, Image.Resampling.NEAREST)
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(20)
    living = [pair for pair in zip(soldiers, units, strict=True) if pair[1][c.HEALTH] > 0]
    living.sort(key=lambda pair: pair[0].kind.movement != "walk")

    for soldier, unit in living:
        if soldier.kind.healing and unit[c.FIRM] and unit[c.TARGET] != c.NOBODY:
            draw.line([_pixel(unit), _pixel(units[int(unit[c.TARGET])])], HEALTH, 3)
        elif unit[c.FIRED_AT] >= (step - 1) * c.LOOPS_PER_STEP:
            line = [_pixel(unit), _pixel(units[int(unit[c.VICTIM])])]
            draw.line(line, ALLY if soldier.ally else ENEMY, 2)
    for soldier, unit in living:
        colour = ALLY if soldier.ally else ENEMY
        draw.circle(_pixel(unit), soldier.kind.radius * CELL, colour, "white", 2)
        letter = LETTERS.get(soldier.name, soldier.name[:1])
        draw.text(_pixel(unit), letter, "white", font, anchor="mm")
    for soldier, unit in living:
        (x, y), kind, radius = _pixel(unit), soldier.kind, soldier.kind.radius * CELL
        bars = [(unit[c.HEALTH] / kind.health, HEALTH)]
        if kind.shield:
            bars.append((unit[c.SHIELD] / kind.shield, SHIELD))
        for row, (share, colour) in enumerate(bars):
            left, top = x - radius, y - radius - 2 - 5 * row
            draw.rectangle((left, top, left + 2 * radius, top + 4), EMPTY)
            if share > 0:
                draw.rectangle((left, top, left + 2 * radius * share, top + 4), colour)
    draw.text((CELL, CELL), f"Simulated battle, step {step}", "white", font_size=26, anchor="lm")
    return np.array(image.reduce(2))
