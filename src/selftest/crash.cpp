#include "selftest/crash.hpp"

#include <unistd.h>

#include <atomic>

namespace matloom::test {
namespace {

std::atomic<const std::string*> last_words;

void report_crash(int /*signal*/) {
  // Several threads may crash at once. The first one reports, and ends them all.
  const std::string* const words = last_words.exchange(nullptr);
  if (words == nullptr) {
    while (true) pause();
  }
  [[maybe_unused]] const auto written = write(STDERR_FILENO, words->data(), words->size());
  _exit(1);
}

}  // namespace

CrashReport::CrashReport(const std::string& input)
    : report_("\n    the process crashed\n" + input) {
  last_words = &report_;
  struct sigaction action {};
  action.sa_handler = report_crash;
  for (std::size_t i = 0; i < signals.size(); ++i) sigaction(signals[i], &action, &previous_[i]);
}

CrashReport::~CrashReport() {
  for (std::size_t i = 0; i < signals.size(); ++i) sigaction(signals[i], &previous_[i], nullptr);
}

}  // namespace matloom::test
