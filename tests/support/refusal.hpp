// Checks that a call throws `Error`, of the right kind and with a message that names the cause.
#pragma once

#include <gtest/gtest.h>

#include <initializer_list>
#include <string_view>

#include "matloom/error.hpp"

namespace matloom::test {

template <class Action>
testing::AssertionResult is_refused(Action action, std::initializer_list<std::string_view> words,
                                    Error::Kind kind = Error::Kind::value) {
  try {
    action();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    if (error.kind() != kind) return testing::AssertionFailure() << "wrong kind: " << message;
    for (const std::string_view word : words) {
      if (message.find(word) == std::string_view::npos) {
        return testing::AssertionFailure() << "'" << word << "' is not in: " << message;
      }
    }
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace matloom::test
