#include "core/fail.hpp"

#include "core/dtype.hpp"

namespace matloom {

std::ostream& operator<<(std::ostream& out, DType type) { return out << name_of(type); }

std::ostream& operator<<(std::ostream& out, Device device) {
  switch (device.kind) {
    case Device::Kind::cpu: return out << "cpu";
    case Device::Kind::cuda: out << "cuda"; break;
    case Device::Kind::sycl: out << "sycl"; break;
    case Device::Kind::hip: out << "hip"; break;
  }
  return out << ":" << device.index;
}

std::ostream& detail::operator<<(std::ostream& out, const Dims& dims) {
  out << '(';
  for (int axis = 0; axis < dims.size(); ++axis) out << (axis > 0 ? ", " : "") << dims[axis];
  return out << (dims.size() == 1 ? ",)" : ")");
}

}  // namespace matloom
