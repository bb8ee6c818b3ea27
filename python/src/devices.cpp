#include "devices.hpp"

#include "core/fail.hpp"
#include "runtime/devices.hpp"
#include "sycl_order.hpp"

namespace matloom::python {

Device to_device(nb::handle name) {
  const std::string given = str_of(name);
  if (given == "cpu") return Device::cpu();
  const std::size_t colon = given.find(':');
  const std::string index = colon == std::string::npos ? "0" : given.substr(colon + 1);
  const bool is_number = !index.empty() && index.size() < 10 &&
                         index.find_first_not_of("0123456789") == std::string::npos;
  for (const Device first : {Device::cuda(), Device::sycl(), Device::hip()}) {
    if (is_number && text(first) == given.substr(0, colon) + ":0") {
      return {first.kind, std::stoi(index)};
    }
  }
  refuse("device must be 'cpu', 'cuda', 'sycl' or 'hip', with a GPU's index as in 'cuda:1', not ",
         repr_of(name));
}

nb::str from_device(Device device) { return nb::str(text(device).c_str()); }

void add_devices(nb::module_& module) {
  module.def(
      "device_name", [](nb::handle name) { return from_device(to_device(name)); },
      nb::arg().none());
  module.def("device_of_queue",
             [](nb::handle queue) { return from_device(device_of_queue(queue)); });
  module.def("join_order", &join_order);
  module.def("device_count", [](nb::handle name) {
    const Device::Kind kind = to_device(name).kind;
    const ReleasedGil released;  // a runtime can take seconds to start
    return kind == Device::Kind::cpu ? 1 : device_count(kind);
  });
  module.def("synchronize", [](nb::handle name) {
    const Device device = to_device(name);
    const ReleasedGil released;
    if (device != Device::cpu()) matloom::synchronize(device, nullptr);
  });
}

}  // namespace matloom::python
