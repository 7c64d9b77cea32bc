// Turns Python tuples into the argument structs of common/backend.h, field by field and in order.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <map>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>

#include "common/backend.h"
#include "cpu/dispatch.h"

namespace py = pybind11;

namespace pointops {
namespace {

cpu::Target cpu_target;
Algorithm algorithm = Algorithm::kAuto;

template <class T>
T read(py::handle value);

// Stands for a field of any type in a braced initialiser.
struct Field {
  py::handle value;
  template <class T>
  operator T() const {
    return read<T>(value);
  }
};

template <class T, class Fields = std::index_sequence<>, class = void>
struct Accepts : std::false_type {};
template <class T, size_t... I>
struct Accepts<T, std::index_sequence<I...>, std::void_t<decltype(T{(void(I), Field{})...})>>
    : std::true_type {};

template <class T, size_t... I>
T read_struct(const py::tuple& fields, std::index_sequence<I...>) {
  constexpr size_t size = sizeof...(I);
  if constexpr (Accepts<T, std::make_index_sequence<size + 1>>::value) {
    return read_struct<T>(fields, std::make_index_sequence<size + 1>());
  } else {
    if (fields.size() != size) throw py::type_error("expected " + std::to_string(size) + " fields");
    return T{Field{PyTuple_GET_ITEM(fields.ptr(), I)}...};
  }
}

// An array is None, an address, or anything with data_ptr().
void* address(py::handle value) {
  static const py::handle data_ptr = PyUnicode_InternFromString("data_ptr");
  if (value.is_none()) return nullptr;
  if (PyLong_Check(value.ptr())) return PyLong_AsVoidPtr(value.ptr());
  auto result = py::reinterpret_steal<py::object>(PyObject_CallMethodNoArgs(value.ptr(), data_ptr.ptr()));
  if (!result) throw py::error_already_set();
  return PyLong_AsVoidPtr(result.ptr());
}

template <class T>
T read(py::handle value) {
  if constexpr (std::is_same_v<T, const char*>) {
    return PyUnicode_AsUTF8(value.ptr());
  } else if constexpr (std::is_pointer_v<T>) {
    return static_cast<T>(address(value));
  } else if constexpr (std::is_enum_v<T>) {
    return static_cast<T>(value.cast<int>());
  } else if constexpr (std::is_arithmetic_v<T>) {
    return value.cast<T>();
  } else {
    return read_struct<T>(value.cast<py::tuple>(), {});
  }
}

// Forwards to a pointops._native.Workspace, which is made only if a kernel asks for something.
class TorchWorkspace final : public Workspace {
 public:
  explicit TorchWorkspace(int device) : device_(device) {}

  void* allocate(int64_t bytes) override {
    py::gil_scoped_acquire gil;
    return address(object().attr("allocate")(bytes));
  }
  Sorted sort(const int64_t* keys, int64_t size) override {
    py::gil_scoped_acquire gil;
    return read<Sorted>(object().attr("sort")(reinterpret_cast<uintptr_t>(keys), size));
  }

 private:
  py::object& object() {
    if (!object_) object_ = py::module_::import("pointops._native").attr("Workspace")(device_);
    return object_;
  }
  int device_;
  py::object object_;
};

const Backend& backend_for(int device) {
  if (device < 0) return *cpu_target.backend;
#ifdef POINTOPS_WITH_CUDA
  return cuda::backend();
#else
  throw std::runtime_error(
      "pointops was built without CUDA, but got a CUDA tensor. With nvcc on the PATH, rebuild it from its "
      "clone: POINTOPS_CUDA=ON pip install --force-reinstall --no-deps .");
#endif
}

struct Placement {
  bool wide;
  int device;
  int threads;
  void* stream;
  bool deterministic;
};

template <class Args>
void bind(py::module_& m, const char* name, Kernel<Args> Backend::* kernel) {
  m.def(name, [kernel](py::handle placement, const py::args& fields) {
    const auto on = read<Placement>(placement);
    const auto args = read<Args>(fields);
    TorchWorkspace workspace(on.device);
    const Context context{on.wide, on.device, on.threads, on.stream, on.deterministic, algorithm, &workspace};
    const Kernel<Args> run = backend_for(on.device).*kernel;
    py::gil_scoped_release release;
    run(context, args);
  });
}

std::vector<std::string> isas() {
  std::vector<std::string> names;
  for (const cpu::Target& target : cpu::targets()) names.push_back(target.isa);
  return names;
}

void set_isa(const std::string& name) {
  std::string known;
  for (const cpu::Target& target : cpu::targets()) {
    if (name == target.isa) {
      cpu_target = target;
      return;
    }
    known += std::string(known.empty() ? "" : ", ") + target.isa;
  }
  throw py::value_error("POINTOPS_ISA must be one of " + known + " on this processor, got '" + name + "'");
}

void set_algorithm(const std::string& name) {
  algorithm =
      std::map<std::string, Algorithm>{
          {"auto", Algorithm::kAuto}, {"scan", Algorithm::kScan}, {"tree", Algorithm::kTree}}
          .at(name);
}

}  // namespace
}  // namespace pointops

PYBIND11_MODULE(_C, m) {
  using namespace pointops;
  cpu_target = cpu::targets().back();

#define POINTOPS_BIND(name, Args) bind(m, #name, &Backend::name);
  POINTOPS_KERNELS(POINTOPS_BIND)

  m.def("isa", [] { return cpu_target.isa; });
  m.def("isas", isas);
  m.def("set_isa", set_isa);
  m.def("set_algorithm", set_algorithm);
  m.def("use_openmp", [](py::handle gomp_parallel) { cpu::use_openmp(address(gomp_parallel)); });
  m.attr("max_cloud_size") = kMaxCloudSize;
  m.attr("version") = POINTOPS_VERSION;
#ifdef POINTOPS_WITH_CUDA
  m.attr("cuda") = true;
#else
  m.attr("cuda") = false;
#endif
}
