"""XYZ, CSV and TXT files as people have them."""

import re
import tracemalloc
import warnings

import numpy as np
import pytest
from fuzzing import SETTINGS

from voxnear import FileWarning, FormatError, read_cloud, read_points
from voxnear._files.readers import table
from voxnear._files.readers.table.rows import Rows

hypothesis = pytest.importorskip("hypothesis")
st = hypothesis.strategies

pytestmark = pytest.mark.filterwarnings("ignore::voxnear.FileWarning")

POINTS = [[1.5, -2, 3], [4000.25, 5, 0.125]]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "points.csv"

    def read(text, saved_as="utf-8", reader=read_points, **options):
        path.write_bytes(text.encode(saved_as))
        return reader(path, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "1.5 -2 3\n4000.25 5 0.125",
        "  1.5\t -2  3 255 0 0\n\n4000.25 5 .125 0 0 0\n\x1a",
        "1.5 , -2 , 3 , 0,1\n4.00025e3 , +5 , 0.125 , 0,1\n",
        "1,5 -2 3\n4000,25 5 0,125\n",
        '"1,5","-2","3"\n"4000,25","5","0,125"\n',
        'x,y,z\n1.5,\N{MINUS SIGN}2,3\n"4,000.25",5,0.125\n',
        "sep=;\nScan 1 of 2;;\n;;\nX;Y;Z\n1,5;-2;3\n;;\n4.000,25;5;0,125\n",
        "//X,Y,Z,Intensity\n2\n1.5,-2,3,9\n4000.25,5,0.125,9\n",
        "# z y x\n3,-2,1.5\n0.125,5,4000.25\n",
        "# the x y z of each point, in metres\n1.5 -2 3 # first\n% next\n4000.25 5 0.125\n",
        "origin 0 0 0\nid Z [m] X [m] Y [m]\n1 3 1.5 -2\n2 0.125 4000.25 5\n",
        'Pt,Northing,Easting,Elev,Note\n,m,m,m,\nA,-2,1.5,3,"oak, old"\nB,5,4000.25,0.125\n',
        '"nx","Points:0","Points:1","Points:2"\n0,1.5,-2,3\n0,4000.25,5,0.125\n',
        ",x,y,z\n0,1.5,-2,3\n,x,y,z\n1,4000.25,5,0.125\n",
        "2\n1.5 -2 3 -1200\n4000.25 5 0.125 -900\n",
        "P1,1.5,-2,3,\nP2,4000.25,5,0.125,fence\n",
        "id,x,y,z\n1,1.5,-2,3\n2,4000.25,5,0.125\nTotal,4001.75,3,3.125\n",
        "a,b,c\n1.5,-2,3,\n4000.25,5,0.125,\n",
        'color,x,y,z\n#ff0000,1.5,-2,3\n"#00ff00",4000.25,5,0.125\n',
        "x,y,z,i\n1.5,-2,3,0\n#7,7,7,7\n4000.25,5,0.125,0\n",
        "name,x,y,z\nMean High Water,1.5,-2,3\nTotal Station 2,4000.25,5,0.125\nSum:,1,1,1\n",
        "1.5 -2 3\n4000.25 5 0.125\nTotal points: 2\n",
        ",0,1,2\n0,1.5,-2,3\n1,4000.25,5,0.125\n",
        "P1,1.5,-2,3\nP2,4000.25,5,0.125\nMean position,2000,1,1\n",
        "2,,\n1.5,-2,3\n4000.25,5,0.125\n",
        *(
            f"P1,1.5,-2,3\nP2,4000.25,5,0.125\n{label},1,1,1\n"
            for label in ("Sum Total", "Average coordinates", "Mean XYZ", "Total: 2", "Avg.")
        ),
        "P1,1.5,-2,3\nMean High Water,4000.25,5,0.125\n",
        "Bench Mark 1.5 -2 3\nTotal Station 4000.25 5 0.125\nGrand total 1 1 1\n",
        "# Point cloud x y z\n1.5 -2 3 9 9 9\n4000.25 5 0.125 9 9 9\n",
        "Number of points: 2\n1.5 -2 3 9\n4000.25 5 0.125 9\n",
        "1.5\t\t-2\t\t3\n4000.25\t5\t\t0.125\n",
        "x\ty\tz\n1.5\t\t-2\t\t3\n4000.25\t\t5\t\t0.125\n",
        "1\n1.5 -2 3 -900 1 2 3\n1\n4000.25 5 0.125 -800 1 2 3\n",
        "# ID, X, Y, Z, ERROR, TRACK[] as (A, B)\n9 1.5 -2 3 .5 1 2\n4 4000.25 5 .125 .5 1 2 3 4\n",
        'x,y,z,note\n1.5,-2,3,"two\nlines"\n4000.25,5,0.125,a\n',
        'x,y,z,note\n1.5,-2,3,"\n4000.25,5,0.125,"\n',
        "# Exported point cloud data\n1.5 -2 3 9\n4000.25 5 0.125 9\n",
        "# id time x y z\n1 .5 1.5 -2 3\n2 .6 4000.25 5 0.125\n",
        "# station x y z\nA 1.5 -2 3\nB 4000.25 5 0.125\n",
        "# sensor,x,y,z\n7,1.5,-2,3\n7,4000.25,5,0.125\n",
        "x,y,z,note\n1.5,-2,3,Total: 2\n4000.25,5,0.125,Avg.\n",
        "1.5 -2 3\nTotal number of points: 1\n4000.25 5 0.125\n",
        "Point X Y Z\n1 1.5 -2 3\n2 4000.25 5 0.125\n",
        "# shot x y z\n7 1.5 -2 3\n7 4000.25 5 0.125\n",
        "1.5 -2 3 oak # old\n4000.25 5 0.125 elm\n",
        "Frame 12 of 300\n1.5 -2 3 9\n4000.25 5 0.125 9\n",
        '"","0","1","2"\n0,1.5,-2,3\n1,4000.25,5,0.125\n',
    ],
)
def test_reads_as_the_clean_file_does(read, text):
    np.testing.assert_array_equal(read(text), np.array(POINTS), strict=True)


