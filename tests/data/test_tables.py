import numpy as np
import pytest
from pointops.data import DataConfig, read_points
from pointops.data.formats import text

from tests.data.support import rows, write

POINTS = [[1.5, -2.25, 3], [1004.5, 0.5, 6]]
SAME = {
    "spaces": "  1.5   -2.25 3\n\n1004.5\t.5 6e0  \n",
    "commas": "1.5, -2.25, 3,\n1004.5, 0.5, 6,",
    "bars and a comment": "# scan 1 2 3\n1.5|-2.25|3\n// x\n1004.5|0.5|6 # last\n",
    "spreadsheet": "\ufeffMy scan;;\r\n;;\r\nX;Y;Z\r\n1,5;-2,25;3\r\n;;\r\n1.004,5;0,5;6\r\n",
    "decimal commas and spaces": "1,5 -2,25 3\r1004,5 0,5 6\r",
    "quoted decimal commas": '"x","y","z"\n"1,5","-2,25","3"\n"1004,5","0,5","6"\n',
    "thousands": 'x,y,z\n1.5,-2.25,3\n"1,004.5",0.5,6\n',
    "utf-16": "x\ty\tz\r\n1.5\t-2.25\t3\r\n1004.5\t0.5\t6\r\n".encode("utf-16"),
    "latin-1 title": "Höhe\n1.5 -2.25 3\n1004.5 0.5 6\n".encode("latin-1"),
    "named": "id,name,Z (m),x (m),Y (m)\n1,a b,3,1.5,-2.25\n2,,6,1004.5,0.5\n",
    "named in a comment": "# i z y x\n9 3 -2.25 1.5\n9 6 0.5 1004.5\n",
    "CloudCompare": "//X,Y,Z,Scalar field\n2\n1.5,-2.25,3,0\n1004.5,0.5,6,0\n",
    "survey": "Point,Northing,Easting,Elevation\n1,-2.25,1.5,3\n2,0.5,1004.5,6\n",
    "pandas": ",0,1,2\n0,1.5,-2.25,3.0\n1,1004.5,0.5,6.0\n",
    "pandas without index": "0,1,2\n1.5,-2.25,3.0\n1004.5,0.5,6.0\n",
    "two scans": "1\n1.5 -2.25 3 7\n1\n1004.5 0.5 6 7\n",
    "joined files": "x,y,z\n1.5,-2.25,3\nx,y,z\n1004.5,0.5,6\n",
    "absent points": "x,y,z\n1,,2\n1.5,-2.25,3\nnan,NaN,nan\nNA,1,1\n1004.5,0.5,6\n",
    "an absent point first, beside text": "x,y,z,name\n1,2,,a\n1.5,-2.25,3,b\n1004.5,0.5,6,c\n",
    "numbers in a title": "Scan 3 of 10\n1.5 -2.25 3 0.5\n1004.5 0.5 6 0.5\n",
    "quoted text": 'name,x,y,z\n"a, ""b""",1.5,-2.25,3\n"c",1004.5,"0.5",6\n',
    "a quote left open": 'x,y,z,name\n1.5,-2.25,3,"a\n1004.5,0.5,6,b\n',
    "a row commented out": "id,x,y,z\n1,1.5,-2.25,3\n#2,9,9,9\n3,1004.5,0.5,6\n",
    "names with spaces": "name\tx\ty\tz\ntree 1\t1.5\t-2.25\t3\ntree 8\t1004.5\t0.5\t6\n",
    "spaces, then tabs": "1.5 -2.25 3\t4\t5\t6\n1004.5 0.5 6\t4\t5\t6\n",
    "time first": "time east north up\n9.0 1.5 -2.25 3\n9.1 1004.5 0.5 6\n",
    "ROS": "%time,field.x,field.y,field.z\n10,1.5,-2.25,3\n20,1004.5,0.5,6\n",
    "leading names": "a 1.5 -2.25 3\nb 1004.5 0.5 6\n",
}
REFUSED = {
    "1,234;2,345;3,456\n": r"line 1.*data_options\.decimal",
    "1.5;2.5;3.5\n1,5;2,5;3,5\n": "line 2.*decimal mark",
    "a,b,c,d\n1,2,3,4\n": "xyz_columns",
    "time a b c\n1 2 3 4\n": "xyz_columns",
    "#time,a,b,c\n1,2,3,4\n": "xyz_columns",
    "".join(f"{i:e} {i * i} 0.5 0.5\n" for i in range(5)): "counts the rows.*xyz_columns",
    "".join(f"{1000 + i / 100} {i * i} 0.5 0.5\n" for i in range(5)): "or the time.*xyz_columns",
    "intensity,x,y\n1,2,3\n": "does not name x, y and z",
    "x,y,z,x\n1,2,3,4\n": "xyz_columns",
    "x,y,z\n1,5,2,5,3,5\n": "3 columns and the rows 6",
    "".join(f"{i} 0.5 0.5 0.5\n" for i in range(5)): "counts the rows.*xyz_columns",
    rows(np.ones((3, 40))): "40 unnamed columns",
    "1 2\n1 2 3\n1 2 3\n": "line 1",
    "1 2 oops\n1 2 3\n1 2 3\n": "line 1",
    "oops 2 3\n1 2 3\n1 2 3\n": "line 1",
    "x,y,z,name\nabout 1,2,3,a\n1,2,3,a\n": "line 2",
    "a 1 oops 3\nb 1 2 3\nc 1 2 3\n": "line 1",
    "1 2 3\n1 2 3\n1 2\n": "line 3 has 2 columns",
    "1 2 3\n1 2 oops\n": "line 2: 'oops' is not a number",
    "3\n1 2 3\n1 2 3\n": "claims 3 points, but 2",
    "just some words\n": "found none",
    "x,y,z\n": "no finite point",
}


