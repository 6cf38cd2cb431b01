import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from marl_zoo.envs.errors import UserError
from marl_zoo.envs.routing import limits
from marl_zoo.envs.routing.files.traffic import read_traffic
from marl_zoo.envs.routing.topology import Link, Topology

ROUTERS = ("Zürich", "A", "New York")
LINKS = [Link("A", "Zürich", 1), Link("A", "New York", 1)]
TOPOLOGY = Topology.of(LINKS, ROUTERS)
CELLS = [(i, j) for i in range(3) for j in range(3)]
WIDE = "time,A>Zürich,Zürich>A\n1,1.5,2\n2,3,4\n"
LONG = "time,source,target,demand\n1,A,Zürich,1.5\n1,Zürich,A,2\n2,A,Zürich,3\n2,Zürich,A,4\n"
FLAT = "0,2,0,1.5,0,0,0,0,0\n0,4,0,3,0,0,0,0,0\n"


def as_matrices(table):
    matrices = np.zeros((len(table.values), 3, 3))
    for (a, b), column in zip(table.pairs, table.values.T, strict=True):
        matrices[:, ROUTERS.index(a), ROUTERS.index(b)] = column
    return matrices


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, topology=TOPOLOGY, order=()):
        (tmp_path / "traffic.csv").write_text(text, encoding="utf-8")
        return read_traffic(tmp_path / "traffic.csv", topology, order)

    return write_and_read


def write_sndlib(path, time, matrix):
    demands = "".join(
        f"<demand><source>{ROUTERS[i]}</source><target>{ROUTERS[j]}</target>"
        f"<demandValue> {matrix[i, j]} </demandValue></demand>"
        for i, j in CELLS
        if matrix[i, j]
    )
    path.write_text(
        '<network xmlns="http://sndlib.zib.de/network">'
        f"<meta><time>{time}</time></meta><demands>{demands}</demands></network>",
        encoding="utf-8",
    )


MATRICES = arrays(
    float,
    st.tuples(st.integers(1, 5), st.just(3), st.just(3)),
    elements=st.integers(0, 10**9).map(lambda hundredths: hundredths / 100),
).map(lambda matrices: matrices + 0.25 * np.eye(3)[::-1])
DATES = ["%Y-%m-%d %H:%M", "%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d/%m/%y %H:%M", "%Y%m%d-%H%M",
         "%d %b %Y %H:%M", "%Y-%m-%dT%H:%M:%SZ", "%Y%m%d%H%M"]  # fmt: skip


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(
    matrices=MATRICES,
    marks=st.sampled_from([",.", ";,", ";.", "\t.", "\t,", ",,"]),
    dates=st.sampled_from(DATES),
    order=st.permutations(CELLS),
    case=st.sampled_from([str, str.upper, str.lower]),
    top=st.sampled_from(["", "\ufeff", "Traffic from source to target over time\n\n"]),
    newline=st.sampled_from(["\n", "\r\n", "\n\n"]),
    zipped=st.booleans(),
)
@pytest.mark.parametrize("layout", ["wide", "long", "headerless"])
def test_any_matrices_survive_each_way_of_saving(
    tmp_path_factory, layout, matrices, marks, dates, order, case, top, newline, zipped
):
    times = pd.date_range("2004-03-11 22:00", periods=len(matrices), freq="13h").strftime(dates)
    if layout == "wide":
        columns = {case(f"{ROUTERS[i]}>{ROUTERS[j]}"): matrices[:, i, j] for i, j in order}
        frame = pd.DataFrame({case("Time"): times} | columns)
    elif layout == "long":
        frame = pd.DataFrame(
            [
                (matrices[t, i, j], case(ROUTERS[j]), time, ROUTERS[i])
                for i, j in order
                for t, time in enumerate(times)
            ],
            columns=list(map(case, ["Demand", "Target", "Time", "Source"])),
        )
    else:
        frame = pd.DataFrame(matrices.reshape(-1, 9))
    text = frame.to_csv(
        sep=marks[0],
        decimal=marks[1],
        float_format="%.2f",
        index=False,
        header=layout != "headerless",
    )
    content = (top + text.replace("\n", newline)).encode()
    path = tmp_path_factory.getbasetemp() / ("traffic.csv" + ".gz" * zipped)
    path.write_bytes(gzip.compress(content) if zipped else content)
    table = read_traffic(path, TOPOLOGY)
    assert as_matrices(table) == pytest.approx(matrices * (1 - np.eye(3)))
    assert table.times == (None if layout == "headerless" else tuple(times))


@settings(max_examples=15, derandomize=True, database=None, deadline=None)
@given(matrices=MATRICES)
def test_arrays_and_sndlib_folders(tmp_path_factory, matrices):
    folder = tmp_path_factory.mktemp("matrices")
    np.save(folder / "traffic.npy", matrices)
    for row, matrix in enumerate(matrices):
        write_sndlib(folder / f"{9 - row}.xml", f"20040301-0{row}30", matrix)
    for path in (folder, folder / "traffic.npy"):
        assert as_matrices(read_traffic(path, TOPOLOGY)) == pytest.approx(
            matrices * (1 - np.eye(3))
        )