def test_missing_values_are_nan_rows(read):
    points = read("x,y,z\n1,,3\nNaN,NA,-1.#IND00\n#N/A,inf,-nan(ind)\n")
    np.testing.assert_array_equal(points, [[1, np.nan, 3], [np.nan] * 3, [np.nan, np.inf, np.nan]])


@pytest.mark.parametrize("text", ["x,y,z\n", "x,y,z,i\n#1,2,3,4\n"])
def test_a_header_alone_is_no_points(read, text):
    assert read(text).shape == (0, 3)


@pytest.mark.parametrize("y", ["7", "7.5"])
def test_the_rising_x_of_a_raster_is_not_a_row_number(read, y):
    assert read(f"10 {y} .5 1\n11 {y} .5 1\n12 {y} .5 1\n")[:, 0].tolist() == [10, 11, 12]


@pytest.mark.parametrize(
    "text",
    [
        "0 0 0\n1 1 1\n2 2 2\n3 3 3\n",
        "10,20,30,255,0,0\n4,5,6,90,128,7\n",
        "".join(f"{i}.5 {i * i % 7}.25 {i % 2}.5 {i}\n" for i in range(6)),
        "".join(f"{i}.5 {i * i % 7}.25 {i % 2}.5 0.6 0 0.8\n" for i in range(6)),
        "".join(f"{i // 3}.5 {i % 3}.25 0.{i} 0.{i}\n" for i in range(9)),
    ],
    ids=["a line", "whole with colours", "sorted", "sorted with normals", "raster"],
)
def test_rows_that_something_tells_from_doubtful_ones_are_read(read, text):
    rows = [list(map(float, re.split("[ ,]", line)[:3])) for line in text.splitlines()]
    assert read(text).tolist() == rows


