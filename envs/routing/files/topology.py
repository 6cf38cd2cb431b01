import pandas as pd
from marl_zoo.envs.routing.topology import Link, Topology


def read_topology(path, default_capacity, bidirectional):
    return Topology.of(
        Link(*row)
        for row in pd.read_csv(path, dtype={"source": str, "target": str}).itertuples(index=False)
    )
