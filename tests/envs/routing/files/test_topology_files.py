import gzip
import json

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marl_zoo.envs.errors import UserError
from marl_zoo.envs.routing.files.topology import read_topology
from marl_zoo.envs.routing.topology import Link

LINKS = (Link("Genève", "NA", 9920, 1176), Link("NA", "New York", 622.5, 3))
CLEAN = "source,target,capacity,weight\nGenève,NA,9920,1176\nNA,New York,622.5,3\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def write_and_read(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_topology(tmp_path / name, **options)

    return write_and_read


def sndlib(graph):
    nodes = "".join(f'<node id="{name}"/>' for name in graph)
    links = "".join(
        f"<link><source>{a}</source><target>{b}</target>"
        + (
            f"<preInstalledModule><capacity>{capacity}</capacity></preInstalledModule>"
            * bool(capacity)
        )
        + "<additionalModules><addModule><capacity>7</capacity></addModule></additionalModules>"
        + "</link>"
        for a, b, capacity in graph.edges(data="capacity")
    )
    return (
        '<network xmlns="http://sndlib.zib.de/network"><networkStructure>'
        f"<nodes>{nodes}</nodes><links>{links}</links></networkStructure></network>"
    )


WRITERS = {
    "a.csv": lambda graph: nx.to_pandas_edgelist(graph.to_directed()).to_csv(index=False),
    "a.graphml": lambda graph: "\n".join(nx.generate_graphml(graph)),
    "a.gml": lambda graph: "\n".join(nx.generate_gml(graph)),
    "a.json": lambda graph: json.dumps(nx.node_link_data(graph, edges="links")),
    "a.xml": sndlib,
}
NAMES = st.sampled_from(["A", "Zürich", "New York", "NA", "007", "10", "São Paulo, BR", "東京"])
GRAPHS = st.dictionaries(
    st.frozensets(NAMES, min_size=2, max_size=2).map(lambda ends: tuple(sorted(ends))),
    st.floats(1e-3, 1e12),
    min_size=1,
)


@settings(max_examples=20, derandomize=True, database=None, deadline=None)
@given(capacities=GRAPHS, zipped=st.booleans())
@pytest.mark.parametrize("name", WRITERS)
def test_any_graph_survives_each_format(tmp_path_factory, name, capacities, zipped):
    graph = nx.Graph([(*ends, {"capacity": capacity}) for ends, capacity in capacities.items()])
    path, content = (
        tmp_path_factory.getbasetemp() / (name + ".gz" * zipped),
        WRITERS[name](graph).encode(),
    )
    path.write_bytes(gzip.compress(content) if zipped else content)
    expected = capacities | {(b, a): capacity for (a, b), capacity in capacities.items()}
    assert {link[:2]: link.capacity for link in read_topology(path).links} == pytest.approx(
        expected
    )