def test_other_cells_show_what_a_comma_before_three_digits_is(read):
    assert read('"4,000.25",1,2\n"4,000",1,2\n')[1].tolist() == [4000, 1, 2]
    assert read("1,234\t2\t3\n" * 2000 + "0,5\t2\t3")[0].tolist() == [1.234, 2, 3]


@pytest.mark.parametrize(
    ("early", "late", "values"),
    [
        ("7", "007", ["7", "007"]),
        ("007", "oak", ["007", "oak"]),
        ("1.50", "oak", ["1.50", "oak"]),
        ("7", "0.5", [7.0, 0.5]),
        ("7", "9007199254740993", [7, 9007199254740993]),
    ],
)
def test_every_cell_counts_for_the_type_of_a_field(read, early, late, values):
    text = "x,y,z,code\n" + f"1,2,3,{early}\n" * 3000 + f"1,2,3,{late}\n"
    assert repr(read(text, reader=read_cloud).fields["code"][[0, -1]].tolist()) == repr(values)


@pytest.mark.parametrize("row", ["1.5;2;3", "1,5;2;3"])
def test_the_first_fraction_may_come_late(read, row):
    assert read("0;0;0\n" * 2000 + row)[-1].tolist() == [1.5, 2, 3]


@pytest.mark.parametrize("values", [[-(2**63), 1], [2**64 - 1, 1]])
def test_integers_of_64_bits_keep_their_values(read, values):
    text = "x,y,z,key\n" + "".join(f"1,2,3,{value}\n" for value in values)
    assert read(text, reader=read_cloud).fields["key"].tolist() == values


def test_a_late_decimal_comma_is_not_mixed_with_earlier_points(read):
    with pytest.raises(FormatError, match="line 2001: '1,5' is not a number with"):
        read("1.234;0;0\n" * 2000 + "1,5;2;3")


