// For `matloom run --report`: how often each product ran, for how long, on whose code, and why.
#pragma once

#include <atomic>
#include <chrono>

#include "accelerate/request.hpp"
#include "interpreter.hpp"

namespace matloom::python::accelerate {

inline std::atomic<bool> reporting{false};

/// Times a call until the end of the scope, and then files it under `request` and `verdict` as
/// they are by then. On a GPU it waits for the stream before and after, unless that is captured.
class Record {
 public:
  Record(const Request& request, const Verdict& verdict) : request_(request), verdict_(verdict) {
    if (reporting.load(std::memory_order_relaxed)) begin();
  }
  Record(const Record&) = delete;
  Record& operator=(const Record&) = delete;
  ~Record() {
    if (begun_) end();
  }

 private:
  void begin() noexcept;
  void end() const noexcept;

  const Request& request_;
  const Verdict& verdict_;
  bool begun_ = false;
  std::uint64_t number_ = 0;
  std::chrono::steady_clock::time_point start_;
};

void add_report(nb::module_& module);

}  // namespace matloom::python::accelerate
