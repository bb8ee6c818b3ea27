#include "cpu/copy.hpp"

#include <algorithm>

#include "cpu/convert.hpp"
#include "cpu/costs.hpp"
#include "cpu/executor.hpp"

namespace matloom::cpu {
namespace {

void copy_axes(const Converter& convert, const Copy& copy, int axis, const std::byte* from,
               std::byte* to) {
  if (copy.axes.empty()) return convert(from, 1, to, 1, 1);
  const auto [extent, from_stride, to_stride] = copy.axes[axis];
  if (axis + 1 == copy.axes.size()) return convert(from, from_stride, to, to_stride, extent);
  const Index size = size_of(copy.type);
  for (Index i = 0; i < extent; ++i)
    copy_axes(convert, copy, axis + 1, from + i * from_stride * size, to + i * to_stride * size);
}

}  // namespace

void run_copy(const Copy& copy, const Machine& machine) {
  const Converter convert(*machine.isa, copy.type, copy.type);
  double bytes = size_of(copy.type);
  for (const Copy::Axis& axis : copy.axes) bytes *= static_cast<double>(axis.extent);
  const int threads = useful_threads(bytes / bytes_per_cycle, machine);
  if (threads == 1) return copy_axes(convert, copy, 0, copy.from, copy.to);
  const Copy::Axis outer = copy.axes[0];
  const Index tasks = std::min<Index>(threads, outer.extent), size = size_of(copy.type);
  parallel_for({threads, tasks, 0}, [&](Index task, std::byte* /*scratch*/) {
    const Index first = outer.extent * task / tasks;
    Copy range = copy;
    range.axes[0].extent = outer.extent * (task + 1) / tasks - first;
    copy_axes(convert, range, 0, copy.from + first * outer.from * size,
              copy.to + first * outer.to * size);
  });
}

}  // namespace matloom::cpu
