#include "cpu/copy.hpp"

#include "cpu/convert.hpp"
#include "cpu/costs.hpp"
#include "cpu/shares.hpp"

namespace matloom::cpu {
namespace {

void copy_axes(const Converter& convert, const Copy& copy, int axis, const std::byte* from,
               std::byte* to) {
  const auto [extent, from_stride, to_stride] = copy.axes[axis];
  if (axis + 1 == copy.axes.size()) return convert(from, from_stride, to, to_stride, extent);
  const Index size = size_of(copy.type);
  constexpr Index alert_steps = 1024;
  for (Index i = 0; i < extent; ++i) {
    copy_axes(convert, copy, axis + 1, from + i * from_stride * size, to + i * to_stride * size);
    if ((i + 1) % alert_steps == 0) Watch::stay_alert();
  }
}

}  // namespace

void run_copy(const Copy& copy, const Machine& machine) {
  const Converter convert(*machine.isa, copy.type, copy.type);
  double bytes = size_of(copy.type);
  for (const Copy::Axis& axis : copy.axes) bytes *= static_cast<double>(axis.extent);
  if (copy.axes.empty()) return convert(copy.from, 1, copy.to, 1, 1);
  const Copy::Axis outer = copy.axes[0];
  const Index size = size_of(copy.type);
  for_each_share(outer.extent, bytes / bytes_per_cycle, machine, [&](Index first, Index last) {
    Copy range = copy;
    range.axes[0].extent = last - first;
    copy_axes(convert, range, 0, copy.from + first * outer.from * size,
              copy.to + first * outer.to * size);
  });
}

}  // namespace matloom::cpu