@pytest.mark.parametrize("name", SAME)
def test_tables_as_people_save_them(tmp_path, name):
    assert read_points(write(tmp_path / "a.TXT", SAME[name])).tolist() == POINTS


@pytest.mark.parametrize("content", REFUSED, ids=range(len(REFUSED)))
def test_damaged_and_ambiguous_tables_are_refused(tmp_path, content):
    with pytest.raises(ValueError, match=rf"a\.csv: .*{REFUSED[content]}"):
        read_points(write(tmp_path / "a.csv", content))


def test_commas_between_digits_are_decimal_marks_where_spaces_separate(tmp_path):
    assert read_points(write(tmp_path / "a.xyz", "123,45 234,56 345,67\n")).tolist() == [
        [123.45, 234.56, 345.67]
    ]
    assert read_points(write(tmp_path / "a.xyz", "123, 45, 234, 56\n")).tolist() == [[123, 45, 234]]


def test_a_grid_is_not_taken_for_numbered_rows(tmp_path):
    grid = np.array([[x / 2, 7, x * x, 1] for x in range(9)])
    assert np.array_equal(read_points(write(tmp_path / "a.xyz", rows(grid))), grid[:, :3])


def test_options_settle_what_is_ambiguous(tmp_path):
    path = write(tmp_path / "a.csv", "a;b;c;d\n7;1,234;2,345;3,456\n")
    for decimal, expected in (("comma", [1.234, 2.345, 3.456]), ("point", [1234, 2345, 3456])):
        assert read_points(path, DataConfig(decimal=decimal, xyz_columns=[2, 3, 4])).tolist() == [expected]


def test_odd_lines_among_many_plain_ones(tmp_path, rng):
    points = rng.normal(size=(1000, 3))
    lines = rows(points, separator=",").splitlines(keepends=True)
    lines[300:300], lines[700:700] = [",,\n"], ["1,NA,2\n"]
    assert np.array_equal(read_points(write(tmp_path / "a.csv", "".join(lines))), points)
    lines[900] = "1,2,1_0\n"
    with pytest.raises(ValueError, match="line 901: '1_0' is not a number"):
        read_points(write(tmp_path / "a.csv", "".join(lines)))


def test_lines_survive_being_read_in_blocks(tmp_path, rng, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 257)
    points = rng.normal(size=(300, 3))
    content = "x;y;z\r\n" + rows(points, separator=";").replace(".", ",").replace("\n", "\r\n")
    assert np.array_equal(read_points(write(tmp_path / "a.csv", content)), points)
    with pytest.raises(ValueError, match="line 302 has 2 columns"):
        read_points(write(tmp_path / "a.csv", content + "1;2"))
