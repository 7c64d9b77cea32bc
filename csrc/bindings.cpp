// The Python module: a function for each kernel, and the choice of instruction set.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <map>
#include <stdexcept>
#include <string>

#include "common/backend.h"
#include "cpu/dispatch.h"
#include "fields.h"

namespace pointops {
namespace {

cpu::Target cpu_target;
Algorithm algorithm = Algorithm::kAuto;

// Forwards to a pointops._native.Workspace, which is made only if a kernel asks for something.
class TorchWorkspace final : public Workspace {
 public:
  explicit TorchWorkspace(int device) : device_(device) {}

  void* allocate(int64_t bytes) override {
    py::gil_scoped_acquire gil;
    return read_array(object().attr("allocate")(bytes), "a block");
  }
  Sorted sort(const int64_t* keys, int64_t size) override {
    py::gil_scoped_acquire gil;
    return read<Sorted>(object().attr("sort")(reinterpret_cast<uintptr_t>(keys), size), "a sort");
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
  throw std::runtime_error("pointops was built without CUDA: " POINTOPS_WHY_NO_CUDA);
#endif
}

template <class Args>
void bind(py::module_& m, const char* name, Kernel<Args> Backend::* kernel) {
  m.def(name, [name, kernel](py::handle fields, bool wide, int device, int threads, uintptr_t stream,
                             bool deterministic) {
    const auto args = read<Args>(fields, name);
    TorchWorkspace workspace(device);
    Context context{};
    context.wide = wide;
    context.device = device;
    context.threads = threads;
    context.stream = reinterpret_cast<void*>(stream);
    context.deterministic = deterministic;
    context.algorithm = algorithm;
    context.workspace = &workspace;
    const Kernel<Args> run = backend_for(device).*kernel;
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
  m.def("use_openmp", cpu::use_openmp);
  m.attr("max_cloud_size") = kMaxCloudSize;
  m.attr("version") = POINTOPS_VERSION;
#ifdef POINTOPS_WITH_CUDA
  m.attr("cuda") = true;
#else
  m.attr("cuda") = false;
#endif
}
