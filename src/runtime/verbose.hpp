// MATLOOM_VERBOSE=1: one line per product on standard error.
#pragma once

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "runtime/dispatch.hpp"

namespace matloom {

inline bool verbose() {
  static const bool enabled = [] {
    const char* value = std::getenv("MATLOOM_VERBOSE");
    return value != nullptr && *value != '\0' && std::string_view(value) != "0";
  }();
  return enabled;
}

/// Calls `run`. A GPU product is not waited for, so its time is that of the launch.
template <class Explain, class Run>
void logged(Device device, Explain explain, Run run) {
  if (!verbose()) return run();
  const Explanation explanation = explain();
  const auto start = std::chrono::steady_clock::now();
  run();
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  std::fprintf(stderr, "matloom: %s | %s | %.4f ms%s\n", explanation.problem.c_str(),
               explanation.summary.text.c_str(), time.count(),
               device.kind == Device::Kind::cpu ? "" : " to launch");
}

}  // namespace matloom