def test_a_last_point_may_be_named_like_a_summary(read):
    points = read("A,500001,1,1\nB,500003,3,3\nMean High Water,500002.5,2,2\n")
    assert points[:, 0].tolist() == [500001, 500003, 500002.5]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x,y,z\n1,2,3\n\n4,five,6\n", "line 4: 'five' is not a number"),
        ("x,y,z\n#DIV/0!,2,3\n", "line 2: '#DIV/0!' is not a number"),
        ("1 2 three\n4 5 6\n", "line 1: 'three' is not a number"),
        ("1 2 3\n4 5\n", "line 2: '4 5' has 2 values, but rows have 3"),
        ("1 2\n4 5\n", "line 1: '1 2' does not have three numbers"),
        ("x,y,z\n1,5,2,5,3,5\n", "line 2: .* has 6 values, but rows have 3"),
        ("1,5, 2,5, 3,5\n", "line 1: .* commas that may separate values or mark decimals"),
        ("1,234\t5,678\t9\n", "line 1: '1,234' is not a number with the decimal mark '.'"),
        ("1,5;2;3\n1.234;2;3\n", "line 2: '1.234' is not a number with the decimal mark ','"),
        ("id,x,y\n1,2,3\n", "line 2: '1,2,3' .* does not name all of x, y and z"),
        ("a,b,c,d\n1,2,3,4\n", "line 2: '1,2,3,4' .* does not name.*columns="),
        ("x,y,z,X\n1,2,3,4\n", "line 2: .* names each of .'x', 'y', 'z'. once"),
        ("1,.5,.5,.5\n2,.5,.5,.5\n3,.5,.5,.5\n", "line 1: .* a point's number"),
        ("3\n1 2 3\n", "line 1 gives 3 points, but 1 follow"),
        ("id,x,y,z\n1,1,2,3\n#2,4,5,6\n", "line 3: '#2,4,5,6' may be a comment or a row"),
        ("1,,\n1,2,3\n4,5,6\n", "line 1 gives 1 points, but 2 follow"),
        ("0,1,2\n1.5,2.5,3.5\n", "line 1: '0,1,2' may be a row or may number the columns"),
        ("0 1 2\n1.5 2.5 3.5\n", "line 1: '0 1 2' may be a row or may number the columns"),
        ("0,1,2,3\n1.5,2.5,3.5,255\n", "line 1: '0,1,2,3' may be a row or may number the columns"),
        ("1001,.5,.5,.5\n1002,.6,.5,.5\n1007,.5,.5,.5\n", "line 1: .* a point's number"),
        ("A,1,2,3\nB,2,2,4\nTotal for site,3,4,7\n", "line 3: .* may sum up the rows above"),
        ("A,0,0,0\nB,0,0,1\nC,1,2,2\nMean at noon,0.33,0.667,1\n", "line 4: .* may sum up"),
        ("id lon lat h\n7 1.5 2.5 3.5\n", "line 2: .* does not name"),
        ("# time x y z\n7 1.5 2.5 3.5 99\n", "line 2: .* does not name x, y and z"),
        ("# label x y z\n7 1.5 2.5 3.5 99\n", "line 2: .* does not name x, y and z"),
        ("ncols 3\nnrows 1\ncellsize 1\n1 2 3\n", "line 1: this is a raster"),
        ("A,1,2,3\nB,2,2,4\nMean,9,9,9\n", "line 3: .* may be a point or may sum up"),
        ("A;1;2;3\nB;2;2;4\nGesamt;3;4;7\n", "line 3: .* may sum up"),
        ("A;1;2;3\nB;2;2;4\n合計;3;4;7\n", "line 3: .* may sum up"),
        ("1.5,2,3\n2,2,4\n3,1,1\n1,1,1\n7.5,6,9\n", "line 5: .* may sum up"),
        ("A,1,2,3\nB,3,2,5\nMean,2,2,4\nStd,1,0,1\n", "line 3: .* may sum up"),
        ("A;1;2;3\nB;3;2;5\nMittelwert;2;2;4\n", "line 3: .* may sum up"),
        ("# columns are x y z\n1.5 2.5 3.5 9 9\n", "line 2: .* a header or a sentence"),
        ("# x, y and z\n1.5,2.5,3.5,9\n", "line 2: .* a header or a sentence"),
        ("Points in x y z\n1 2 3 9 9\n", "line 2: .* a header or a sentence"),
        ("# Site 4, x, y, z\n1.5,2.5,3.5,9\n", "line 2: .* a header or a sentence"),
        ("# exported x y z\n1.5 2.5 3.5 9\n", "line 2: .* a header or a sentence"),
        ("0.0 7.5 2.5 3.5\n0.1 1.5 3.5 3.25\n0.2 2.5 1.5 3.5\n0.3 .5 .5 3.5\n", "led by a time"),
        (".01,7.5,2.5,3.5,9\n.01,1.5,3.5,3.2,8\n.04,2.5,1.5,3,7\n.09,.5,.5,3,6\n", "led by a time"),
        (".1 75 25 35\n.2 15 35 32\n.3 25 15 35\n.4 5 5 35\n", "led by a time"),
        ("1,5,2,25,3,125\n-4,05,5,5,6,0\n", "line 1: .* commas that may separate"),
        ("512345,120,5412345,678,301,250\n", "commas that may separate.*columns=.0, 1, 2."),
        ("P1,1,5,2,5,3,5,oak\n", "line 1: .* commas that may separate"),
        ("17,1,5,-2,5,3,5\n", "line 1: .* commas that may separate"),
        ("1,5, -2, 3\n", "line 1: .* commas that may separate"),
        ("1.0e+00 .5 .5 .5\n2.0e+00 .7 .5 .5\n3.0e+00 .2 .5 .5\n", "a point's number"),
        ("101,50,20,1\n102,57,21,1\n103,52,19,2\n", "a point's number"),
        ("N,E,Z\n1.5,2.5,3.5\n", "does not name all of x, y and z"),
        ("z,a,b\n1.5,2.5,3.5\n", "does not name all of x, y and z"),
        ("(1.5, 2.5, 3.5, 4.5, 5.5)\n", "does not have three numbers"),
        ("1.305031098e+09 1.5 2.5 3\n", "led by a time"),
        ("7,1.5,2.5,3,OAK\n3,2.5,3.5,4,ELM\n", "a point's number.*columns=.1, 2, 3."),
        ("# stamp tx ty tz\n.1 1.5 2.5 3\n", "line 2: '.1 1.5 2.5 3' .* does not name"),
        ("GPS Time E N H\n.1 1.5 2.5 3\n", "does not name"),
        ("1305031098.1 1.5 2.5 3\n", "led by a time"),
        ("2\n1 2 3\n4 5 6\n2\n7 8 9\n", "line 4 gives 2 points, but 1 follow"),
        ("7;1.5;2.5;3\n3;2.5;3.5;4\nTotal: 2\n", "a point's number"),
        ("no points here\n", "no line holds"),
        ("1 2 3\n\0\1\2", "line 2 holds a NUL byte"),
    ],
)
def test_doubt_is_an_error_that_names_the_line(read, text, words):
    with pytest.raises(FormatError, match=words):
        read(text)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("GPSTime E N H\n7.5 1.5 -2 3\n7.6 4000.25 5 .125\n", {"columns": ("e", "N", "H")}),
        ("# t tz ty tx\n7.5 3 -2 1.5\n7.6 .125 5 4000.25\n", {"columns": ["tx", "ty", "tz"]}),
        ("7,-2,1.5,3,OAK\n3,5,4000.25,.125,ELM\n", {"columns": (2, 1, 3)}),
        ("7 1.5 -2 3 old oak\n3 4000.25 5 .125 elm\n", {"columns": np.arange(1, 4)}),
        ("0,1,2\n1.5,-2,3\n4000.25,5,.125\n", {"columns": ("0", "1", "2")}),
        ("# gain x y z\n.5 1.5 -2 3\n.2 4000.25 5 .125\n", {"columns": ("x", "y", "z")}),
        ("# we give x y z\n1.5 -2 3 9 9\n4000.25 5 .125 9 9\n", {"columns": (0, 1, 2)}),
        ("x:y:z\n1.5:-2:3\n4000.25:5:.125\n", {"delimiter": ":"}),
        ("1.5 \t-2  3\n4000.25 5 .125\n", {"delimiter": " "}),
        ("x;y;z\n1.5;-2;3\n4000.25;5;.125\n", {"saved_as": "cp500", "encoding": "cp500"}),
        ("x;y;z\n1,5;-2;3\n4\xa0000,25;5;0,125\n", {"saved_as": "cp1252"}),
        ("1.5 -2 3\n4000.25 5 .125\n", {"saved_as": "utf-16-be"}),
    ],
)
def test_arguments_settle_what_a_file_leaves_open(read, text, options):
    assert read(text, **options).tolist() == POINTS


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"columns": (0, 1)}, "columns must be three"),
        ({"columns": "xyz"}, "columns must be three"),
        ({"columns": ("x", 1, 2)}, "columns must be three"),
        ({"columns": (0, 1, 7)}, "3 columns, so none is at position 7"),
        ({"columns": ("x", "y", "w")}, "names each of .'x', 'y', 'w'. once"),
        ({"delimiter": "ab"}, "delimiter must be one character"),
        ({"encoding": "rot13"}, "encoding must be a name"),
        ({"encoding": "utf-32"}, "is not utf-32"),
        ({"width": 2}, "width must be"),
    ],
)
def test_wrong_arguments_are_named(read, options, words):
    with pytest.raises(ValueError, match=words):
        read("x,y,z\n1,2,3\n", **options)


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("origin 0 0 0\nx y z\n1 2 3\n", "line 1: 'origin 0 0 0'"),
        ("1 2 3\n# 4 5 6\n", "line 2: '# 4 5 6'"),
        ("n,x,y,z\nA,1,2,3\nTotal,1,2,3\n", "line 3: 'Total,1,2,3'"),
        ("1 2 3\nTotal points: 1\n", "line 2: 'Total points: 1'"),
        ("Survey\n# by us\nx,y,z\nm,m,m\n1,2,3\n,,\n", None),
    ],
)
def test_a_skipped_line_is_reported_if_it_holds_numbers(read, text, line):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert read(text).tolist() == [[1, 2, 3]]
    assert [(w.category, f"{line} is skipped" in str(w.message)) for w in caught] == (
        [(FileWarning, True)] if line else []
    )