@settings(max_examples=40, derandomize=True, database=None, deadline=None)
@given(
    place=st.floats(0, 1), cut=st.integers(0, 12), insert=st.text('\n,;"<>[]{}-.e0 #', max_size=3)
)
@pytest.mark.parametrize("name", WRITERS)
def test_a_damaged_file_is_read_or_refused_but_never_crashes(
    tmp_path_factory, name, place, cut, insert
):
    text = WRITERS[name](nx.Graph([(a, b, {"capacity": capacity}) for a, b, capacity, _ in LINKS]))
    path, start = tmp_path_factory.getbasetemp() / name, int(place * len(text))
    path.write_text(text[:start] + insert + text[start + cut :], encoding="utf-8")
    try:
        assert all(0 < link.capacity < float("inf") for link in read_topology(path).links)
    except UserError as error:
        assert name in str(error)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        SEMICOLONS,
        SEMICOLONS.replace("9920", "9.920"),
        SEMICOLONS.replace("9920", "9\u00a0920,0"),
        CLEAN.replace("9920", '"9,920"'),
        CLEAN.replace("622.5", '"622,5"'),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " ").replace("New York", '"New York"'),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n,,,\n# a comment\n"),
        CLEAN.replace("è", "e\u0300"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Backbone, 2024: capacity and cost from router to router\n\n" + CLEAN,
        "# " + CLEAN + "NA,NA,0,0\n",
        "Cost,TO,Notes,From,Capacity (Mbit/s)\n1176,NA,old,Genève,9920\n3,New York,,NA,622.5\n",
    ],
)
def test_ordinary_edge_lists(read, text):
    assert read("links.csv", text).links == LINKS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("622.5", "-1"), "line 3: capacity is negative"),
        (CLEAN.replace("622.5", "0"), "line 3: link NA>New York has the capacity 0"),
        ("Title\n\n" + CLEAN.replace("622.5", ""), "line 5: .* has no capacity"),
        (CLEAN.replace("622.5", "10 Gbps"), "line 3: capacity is '10 Gbps'"),
        (CLEAN.replace("622.5", "622,5"), "line 3: more cells"),
        (CLEAN.replace("9920", "9,9,2,0"), "line 2: more cells"),
        (CLEAN.replace("New", '"New'), "line 3: a quotation mark"),
        (CLEAN.replace(",3", ","), "line 3: .* has no weight"),
        (CLEAN.replace("weight", "wieght"), "line 1: rename the column 'wieght'"),
        (CLEAN.replace("weight", "OSPF cost"), "line 1: rename the column 'OSPF cost'"),
        (CLEAN.replace("weight", "Capacity"), "line 1: two columns give the capacity"),
        (CLEAN + "NA,New York,1,1\n", "line 4: link NA>New York is listed again"),
        (CLEAN + "new york,NA,1,1\n", "line 4: new york and New York"),
        ("source;target;capacity\nA;B;9.920\n", "line 2: 9.920 may mean 9920 or 9.920"),
        ('source,target,capacity\nA,B,"9,920"\n', "line 2: 9,920 may mean 9920 or 9.920"),
        (CLEAN.encode("cp1252"), "line 2: not UTF-8"),
        ("A,B,100\n", "line 1: the header has no"),
    ],
)
def test_refused_edge_lists(read, text, message):
    with pytest.raises(UserError, match=f"links.csv, {message}"):
        read("links.csv", text)


def test_bidirectional_adds_only_the_missing_directions(read):
    topology = read("a.csv", "source,target,capacity\nA,B,1\nB,A,2\nB,C,3\n", bidirectional=True)
    assert [link.capacity for link in topology.links] == [1, 2, 3, 3]


def test_topology_zoo_gml(read):
    text = """graph [
      node [ id 0 label "Köln" ] node [ id 1 label "None" ] node [ id 2 label "None" ]
      edge [ source 0 target 1 LinkSpeed "10" LinkSpeedRaw 1e+10 ]
      edge [ source 1 target 0 LinkSpeedRaw 2500000000.0 ]
      edge [ source 1 target 2 ]
    ]"""
    with pytest.raises(UserError, match="None#1>None#2 has no capacity"):
        read("zoo.gml", text)
    topology = read("zoo.gml", text, default_capacity=5)
    assert topology.matrix_order == ("Köln", "None#1", "None#2")
    assert [link.capacity for link in topology.links] == [1.25e10, 1.25e10, 5, 5]


def test_json_that_lists_both_directions_is_not_doubled(read):
    links = [{"source": a, "target": b, "capacity": 5} for a, b in [(1, 0), (0, 1)]]
    topology = read("a.json", json.dumps({"nodes": [{"id": 1}, {"id": 0}], "links": links}))
    assert [link.capacity for link in topology.links] == [5, 5]
    assert topology.matrix_order == ("0", "1")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xml", sndlib(nx.path_graph("AB")), "A>B has no capacity"),
        ("a.xml", sndlib(nx.path_graph("AB")).replace(">B<", ">C<"), "'C', which is not the id"),
        ("a.graphml", '<!DOCTYPE a [<!ENTITY b "c">]><graphml>&b;</graphml>', "DOCTYPE"),
        ("a.json", "[" * 100_000, "cannot read the graph"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-9], "Cannot read"),
        ("a.csv.gz", gzip.compress(b"0" * 1_000_000) * 21, "limit of 20 MB"),
    ],
    ids=range(6),
)
def test_refused_files(read, name, content, message):
    with pytest.raises(UserError, match=message):
        read(name, content)
