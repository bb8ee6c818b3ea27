// A kernel that touches an inaccessible page ends the process, and so does a GPU's runtime that
// aborts on a fault. Its input must be known all the same.
#pragma once

#include <array>
#include <csignal>
#include <string>

namespace matloom::test {

/// While it lives, a crash prints `input` on the standard error and exits with 1. One at a time.
class CrashReport {
 public:
  explicit CrashReport(const std::string& input);
  CrashReport(const CrashReport&) = delete;
  CrashReport& operator=(const CrashReport&) = delete;
  ~CrashReport();

 private:
  static constexpr std::array signals{SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};

  std::string report_;
  std::array<struct sigaction, signals.size()> previous_{};
};

}  // namespace matloom::test
