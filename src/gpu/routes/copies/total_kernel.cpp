// Adds the parts of K in a fixed order, and stores C.
#include "gpu/device/common.hpp"
#include "gpu/device/entries.hpp"
#include "gpu/device/store.hpp"

namespace matloom::gpu::MATLOOM_TARGET {
namespace {

/// Neighbouring threads have neighbouring elements. The threads that share an element take its
/// parts in turn, and the first of them then adds their sums.
template <class Part, class T, int Rows>
MATLOOM_KERNEL(total_threads)
add_parts(const Given<TotalArguments> args, const Operands operands, const Index first_block) {
  // Integer parts are added exactly, and rounded once.
  using Total = std::conditional_t<std::is_same_v<Part, T> || has_f64, T, std::int64_t>;
  auto& partial = shared_object<Total[total_threads]>();
  const DeviceProblem& p = args.problem;
  const int width = total_threads / args.threads;
  const int member = static_cast<int>(thread_id()) / width;
  Index item = (first_block + block_id()) * width + thread_id() % width;
  const Index j = take_digit(item, p.n);
  const Index top = take_digit(item, (p.m + Rows - 1) / Rows) * Rows;
  const Index element = (item * p.m + top) * p.n + j;
  const Index matrix = locate(p.batch, 0, item).c;
  const auto is_wanted = [&](int i) {
    return element < args.parts.stride && top + i < p.m && p.c.side * (j - top - i) >= 0;
  };
  const ProblemStore<T> store(p, operands);
  wait_for_earlier_kernel();

  Total sums[Rows] = {};
  const Part* const parts = static_cast<const Part*>(operands.a) + element;
#pragma unroll 4
  for (int part = member; part < args.parts.count && store.reads_inputs(); part += args.threads) {
#pragma unroll
    for (int i = 0; i < Rows; ++i) {
      sums[i] = sums[i] + (is_wanted(i) ? parts[part * args.parts.stride + i * p.n] : Part{});
    }
  }
  if constexpr (Rows == 1) {
    partial[thread_id()] = sums[0];
    sync_block();
    if (member != 0) return;
    for (int other = 1; other < args.threads; ++other) {
      sums[0] = sums[0] + partial[thread_id() + other * width];
    }
  }
#pragma unroll
  for (int i = 0; i < Rows; ++i) {
    if (is_wanted(i)) store.put(matrix, {top + i, j}, static_cast<T>(sums[i]));
  }
}

}  // namespace

Kernel kernel_for(const TotalArguments& args) {
  const auto entry = [&]<class Part, class T>(Part, T) {
    return args.rows == 1 ? entry_of<add_parts<Part, T, 1>>()
                          : entry_of<add_parts<Part, T, max_total_rows>>();
  };
  const DeviceProblem& p = args.problem;
  const Index columns = p.batch.count() * ceil_div(p.m, args.rows) * p.n;
  return {args.part == args.sum ? with_sum(args.sum, [&](auto sum) { return entry(sum, sum); })
                                : entry(std::int32_t{}, Widest{}),
          ceil_div(columns, total_threads / args.threads), total_threads};
}

}  // namespace matloom::gpu::MATLOOM_TARGET
