#include "selftest.hpp"

#include "devices.hpp"
#include "selftest/selftest.hpp"

namespace matloom::python {

void add_selftest(nb::module_& module) {
  module.def("selftest", [](nb::handle device, bool full, nb::handle print) {
    const test::Subject subject = test::subject_for(to_device(device), full);
    return test::selftest(subject, test::trials_of(subject), [&](std::string_view piece) {
      print(nb::str(piece.data(), piece.size()));
    });
  });
}

}  // namespace matloom::python
