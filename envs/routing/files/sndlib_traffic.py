"""Traffic from a folder of SNDlib XML files, one matrix each."""

from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
import pandas as pd

from marl_zoo.envs.errors import UserError
from marl_zoo.envs.routing import limits
from marl_zoo.envs.routing.files.content import child_text, kind_of, read_xml, to_number
from marl_zoo.envs.routing.files.matrices import TrafficTable, bad_demand, check_shape
from marl_zoo.envs.routing.files.names import RouterNames
from marl_zoo.envs.routing.files.times import rank_times
from marl_zoo.envs.routing.topology import Pair


def matrix_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(
        file for file in path.iterdir() if kind_of(file) == ".xml" and file.name[0] != "."
    )


def read_sndlib(path: Path, names: RouterNames) -> TrafficTable:
    files = matrix_files(path)
    if not files:
        raise UserError(f"{path}: a folder of traffic must hold SNDlib matrices, named *.xml.")
    columns: dict[Pair, int] = {}
    matrices, times, units = [], [], set()
    for file in files:
        root = read_xml(file, limits.MAX_TOPOLOGY_BYTES)
        times.append(child_text(root, "meta/time"))
        if root.find("{*}demands") is None or not times[-1]:
            raise UserError(f"{file}: an SNDlib matrix needs meta/time and demands.")
        units.add(child_text(root, "meta/unit"))
        if len(units - {""}) > 1:
            raise UserError(f"{file}: its meta/unit differs from the other files'. Convert it.")
        matrix = _sndlib_matrix(file, root, names)
        places = [columns.setdefault(pair, len(columns)) for pair in matrix]
        matrices.append((np.array(places, dtype=int), np.array(list(matrix.values()))))
        check_shape(path, len(files), len(columns))
    rank = rank_times(times, list(map(str, files))) - 1
    if (again := pd.Index(rank).duplicated()).any():
        raise UserError(
            f"{files[again.argmax()]}: another file also has the time {times[again.argmax()]}. "
            "Keep one."
        )
    values = np.zeros((len(files), len(columns)))
    for row, (used, demands) in zip(rank, matrices, strict=True):
        values[row, used] = demands
    return TrafficTable(path, list(columns), values, tuple(times[i] for i in rank.argsort()))


def _sndlib_matrix(file: Path, root: Element, names: RouterNames) -> dict[Pair, float]:
    matrix: dict[Pair, float] = {}
    where = str(file)
    for demand in root.iterfind("{*}demands/{*}demand"):
        fields = {child.tag.rpartition("}")[2]: (child.text or "").strip() for child in demand}
        pair = (
            names.find(fields.get("source", ""), where),
            names.find(fields.get("target", ""), where),
        )
        if pair in matrix:
            raise UserError(f"{file}: a second demand for {'>'.join(pair)}. Keep one.")
        if pair[0] != pair[1]:
            value = fields.get("demandValue", "")
            matrix[pair] = to_number(value)
            if not 0 <= matrix[pair] <= limits.LARGEST_NUMBER:
                raise bad_demand(where, pair, value)
    return matrix
