// Reads the argument structs of common/backend.h from Python. Every field is found by its name and checked
// against its type, so the order of a struct's members means nothing here.
#pragma once

#include <pybind11/pybind11.h>

#include <string>
#include <tuple>
#include <type_traits>

#include "common/backend.h"

namespace pointops {

namespace py = pybind11;

template <class Struct, class T>
struct Field {
  const char* name;
  T Struct::* member;
  py::handle key = PyUnicode_InternFromString(name);  // never freed
};
template <class Struct, class T>
Field(const char*, T Struct::*) -> Field<Struct, T>;

template <class Struct>
auto fields_of() = delete;

#define FIELD(name) (Field{#name, &Struct::name})
#define FIELDS_OF(Type, ...)        \
  template <>                       \
  inline auto fields_of<Type>() {   \
    using Struct = Type;            \
    return std::tuple{__VA_ARGS__}; \
  }

FIELDS_OF(Clouds, FIELD(data), FIELD(lengths), FIELD(ptr), FIELD(count), FIELD(rows), FIELD(dim),
          FIELD(prefix))
FIELDS_OF(Pairing, FIELD(frames), FIELD(frames_in), FIELD(frames_out), FIELD(taps))
FIELDS_OF(Slots, FIELD(idx), FIELD(count), FIELD(queries), FIELD(k), FIELD(sources), FIELD(rows),
          FIELD(pairing))
FIELDS_OF(Workspace::Sorted, FIELD(keys), FIELD(order))
FIELDS_OF(FpsArgs, FIELD(points), FIELD(k), FIELD(start), FIELD(starts), FIELD(counts), FIELD(idx))
FIELDS_OF(SearchArgs, FIELD(query), FIELD(points), FIELD(pairing), FIELD(k), FIELD(radius2), FIELD(by_index),
          FIELD(pad_first), FIELD(idx), FIELD(dist2))
FIELDS_OF(Forest, FIELD(data), FIELD(row_bytes), FIELD(cloud_bytes))
FIELDS_OF(BuildForestArgs, FIELD(points), FIELD(forest))
FIELDS_OF(SearchForestArgs, FIELD(search), FIELD(forest))
FIELDS_OF(DropSelfArgs, FIELD(lists), FIELD(rows), FIELD(k), FIELD(found_idx), FIELD(found_dist2), FIELD(idx),
          FIELD(dist2))
FIELDS_OF(Balls, FIELD(query), FIELD(points), FIELD(forest), FIELD(radius2))
FIELDS_OF(RadiusCountArgs, FIELD(balls), FIELD(most), FIELD(counts))
FIELDS_OF(RadiusQueryArgs, FIELD(balls), FIELD(ptr), FIELD(pairs), FIELD(idx), FIELD(dist2))
FIELDS_OF(SearchBackwardArgs, FIELD(slots), FIELD(dim), FIELD(query), FIELD(points), FIELD(grad),
          FIELD(grad_query), FIELD(grad_points))
FIELDS_OF(GatherArgs, FIELD(slots), FIELD(values), FIELD(row_bytes), FIELD(fill), FIELD(element_bytes),
          FIELD(out))
FIELDS_OF(ColumnsArgs, FIELD(slots), FIELD(channels), FIELD(weights), FIELD(from), FIELD(to))
FIELDS_OF(GroupArgs, FIELD(slots), FIELD(dim), FIELD(channels), FIELD(points), FIELD(centers),
          FIELD(features), FIELD(out))
FIELDS_OF(GroupBackwardArgs, FIELD(slots), FIELD(dim), FIELD(channels), FIELD(grad), FIELD(grad_points),
          FIELD(grad_centers), FIELD(grad_features))
FIELDS_OF(PatchifyBackwardArgs, FIELD(slots), FIELD(dim), FIELD(picks), FIELD(grad_centers),
          FIELD(grad_offsets), FIELD(grad_points))
FIELDS_OF(ChamferArgs, FIELD(x), FIELD(y), FIELD(squared), FIELD(loss), FIELD(x_nearest), FIELD(y_nearest))
FIELDS_OF(ChamferBackwardArgs, FIELD(x), FIELD(y), FIELD(squared), FIELD(reduced), FIELD(divisor),
          FIELD(grad), FIELD(x_nearest), FIELD(y_nearest), FIELD(grad_x), FIELD(grad_y))
FIELDS_OF(InterpolateArgs, FIELD(slots), FIELD(channels), FIELD(power), FIELD(eps), FIELD(dist2),
          FIELD(features), FIELD(out))
FIELDS_OF(InterpolateBackwardArgs, FIELD(forward), FIELD(grad), FIELD(grad_dist2), FIELD(grad_features))
FIELDS_OF(TubeAggregateArgs, FIELD(slots), FIELD(channels), FIELD(multiply), FIELD(pool), FIELD(points),
          FIELD(anchors), FIELD(weight), FIELD(features), FIELD(out))
FIELDS_OF(TubeAggregateBackwardArgs, FIELD(forward), FIELD(grad), FIELD(grad_weight), FIELD(grad_features),
          FIELD(grad_offsets))
FIELDS_OF(VoxelCellsArgs, FIELD(points), FIELD(size), FIELD(inverse), FIELD(ptr))
FIELDS_OF(VoxelMeansArgs, FIELD(values), FIELD(inverse), FIELD(rows), FIELD(width), FIELD(cells),
          FIELD(means), FIELD(counts))
FIELDS_OF(NormalsArgs, FIELD(points), FIELD(k), FIELD(idx), FIELD(viewpoints), FIELD(normals),
          FIELD(curvature))

#undef FIELD
#undef FIELDS_OF

[[noreturn]] inline void refuse(const char* name, const char* expected, py::handle value) {
  PyErr_Clear();
  throw py::type_error(std::string(name) + " must be " + expected + ", got " + Py_TYPE(value.ptr())->tp_name);
}

inline void* read_array(py::handle value, const char* name) {
  static const py::handle data_ptr = PyUnicode_InternFromString("data_ptr");
  if (value.is_none()) return nullptr;
  auto address = py::reinterpret_steal<py::object>(PyObject_CallMethodNoArgs(value.ptr(), data_ptr.ptr()));
  if (address) return PyLong_AsVoidPtr(address.ptr());
  if (PyErr_ExceptionMatches(PyExc_AttributeError)) refuse(name, "a tensor or None", value);
  throw py::error_already_set();
}

template <class T>
T read(py::handle value, const char* name);

template <class Struct, class T>
void read_field(py::handle values, const char* owner, const Field<Struct, T>& field, Struct& result) {
  const py::handle value = PyDict_GetItem(values.ptr(), field.key.ptr());
  if (!value) throw py::type_error(std::string(owner) + " lacks the field " + field.name);
  result.*field.member = read<T>(value, field.name);
}

// A struct is a dict with exactly its fields.
template <class Struct>
Struct read_struct(py::handle values, const char* name) {
  static const auto fields = fields_of<Struct>();
  constexpr Py_ssize_t count = std::tuple_size_v<decltype(fields)>;
  if (!PyDict_Check(values.ptr())) refuse(name, "a dict", values);
  Struct result{};
  std::apply([&](const auto&... field) { (read_field(values, name, field, result), ...); }, fields);
  if (PyDict_Size(values.ptr()) != count) {
    throw py::type_error(std::string(name) + " has only " + std::to_string(count) + " fields, got " +
                         std::string(py::str(py::list(values.attr("keys")()))));
  }
  return result;
}

template <class T>
T read(py::handle value, const char* name) {
  PyObject* const object = value.ptr();
  if constexpr (std::is_same_v<T, bool>) {
    if (!PyBool_Check(object)) refuse(name, "a bool", value);
    return object == Py_True;
  } else if constexpr (std::is_same_v<T, int64_t>) {
    if (!PyLong_CheckExact(object)) refuse(name, "an int", value);
    const int64_t number = PyLong_AsLongLong(object);
    if (number == -1 && PyErr_Occurred()) throw py::error_already_set();
    return number;
  } else if constexpr (std::is_same_v<T, double>) {
    if (!PyFloat_Check(object)) refuse(name, "a float", value);
    return PyFloat_AsDouble(object);
  } else if constexpr (std::is_same_v<T, const char*>) {
    const char* const text = PyUnicode_AsUTF8(object);
    if (!text) refuse(name, "a str", value);
    return text;
  } else if constexpr (std::is_same_v<T, Pool>) {
    const std::string pool = read<const char*>(value, name);
    if (pool == "sum") return Pool::kSum;
    if (pool == "mean") return Pool::kMean;
    if (pool == "max") return Pool::kMax;
    refuse(name, "'sum', 'mean' or 'max'", value);
  } else if constexpr (std::is_pointer_v<T>) {
    return static_cast<T>(read_array(value, name));
  } else {
    return read_struct<T>(value, name);
  }
}

}  // namespace pointops
