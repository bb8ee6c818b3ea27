// The one exception that matloom throws.
#pragma once

#include <stdexcept>
#include <string>

#include "matloom/detail/export.hpp"

namespace matloom {

/// A refused or failed call. The message names the operand and the values at fault.
class MATLOOM_API Error : public std::runtime_error {
 public:
  enum class Kind {
    value,    ///< a bad shape, stride, index, scalar or device
    type,     ///< element types that do not go together, or that the device lacks
    memory,   ///< an allocation failed
    runtime,  ///< a driver or device failed, or is absent
  };

  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  [[nodiscard]] Kind kind() const noexcept { return kind_; }

 private:
  Kind kind_;
};

}  // namespace matloom