def test_fields_get_the_type_of_their_cells(read):
    cloud = read(
        "Id;X;Y;Z;Code;Width [m];Stamp;Note;\n"
        "1;1,5;-2;3;007;0,5;1700000000000000001;Zoë #3;\n"
        '2;4000,25;5;0,125;12;;1700000000000000003;"a;b";\n'
        "Total;4001,75;3;3,125;;;;;\n",
        reader=read_cloud,
    )
    assert cloud.points.tolist() == POINTS
    assert {name: values.dtype.kind for name, values in cloud.fields.items()} == dict(
        zip(["Id", "Code", "Width [m]", "Stamp", "Note"], "iUfiU", strict=True)
    )
    assert cloud.fields["Code"].tolist() == ["007", "12"]
    assert cloud.fields["Stamp"].tolist() == [1700000000000000001, 1700000000000000003]
    assert cloud.fields["Note"].tolist() == ["Zoë #3", "a;b"]
    np.testing.assert_array_equal(cloud.fields["Width [m]"], [0.5, np.nan])


def test_text_in_an_unnamed_encoding_is_refused_only_if_it_is_wanted(read):
    text = "x,y,z,who\n1,2,3,Zoë\n"
    assert len(read(text, "cp1252")) == 1
    with pytest.raises(FormatError, match="not UTF-8; give encoding="):
        read(text, "cp1252", read_cloud)
    assert read(text, "cp1252", read_cloud, encoding="cp1252").fields["who"].tolist() == ["Zoë"]


