import bz2
import gzip
import io

import numpy as np
import pytest

import canopy
from canopy.lattice import memory
from programs.formats import graph_files, text_files

EDGES = [(30, 1400), (1400, 7), (7, 7), (0, 30)]
SNAP = "# Directed graph (each unordered pair of nodes is saved once)\n# Nodes: 4 Edges: 4\n"


def lines(pattern, edges=EDGES):
    return "".join(pattern.format(*edge) for edge in edges)


def as_savetxt(edges):
    np.savetxt(text := io.StringIO(), edges)
    return text.getvalue()


@pytest.fixture
def read(tmp_path):
    """Gives the edges by their ids, and the record. `read.notices` has what was said."""

    def read(data):
        (tmp_path / "graph").write_bytes(data.encode() if isinstance(data, str) else data)
        found = graph_files.read(tmp_path / "graph", read.notices.append)
        ends = zip(found.tails, found.heads, strict=True)
        return [(int(found.ids[i]), int(found.ids[j])) for i, j in ends], found

    read.notices = []
    return read


FORMS = {
    "snap": SNAP + "# FromNodeId\tToNodeId\n" + lines("{}\t{}\n"),
    "blanks": "\n" + lines("  {}  \t{} \n\n").rstrip(),
    "windows": "\ufeff" + (SNAP + lines("{}\t{}\n")).replace("\n", "\r\n"),
    "utf-16": lines("{} {}\n").encode("utf-16"),
    "gzip": gzip.compress(lines("{} {}\n").encode(), mtime=0),
    "bzip2": bz2.compress(lines("{} {}\n").encode()),
    "comments": "% asym\n" + lines("{} {} # so, then\n# 1 2\n"),
    "weights and times": lines("{} {} -0.5 2016-01-01 12:00:00 Zürich\n"),
    "decimal commas": lines("{}\t{}\t0,5\n"),
    "text between tabs": "30\t1400\thello world\n1400\t7\tbye\n7\t7\t\n0\t30\ta b c\n",
    "empty last cells": "30\t1400\t\n1400\t7\t5\n7\t7\n\t\t\n0\t30\t\t\n",
    "aligned from a long id": "30\t1400\n1400\t\t7\n\t7\t7\n0 30\n",
    "aligned from a short id": "30\t\t1400\t1\n1400\t7\t1\n7\t\t7\t\t1\n0\t\t30\t1\n",
    "indented": lines("\t{}\t\t{}\n"),
    "commas": lines("{},{},-10,1289241911.7\n"),
    "spaced commas": lines("{} , {}\n \n"),
    "semicolons": lines("{};{};0,5\n;;\n"),
    "quotes": lines('"{}","{}","a, b"\n'),
    "padded": lines("{:07} +{}\n"),
    "data frame": lines("{}.0,{}.0\n"),
    "savetxt": as_savetxt(EDGES),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_an_edge_list_gives_the_same_edges(read, form):
    edges, found = read(FORMS[form])
    assert (edges, found.ids.tolist()) == (EDGES, [0, 7, 30, 1400])
    assert not found.both_ways and not read.notices


@pytest.mark.parametrize("base", [2**53, 2**63 - 1, 2**64, 10**20])
def test_long_ids_stay_exact(read, base):
    edges = [(5, 6), (base, base + 1), (base + 1, 5)]
    assert read(lines("{} {}\n", edges))[0] == edges


def test_a_line_of_names_is_skipped_with_a_notice(read):
    assert read("id_1,id_2\n" + lines("{},{}\n"))[0] == EDGES
    assert ["Line 1, 'id_1,id_2'" in notice for notice in read.notices] == [True]


@pytest.mark.parametrize(
    ("header", "pattern", "column"),
    [
        (",source,target", "{},{},{}", 2),
        ("\tsource\ttarget\tweight", "{}\t{}\t{}\t", 2),
        (" source target", "{} {} {}", 2),
        (",Unnamed: 0,source,target", "{0},{0},{1},{2}", 3),
        ('"","from","to"', '"{}",{},{}', 2),
        ('"";"from";"to"', '"row {}";"{}";"{}"', 2),
        ('"from" "to"', '"{}" {} {}', 2),
        ("from to", "{1} {2} 0.5", 1),
    ],
)
def test_a_first_column_with_no_name_is_a_row_index(read, header, pattern, column):
    rows = [(row, *edge) for row, edge in enumerate(EDGES)]
    assert read(header + "\n" + lines(pattern + "\n", rows))[0] == EDGES
    (notice,) = read.notices
    assert f"from column {column} to" in notice and ("row index" in notice) == (column > 1)


def test_snaps_header_tells_of_directions_and_of_lost_lines(read):
    assert read("# Undirected graph: a.txt\n# Nodes: 9 Edges: 1200\n1 2\n")[1].both_ways
    assert ["gives 1,200 edges, but 1 follow" in notice for notice in read.notices] == [True]


def test_konects_first_line_tells_of_directions(read):
    assert read("% sym unweighted\n% 1 2 2\n1 2\n")[1].both_ways
    assert not read("% asym unweighted\n% sym is not meant\n1 2\n")[1].both_ways


def test_a_matrix_has_a_vertex_for_each_row_and_no_edge_for_a_zero(read):
    edges, found = read("%%MatrixMarket matrix coordinate real symmetric\n5 5 2\n2 1 -3\n3 1 0\n")
    assert (sorted(edges), list(found.ids)) == ([(1, 2), (2, 1)], [1, 2, 3, 4, 5])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("5", "should hold two vertex ids"),
        ("5,6", "with blanks between them"),
        ("x 6", "no vertex id in column 1"),
        ("a b", "no vertex id in column 1"),
        ("#N/A\t6", "no vertex id in column 1"),
        ("5 -1", "no vertex id in column 2"),
        ("5 1.5", "no vertex id in column 2"),
        ("5 1,400", "no vertex id in column 2"),
        ("5 1.400", "no vertex id in column 2"),
        ("5 1.23457E+11", "no vertex id in column 2"),
        ("5 1.500000000000000000e+00", "no vertex id in column 2"),
        ("5 " + "9" * 5000, "at most 40 digits"),
        ("5 " + "9" * 200_000, "too long"),
        ("5 67 8", "has 3 columns, but the first edge has 2"),
    ],
    ids=lambda text: text[:20],
)
def test_a_malformed_line_gets_its_number_and_the_cause(read, monkeypatch, line, cause):
    monkeypatch.setattr(text_files, "CHUNK", 50)  # the count goes on from chunk to chunk
    with pytest.raises(canopy.CanopyError, match=f"Cannot read .*graph: line 63, .*{cause}"):
        read(SNAP + "1 2\n\n# a remark\n" * 20 + line + "\n3 4\n")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (SNAP, "no numbers"),
        ("from,to\n", "no edges after line 1"),
        (",,\n", "no edges"),
        ("1\t2\t\n2\t\t5\n", "line 2, .* column 2: that cell is empty"),
        ("1\t2\t\n\t3\t5\n", "line 2, .* column 1: that cell is empty"),
        ("1\t\t5\n2\t3\t\n", "line 1, .* column 2: that cell is empty"),
        ("from\tto\tweight\n1\t\t5\n", "line 2, .* column 2: that cell is empty"),
        ("\tfrom\tto\n0\t1\t2\n1\t2\t\n", "line 3, .* column 3: that cell is empty"),
        ("1\t2\ta b\n2\t3\n", "has 2 columns, but the first edge has 3"),
        ("from\tto\n1\t10\t20\n", "names 2 of 3 columns"),
        ("7\n8\n", "line 1, '7', should hold two"),
        ("%%MatrixMarket matrix coordinate pattern general\n2 3 1\n1 3\n", "this one is 2 × 3"),
        (FORMS["gzip"][:-6], "cut short or damaged"),
    ],
)
def test_a_file_that_is_no_graph_is_refused(read, data, cause):
    with pytest.raises(canopy.CanopyError, match=cause):
        read(data)


def test_reading_stops_once_the_edges_cannot_fit(read, monkeypatch):
    monkeypatch.setattr(text_files, "CHUNK", 4000)
    monkeypatch.setattr(memory, "limit", lambda: (1 << 20, "this host has"))
    monkeypatch.setattr(memory, "_held", type(memory._held)())
    with pytest.raises(canopy.CanopyError, match=r"Reading the first \d\d,\d\d\d edges"):
        read("1 2\n" * 500_000)
