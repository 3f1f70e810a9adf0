// What the CUDA library finds. Both functions open it, and raise what is missing.
#include <dlfcn.h>
#include <nanobind/stl/string.h>

#include "bindings/arrays.h"
#include "gpu/library.h"

namespace tilewright::bindings {
namespace {

std::string library_path() {
  Dl_info found{};
  dladdr(gpu::find_entry("tilewright_cuda_runtime"), &found);
  return found.dli_fname;
}

nb::list devices() {
  nb::list all;
  for (const gpu::Facts& device : gpu::runtime().devices()) {
    nb::dict facts;
    facts["name"] = device.name;
    facts["capability"] = device.capability;
    facts["multiprocessors"] = device.multiprocessors;
    facts["memory_bytes"] = device.memory_bytes;
    facts["emulated"] = device.emulated;
    all.append(facts);
  }
  return all;
}

}  // namespace

void bind_cuda(nb::module_& module) {
  module.def("cuda_library", library_path);
  module.def("cuda_devices", devices);
}

}  // namespace tilewright::bindings