@pytest.mark.parametrize("odd_row", ['7.5,,2,"a, b",1', '7.5,NA,2,"a, b",none yet'])
def test_one_odd_row_slows_only_its_block_and_memory_follows_the_points(
    tmp_path, monkeypatch, odd_row
):
    rows = [f'{i}.25,{-i}.5,{i % 7}.125,"tree {i}",{i % 9}' for i in range(100_000)]
    rows[70_000] = odd_row
    path = tmp_path / "long.csv"
    path.write_text("x,y,z,label,class\n" + "\n".join(rows))
    slow, add_lines = [], Rows.add_lines
    monkeypatch.setattr(Rows, "add_lines", lambda *block: slow.append(add_lines(*block)))
    tracemalloc.start()
    points = read_points(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(points), len(slow)) == (
        100_000,
        1 + ("NA" in odd_row),
    )  # the header's block is slow
    assert peak < 3 * path.stat().st_size
    np.testing.assert_array_equal(points[69_999:70_001, :2], [[69999.25, -69999.5], [7.5, np.nan]])
    fields = read_cloud(path).fields
    assert fields["label"][[70_000, -1]].tolist() == ["a, b", "tree 99999"]
    assert str(fields["class"][70_000]) == odd_row.rpartition(",")[2]


GAPS = ["1,,3", ",,", "1;;3", ";;;", "1,,3,4", "1,5;;3;4", "1_0,,3", "1,,3,Total", "1\t\t3"]

examples = hypothesis.settings(**SETTINGS)


