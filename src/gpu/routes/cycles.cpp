#include "gpu/routes/cycles.hpp"

namespace matloom::gpu {
namespace {

/// The bytes of device memory that the GPU moves in a cycle, for each of its multiprocessors.
constexpr double memory_bytes_per_cycle = 13.2;
/// The kernel that adds the parts: to start, and in a multiprocessor for each byte of the parts.
constexpr double total_cycles = 5830;
constexpr double total_byte_cycles = 0.158;
/// The repack kernel: to start, to start behind another copy, and in a multiprocessor for each row.
constexpr double repack_cycles = 6220;
constexpr double second_repack_cycles = 289;
constexpr double repack_row_cycles = 20.7;
/// Memory could move this many bytes while it copies one, and while it transposes one.
constexpr double copy_traffic = 2.12;
constexpr double turn_traffic = 2.93;

double elements_of(const Problem& p) {
  return as_real(count_items(p)) * as_real(p.m) * as_real(p.n);
}

}  // namespace

Index count_items(const Problem& p) {
  return batch_count(p.batch) / (p.groups ? p.batch[0].extent : 1);
}

double bytes_of(const Input& x) {
  double bytes = as_real(x.lines) * as_real(x.k) * size_of(x.type);
  for (const BatchAxis& axis : x.batch) {
    if (axis.*x.batch_stride != 0) bytes *= as_real(axis.extent);
  }
  return bytes;
}

double cycles_to_move(double bytes, const Gpu& gpu) {
  return bytes / (memory_bytes_per_cycle * gpu.multiprocessors);
}

Index likely_tiles_down(const Problem& p, Index height) {
  if (!p.groups) return ceil_div(p.m, height);
  const Index filled = std::min(p.groups->count, p.m);
  return std::max({p.m / height + filled / 2, filled, Index{1}});
}

double memory_cycles(const Problem& p, const Gpu& gpu) {
  return cycles_to_move(
      bytes_of(input_a(p)) + bytes_of(input_b(p)) + elements_of(p) * size_of(p.c.type), gpu);
}

double cycles_to_add(const Problem& p, Index parts, const Gpu& gpu) {
  if (parts == 1) return 0;
  const double each = as_real(parts * size_of(sum_type(p))) * total_byte_cycles;
  return total_cycles + elements_of(p) * each / gpu.multiprocessors;
}

double cycles_to_repack(double bytes, double rows, bool turns, bool is_second, const Gpu& gpu) {
  return (is_second ? second_repack_cycles : repack_cycles) +
         cycles_to_move(bytes * (turns ? turn_traffic : copy_traffic), gpu) +
         rows * repack_row_cycles / gpu.multiprocessors;
}

}  // namespace matloom::gpu