@settings(max_examples=80, derandomize=True, database=None, deadline=None)
@given(place=st.floats(0, 1), cut=st.integers(0, 12), insert=st.text('\n,;">-.e0 #', max_size=3))
@pytest.mark.parametrize("text", [WIDE, LONG, FLAT], ids=["wide", "long", "headerless"])
def test_a_damaged_file_is_read_or_refused_but_never_crashes(
    tmp_path_factory, text, place, cut, insert
):
    path, start = tmp_path_factory.getbasetemp() / "damaged.csv", int(place * len(text))
    path.write_text(text[:start] + insert + text[start + cut :], encoding="utf-8")
    try:
        values = read_traffic(path, TOPOLOGY).values
        assert np.isfinite(values).all()
        assert (values >= 0).all()
    except UserError as error:
        assert "damaged.csv" in str(error)


@pytest.mark.parametrize(
    "text",
    [
        "A>Zürich,Zürich>A\n1.5,2\n3,4\n",
        ",time,A -> Zürich,Zürich → A,Remarks\n0,5,1.5,2,storm\n1,6,3,4,\n",
        "Date,Time,A>Zürich,Zürich>A\n01/02/2024,23:55,1.5,2\n02/02/2024,00:00,3,4\n",
        "Zeit;A>Zürich;Zürich>A;A>A\n9:55;1,5;2;-\n10:00;3;4;-\n",
        "time,A>Zürich,Zürich>A\n2024-10-27T02:55+02:00,1.5,2\n2024-10-27T02:00+01:00,3,4\n",
        "time,source,target,demand\n10,A,Zürich,3\n9,A,Zürich,1.5\n9,Zürich,A,2\n10,Zürich,A,4\n",
        FLAT.replace(",", "  "),
        "0,1,2,3,4,5,6,7,8\n" + FLAT,
    ],
)
def test_ordinary_tables(read, text):
    assert as_matrices(read(text)).reshape(2, 9).tolist() == [
        [0, 2, 0, 1.5, 0, 0, 0, 0, 0],
        [0, 4, 0, 3, 0, 0, 0, 0, 0],
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            WIDE.replace("A>Zürich", "A>Zurich"),
            "line 1: Unknown router 'Zurich'. Did you mean Zürich",
        ),
        (WIDE.replace("Zürich>A", "a>zürich"), "line 1: there are two columns"),
        (WIDE.replace("Zürich>A", "Zürich-A"), "line 1: column 3, 'Zürich-A', is neither"),
        (WIDE.replace(",3,", ",,"), "line 3: no value for A>Zürich"),
        (WIDE.replace(",3,", ",NaN,"), "line 3: A>Zürich is 'NaN'"),
        (WIDE.replace(",3,", ",-3,"), "line 3: A>Zürich is negative"),
        (WIDE.replace(",3,", ",1e40,"), "line 3: A>Zürich is too large"),
        (WIDE + "\n3,5", "line 5: no value for Zürich>A"),
        (WIDE + "2,5,6\n", "line 4: the time 2 repeats"),
        (WIDE + "0,5,6\n", "line 4: the time 0 is earlier"),
        (WIDE + "Total,4.5,6\n", "line 4: cannot read the time 'Total'"),
        (LONG + "2,B,A,1\n", "line 6: Unknown router 'B'"),
        (LONG + "2.0,a,Zürich,1\n", "line 6: a second demand for A>Zürich"),
        (
            LONG.replace("\n1,", "\n02/03/2024,").replace("\n2,", "\n03/02/2024,")
            + "01/04/2024,A,Zürich,1",
            "line .: .* ambiguous",
        ),
        (LONG.replace("demand", "size"), "line 1: the header has no demand"),
        (FLAT.replace("1.5", "#N/A"), "line 1: A>Zürich is '#N/A'"),
        (",".join("abcdefghi") + "\n" + FLAT, "line 1: expected a header"),
        ("1,2,3,4\n", "line 1: a matrix has 4 values, but 3 routers"),
    ],
)
def test_refused_tables(read, text, message):
    with pytest.raises(UserError, match=f"traffic.csv, {message}"):
        read(text)


def test_matrices_without_names_need_a_known_order_of_routers(read):
    with pytest.raises(UserError, match="Set router_order="):
        read(FLAT, Topology.of(LINKS))
    assert as_matrices(read(FLAT, Topology.of(LINKS), ["A", "Zürich", "New York"]))[0, 1, 0] == 2


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.ones((4, 9)), r"shape \(T, N, N\)"),
        (np.ones((4, 2, 2)), "3 routers need"),
        (np.full((4, 3, 3), np.nan), "matrix 0: the demand Zürich>A is nan"),
        (np.zeros((4, 3, 3)), "every value is zero"),
        (np.full((4, 3, 3), None), "not a whole .npy array"),
    ],
)
def test_refused_arrays(tmp_path, array, message):
    np.save(tmp_path / "traffic.npy", array)
    with pytest.raises(UserError, match=message):
        read_traffic(tmp_path / "traffic.npy", TOPOLOGY)


def test_refused_folders(tmp_path):
    with pytest.raises(UserError, match="must hold SNDlib matrices"):
        read_traffic(tmp_path, TOPOLOGY)
    for name in "ab":
        write_sndlib(tmp_path / f"{name}.xml", "20040301-0000", np.ones((3, 3)))
    with pytest.raises(UserError, match=r"b\.xml: another file also has the time"):
        read_traffic(tmp_path, TOPOLOGY)


def test_too_many_rows_are_refused(read):
    with pytest.raises(UserError, match="the limits are 1,000,000 matrices"):
        read("A>Zürich\n" + "1\n" * (limits.MAX_ROWS + 1))
