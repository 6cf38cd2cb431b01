from types import SimpleNamespace
import pandas as pd


def read_traffic(path, topology, order):
    t = pd.read_csv(path, index_col="time")
    return SimpleNamespace(
        path=path, pairs=[tuple(c.split(">")) for c in t], values=t.to_numpy(), times=tuple(t.index)
    )
