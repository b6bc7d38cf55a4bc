"""XYZ, CSV and TXT files as people have them."""

import os

import numpy as np
import pytest

from voxnear import FormatError, read_points

hypothesis = pytest.importorskip("hypothesis")
st = hypothesis.strategies

POINTS = [[1.5, -2, 3], [4000.25, 5, 0.125]]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "points.csv"

    def read(text, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return read_points(path)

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


def test_a_last_point_may_be_named_like_a_summary(read):
    points = read("A,500001,1,1\nB,500003,3,3\nMean High Water,500002.5,2,2\n")
    assert points[:, 0].tolist() == [500001, 500003, 500002.5]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x,y,z\n1,2,3\n\n4,five,6\n", "line 4: 'five' is not a number"),
        ("x,y,z\n#DIV/0!,2,3\n", "line 2: '#DIV/0!' is not a number"),
        ("1 2 three\n4 5 6\n", "line 1: 'three' is not a number"),
        ("1 2 3\n4 5\n", "line 2: '4 5' has 2 values, but line 1 has 3"),
        ("1 2\n4 5\n", "line 1: '1 2' does not have three numbers"),
        ("x,y,z\n1,5,2,5,3,5\n", "line 2: .* has 6 values, but the header names 3"),
        ("1,5, 2,5, 3,5\n", "line 1: the commas .* may separate values or mark decimals"),
        ("1,234\t5,678\t9\n", "line 1: the comma of '1,234' may mark decimals or thousands"),
        ("1,5;2;3\n1.234;2;3\n", "line 2: '1.234' has a decimal point, but '1,5' on line 1"),
        ("id,x,y\n1,2,3\n", "line 1: 'id,x,y' does not name all of x, y and z"),
        ("a,b,c,d\n1,2,3,4\n", "line 1: 'a,b,c,d' does not name"),
        ("x,y,z,X\n1,2,3,4\n", "line 1: .* must name each of x, y and z once"),
        ("1,.5,.5,.5\n2,.5,.5,.5\n3,.5,.5,.5\n", "line 1: the first column may be x"),
        ("3\n1 2 3\n", "line 1 gives 3 points, but the file holds 1"),
        ("id,x,y,z\n1,1,2,3\n#2,4,5,6\n", "line 3: '#2,4,5,6' may be a comment or a row"),
        ("1,,\n1,2,3\n4,5,6\n", "line 1: '1,,' may be a title or a row"),
        ("0,1,2\n1.5,2.5,3.5\n", "line 1: '0,1,2' may be a row or may number the columns"),
        ("0 1 2\n1.5 2.5 3.5\n", "line 1: '0 1 2' may be a row or may number the columns"),
        ("0,1,2,3\n1.5,2.5,3.5,255\n", "line 1: '0,1,2,3' may be a row or may number the columns"),
        ("1001,.5,.5,.5\n1002,.6,.5,.5\n1007,.5,.5,.5\n", "line 1: the first column may be x"),
        ("A,1,2,3\nB,2,2,4\nTotal for site,3,4,7\n", "line 3: .* may sum up the rows above"),
        ("A,0,0,0\nB,0,0,1\nC,1,2,2\nMean at noon,0.33,0.667,1\n", "line 4: .* may sum up"),
        ("id lon lat h\n7 1.5 2.5 3.5\n", "line 1: 'id lon lat h' does not name"),
        ("# time x y z\n7 1.5 2.5 3.5 99\n", "line 1: .* does not fit rows of 5 values"),
        ("# label x y z\n7 1.5 2.5 3.5 99\n", "line 1: .* does not fit rows of 5 values"),
        ("ncols 3\nnrows 1\ncellsize 1\n1 2 3\n", "line 1: this is a raster"),
        ("no points here\n", "no line holds"),
        ("1 2 3\n\0\1\2", "binary"),
    ],
)
def test_doubt_is_an_error_that_names_the_line(read, text, words):
    with pytest.raises(FormatError, match=words):
        read(text)


examples = hypothesis.settings(
    max_examples=int(os.environ.get("VOXNEAR_EXAMPLES", "300")), deadline=None, database=None
)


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


@examples
@hypothesis.given(tables())
def test_every_spelling_gives_the_same_points(read, table):
    text, encoding, points = table
    np.testing.assert_array_equal(read(text, encoding), points)


@examples
@hypothesis.given(st.lists(st.sampled_from([*'xyz012.,;-e"# \t\n', "1 2 3\n", "x,y,z\n"])))
def test_any_text_gives_points_or_a_format_error(read, pieces):
    try:
        points = read("".join(pieces))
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
