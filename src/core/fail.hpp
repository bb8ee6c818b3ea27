// Building messages and throwing `Error`.
#pragma once

#include <sstream>
#include <string>

#include "matloom/error.hpp"
#include "matloom/types.hpp"
#include "matloom/view.hpp"

namespace matloom {

std::ostream& operator<<(std::ostream& out, DType type);
std::ostream& operator<<(std::ostream& out, Device device);
namespace detail {
std::ostream& operator<<(std::ostream& out, const Dims& dims);
}

template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  (out << ... << parts);
  return out.str();
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(Error::Kind kind, const Parts&... parts) {
  throw Error(kind, text(parts...));
}

/// The common case: a bad argument.
template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  fail(Error::Kind::value, parts...);
}

}  // namespace matloom
