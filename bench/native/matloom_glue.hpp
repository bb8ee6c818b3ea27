// What matloom's dense and sparse contenders share.
#pragma once

#include <string>

#include "array.hpp"
#include "matloom/view.hpp"

namespace bench {

inline matloom::Output view_of(const Array& x, matloom::Device device) {
  return {x.data, x.type(), matloom::Dims(x.shape.data(), x.shape.data() + x.rank),
          matloom::Dims(x.strides.data(), x.strides.data() + x.rank), device};
}

/// Holds a string for Python, until the next one.
inline const char* keep(const std::string& text) {
  static std::string kept;
  kept = text;
  return kept.c_str();
}

}  // namespace bench
