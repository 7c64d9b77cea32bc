"""Writers of each format, made from the formats' descriptions and not from the readers."""

import struct

import h5py
import laspy
import lzf
import numpy as np
from pointops.data import DataConfig
from pointops.data.formats.reading import read_samples


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def save(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, array)
    return path


def write_hdf5(path, data, label=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file["data"] = data
        if label is not None:
            file["label"] = label


def rows(points, start="", separator=" "):
    return "".join(start + separator.join(map(repr, row)) + "\n" for row in np.asarray(points).tolist())


def face_lines(faces):
    return "".join(f"{len(face)} {' '.join(map(str, face))}\n" for face in faces)


def ply(points, faces=(), order="<"):
    form = {"": "ascii", "<": "binary_little_endian", ">": "binary_big_endian"}[order]
    head = f"ply\nformat {form} 1.0\nelement vertex {len(points)}\nproperty uchar flag\n"
    head += "".join(f"property double {axis}\n" for axis in "xyz")
    head += f"element face {len(faces)}\nproperty list uchar int vertex_indices\nend_header\n"
    if not order:
        return (head + rows(points, "7 ") + face_lines(faces)).encode()
    body = [struct.pack(f"{order}B3d", 7, *point) for point in points]
    body += [struct.pack(f"{order}B{len(face)}i", len(face), *face) for face in faces]
    return head.encode() + b"".join(body)


def off(points, faces=(), gap="\n"):
    return f"OFF{gap}{len(points)} {len(faces)} 0\n{rows(points)}{face_lines(faces)}".encode()


def obj(points, faces=()):
    lines = ["f " + " ".join(f"{i + 1}//1" for i in face) + "\n" for face in faces]
    return (rows(points, "v ") + "vn 0 0 1\n" + "".join(lines)).encode()


def stl(points, faces, text=False):
    triangles = np.asarray(points)[np.array(faces)]
    if text:
        facets = [
            f"facet normal 0 0 0\nouter loop\n{rows(t, 'vertex ')}endloop\nendfacet\n" for t in triangles
        ]
        return f"solid vertex 1\n{''.join(facets)}endsolid vertex 1\n".encode()
    body = [struct.pack("<12fH", 0, 0, 0, *triangle.ravel(), 0) for triangle in triangles]
    return b"solid but binary".ljust(80) + struct.pack("<I", len(faces)) + b"".join(body)


def pcd(points, encoding):
    count = len(points)
    head = "VERSION .7\nFIELDS pair x y z\nSIZE 2 8 8 8\nTYPE U F F F\nCOUNT 2 1 1 1\n"
    head += f"WIDTH {count}\nHEIGHT 1\nPOINTS {count}\nDATA {encoding}\n"
    if encoding == "ascii":
        return (head + rows(points, "1 2 ")).encode()
    if encoding == "binary":
        return head.encode() + b"".join(struct.pack("<2H3d", 1, 2, *point) for point in points)
    plain = bytes(4 * count) + points.T.astype("<f8").tobytes()
    packed = lzf.compress(plain, 2 * len(plain))
    return head.encode() + struct.pack("<II", len(packed), len(plain)) + packed


def write_las(path, points):
    header = laspy.LasHeader(point_format=3)
    header.offsets, header.scales = points.min(0), np.full(3, np.ptp(points, axis=0).max() * 1e-9)
    data = laspy.LasData(header)
    data.x, data.y, data.z = points.T
    data.write(path)


def sample(path, label_file=None, **options):
    """The only sample of a file."""
    (found,) = read_samples(path, DataConfig(**options), label_file)
    return found


def inherited(**options):
    config = DataConfig(**options)
    config.inherited = tuple(options)
    return config


def records(**columns):
    """A structured array."""
    return np.asarray(np.rec.fromarrays(list(columns.values()), names=list(columns)))


def record_lines(table, separator=" "):
    return "".join(separator.join(map(repr, row)) + "\n" for row in table.tolist())


def ply_records(table, order="<", rest=("", b"")):
    """Vertices from a structured array; `rest` is the header and the data of further elements."""
    form = {"": "ascii", "<": "binary_little_endian", ">": "binary_big_endian"}[order]
    head = f"ply\nformat {form} 1.0\nelement vertex {len(table)}\n"
    head += "".join(f"property {table.dtype[name].name} {name}\n" for name in table.dtype.names)
    body = table.astype(table.dtype.newbyteorder(order)).tobytes() if order else record_lines(table).encode()
    return f"{head}{rest[0]}end_header\n".encode() + body + rest[1]


def pcd_records(table, encoding):
    names = table.dtype.names
    head = f"FIELDS {' '.join(names)}\nSIZE {' '.join(str(table.dtype[n].itemsize) for n in names)}\n"
    head += f"TYPE {' '.join(table.dtype[n].kind.upper() for n in names)}\nPOINTS {len(table)}\n"
    head = f"{head}DATA {encoding}\n".encode()
    if encoding != "binary_compressed":
        return head + (record_lines(table).encode() if encoding == "ascii" else table.tobytes())
    plain = b"".join(table[name].tobytes() for name in names)
    packed = lzf.compress(plain, 2 * len(plain))
    return head + struct.pack("<II", len(packed), len(plain)) + packed


def las_data(points, point_format=3, extra=(), **fields):
    data = laspy.create(point_format=point_format)
    data.add_extra_dims([laspy.ExtraBytesParams(name, fields[name].dtype) for name in extra])
    data.header.offsets, data.header.scales = np.round(points.min(0)), np.full(3, 0.001)
    data.x, data.y, data.z = points.T
    for name, values in fields.items():
        data[name] = values
    return data


def _bytes(encode):
    return lambda path, points: write(path, encode(points))


CLOUD_WRITERS = {
    "text.ply": _bytes(lambda points: ply(points, order="")),
    "little.PLY": _bytes(ply),
    "big.ply": _bytes(lambda points: ply(points, order=">")),
    "a.off": _bytes(off),
    "a.obj": _bytes(obj),
    "text.pcd": _bytes(lambda points: pcd(points, "ascii")),
    "binary.pcd": _bytes(lambda points: pcd(points, "binary")),
    "packed.pcd": _bytes(lambda points: pcd(points, "binary_compressed")),
    "a.las": write_las,
    "a.laz": write_las,
    "点群 é.xyz": _bytes(rows),
    "a.pts": _bytes(lambda points: f"{len(points)}\n{rows(points)}"),
    "a.npy": np.save,
    "a.npz": lambda path, points: np.savez_compressed(path, colors=np.zeros_like(points), points=points),
    "a.h5": write_hdf5,
}
