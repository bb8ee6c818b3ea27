// `matloom selftest`: runs a device's trials, times a few products, and reports as it goes.
#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "selftest/trials.hpp"

namespace matloom::test {

/// Refuses a device that this machine or this build lacks. Unless `full` is set, a device that
/// compiles each kernel at its first use is tested briefly.
Subject subject_for(Device device, bool full);

/// Takes the next piece of a report, which need not be a whole line.
using Print = std::function<void(std::string_view)>;

/// Returns whether every product was right. A crash is reported on the standard error, with its
/// input, and ends the process with the status 1.
bool selftest(const Subject& subject, std::span<const Trial> trials, const Print& print);

}  // namespace matloom::test
