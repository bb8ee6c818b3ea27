// Products on a SYCL queue. This header needs a SYCL compiler; the library that it calls does not.
#pragma once

#include <sycl/sycl.hpp>
#include <vector>

#include "matloom/detail/sycl_calls.hpp"
#include "matloom/matloom.hpp"

namespace matloom {

/// The device that views of the queue's USM memory must name.
inline Device device_of(const sycl::queue& queue) { return detail::sycl_device_of(&queue); }

namespace detail {

template <class A, class B>
sycl::event submit(sycl::queue& queue, const A& a, const B& b, const Output& c, Options options,
                   const std::vector<sycl::event>& depends) {
  if (c.device.kind != Device::Kind::sycl) {
    throw Error(Error::Kind::value, "C is not on a SYCL device: give each view device_of(queue)");
  }
  if (options.stream != nullptr) {
    throw Error(Error::Kind::value, "Options::stream must be null: the queue orders its work");
  }
  options.stream = &queue;
  std::vector<const void*> events;
  events.reserve(depends.size());
  for (const sycl::event& event : depends) events.push_back(&event);
  const auto end = submit_to_sycl({&queue, events}, [&] { matloom::matmul(a, b, c, options); });
  return *static_cast<const sycl::event*>(end.get());
}

}  // namespace detail

/// Submits `matmul(a, b, c, options)` to `queue`, which may be out of order, to run after
/// `depends`. The operands are USM memory of the queue's context, and must last until the returned
/// event is complete; a `SparseMatrix` need not. A refused call throws `Error` and leaves C
/// untouched.
///
/// It waits for `depends` if a borrowed sparse matrix is not `trusted`, so that it can throw for a
/// bad index. docs/sycl.md lists the few other waits.
inline sycl::event matmul(sycl::queue& queue, const Operand& a, const Operand& b, const Output& c,
                          const Options& options = {},
                          const std::vector<sycl::event>& depends = {}) {
  return detail::submit(queue, a, b, c, options, depends);
}
inline sycl::event matmul(sycl::queue& queue, const SparseOperand& a, const Operand& b,
                          const Output& c, const Options& options = {},
                          const std::vector<sycl::event>& depends = {}) {
  return detail::submit(queue, a, b, c, options, depends);
}
inline sycl::event matmul(sycl::queue& queue, const Operand& a, const SparseOperand& b,
                          const Output& c, const Options& options = {},
                          const std::vector<sycl::event>& depends = {}) {
  return detail::submit(queue, a, b, c, options, depends);
}

}  // namespace matloom