@st.composite
def tables(draw):
    """The text and encoding of a file, and its points."""
    number = st.floats(allow_nan=False, allow_infinity=False) | st.floats(-1e3, 1e3)
    points = draw(st.lists(st.tuples(number, number, number), min_size=1, max_size=5))
    points.append((0.5, 0.25, 0.5))  # settles what the commas of 1,234 mean
    separator = draw(st.sampled_from([" ", "   ", "\t", ",", ", ", ";", " ; ", "|"]))
    quote = draw(st.sampled_from(["", '"']))
    mark = draw(st.sampled_from(".," if quote or "," not in separator else "."))
    columns = ["x", "y", "z", *draw(st.sets(st.sampled_from(["intensity", "nx", "red"])))]
    lines = draw(st.lists(st.sampled_from(["Site survey, 3 May 2024", "# by Zoë", ""]), max_size=3))

    def join(cells):
        return separator.join(quote + cell + quote for cell in cells)

    if draw(st.booleans()):
        columns = draw(st.permutations(columns))
        lines.append(join(map(draw(st.sampled_from([str.upper, str.lower])), columns)))
    else:
        lines.append("# points")
    for point in points:
        values = dict(zip("xyz", point, strict=True))
        lines.append(join(repr(values.get(name, 7)).replace(".", mark) for name in columns))
        lines += draw(st.lists(st.sampled_from(["", " ", "# note", separator * 2]), max_size=1))
    end = draw(st.sampled_from(["\n", "\r\n", "\r"]))
    encoding = draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    return end.join(lines) + draw(st.sampled_from(["", end])), encoding, points


def test_an_empty_row_among_quoted_decimal_commas_is_no_point(read, monkeypatch):
    monkeypatch.setattr(table, "_BLOCK_CHARACTERS", 60)
    assert read(('"0,5","0,25","1,5"\n' * 5 + ",,\n") * 3).tolist() == [[0.5, 0.25, 1.5]] * 15


@examples
@hypothesis.given(tables())
def test_every_spelling_gives_the_same_points(read, table):
    text, encoding, points = table
    np.testing.assert_array_equal(read(text, encoding), points)


@examples
@hypothesis.given(
    tables(), st.lists(st.sampled_from(["", "# 1 2 3", "7,7", '"', "1 2 3 4", "x", *GAPS]))
)
@hypothesis.example(("# points\n" + '"0,5","0,25","0,5"\n' * 6 + ",,",), [])
@hypothesis.example(('# points\n"0.0" "0.0" "100.75"\n"0.5" "0.25" "0.5"',), ['"', ""])
def test_blocks_of_plain_rows_read_as_their_lines_do(read, drawn, strays):
    lines = re.split("[\r\n]+", drawn[0])
    text = "\n".join(lines + [line for stray in strays for line in (lines[-2], stray)])

    def outcome():
        try:
            cloud = read(text, reader=read_cloud)
        except FormatError as error:
            return str(error)
        return repr([cloud.points.tolist(), {n: v.tolist() for n, v in cloud.fields.items()}])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(table, "_BLOCK_CHARACTERS", 60)
        quickly = outcome()
        patch.setattr(Rows, "add_plain", lambda *_: False)
        assert outcome() == quickly


@examples
@hypothesis.given(st.lists(st.sampled_from([*'xyz012.,;-e"# \t\n', "1 2 3\n", "x,y,z\n"])))
def test_any_text_gives_points_or_a_format_error(read, pieces):
    try:
        points = read("".join(pieces), reader=read_cloud).points
    except FormatError as error:
        message = str(error)
        assert "\n" not in message
    else:
        assert points.shape[1:] == (3,)


@examples
@hypothesis.given(
    tables(), st.lists(st.tuples(st.integers(0, 300), st.integers(0, 3), st.binary()))
)
def test_a_damaged_table_gives_points_or_a_format_error(tmp_path_factory, table, edits):
    content = bytearray(table[0].encode(table[1]))
    for at, cut, inserted in edits:
        content[at : at + cut] = inserted
    path = tmp_path_factory.getbasetemp() / "damaged.csv"
    path.write_bytes(content)
    try:
        points = read_points(path)
    except FormatError as error:
        message = str(error)
        assert "\n" not in message
    else:
        assert points.shape[1:] == (3,)
