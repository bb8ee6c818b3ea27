// Applies beta, the bias and the activation to sums that an earlier kernel has left in memory.
#include "gpu/device/activate.hpp"
#include "gpu/device/common.hpp"
#include "gpu/device/convert.hpp"
#include "gpu/device/entries.hpp"
#include "gpu/device/store.hpp"

namespace matloom::gpu::MATLOOM_TARGET {
namespace {

constexpr int store_threads = 256;
/// A thread has so many elements of a column, since finding the first takes longer than storing it.
constexpr int store_rows = 4;

template <class T>
MATLOOM_INLINE T add_bias(T sum, const StoreArguments& args, const void* bias, Index at) {
  if (bias == nullptr) return sum;
  const Bits bits =
      convert(args.bias_type, args.bias_type, args.sum, fetch(args.bias_type, bias, at));
  T term;
  if constexpr (sizeof(T) == sizeof(bits)) {
    term = detail::bit_cast<T>(bits);
  } else if constexpr (sizeof(T) == sizeof(bits.low)) {
    term = detail::bit_cast<T>(bits.low);
  } else {
    term = detail::bit_cast<T>(static_cast<std::uint32_t>(bits.low));
  }
  if constexpr (is_complex_sum<T>) {
    if (args.conjugate_bias) term.imag = -term.imag;
  }
  return sum + term;
}

/// Integers have none, and get -1.
template <class T>
MATLOOM_INLINE T not_a_number() {
  struct Words {
    std::uint32_t each[sizeof(T) / 4];
  } words;
  for (std::uint32_t& word : words.each) word = ~0U;
  return detail::bit_cast<T>(words);
}

template <class T>
MATLOOM_KERNEL(store_threads)
store_sums(const Given<StoreArguments> args, const Operands operands, const Index first_block) {
  Index number = (first_block + block_id()) * store_threads + thread_id();
  const Index j = take_digit(number, args.n);
  const Index top = take_digit(number, (args.m + store_rows - 1) / store_rows) * store_rows;
  wait_for_earlier_kernel();
  const Groups& groups = args.groups;
  const bool valid = groups.count < 0 || are_valid(groups, operands, args.m);
  if (number >= args.items) return;
  const auto ends_by = [&](Index group, Index row) {
    return end_of_group(groups, operands, group) <= row;
  };
  Index group =
      groups.count < 0 ? 0 : search(groups.count, [&](Index x) { return ends_by(x, top); });
  const WalkOffset item = locate(args.batch, 0, number);
  const Store<T> store(args.c, operands.factors, true);

#pragma unroll 1
  for (Index i = top; i < top + store_rows && i < args.m; ++i) {
    if (args.c.side * (j - i) < 0) continue;
    const Index in_sums = item.a + i * args.n + j;
    Index in_bias = item.b + i * args.bias.row + j * args.bias.col;
    const Index in_c = item.c + i * args.c.strides.row + j * args.c.strides.col;
    if (groups.count >= 0) {
      while (group < groups.count && ends_by(group, i)) ++group;
      if (!valid || group == groups.count) {
        store_as(args.c.type, operands.c, in_c, valid ? T{} : not_a_number<T>());
        continue;
      }
      in_bias += group * args.group_bias;
    }
    T scaled[] = {load_as<T>(args.c.arithmetic, operands.a, in_sums)};
    store.template apply<T>(
        scaled,
        [&](int) {
          return Cell{i, j};
        },
        [&](T(&old)[1], int) { old[0] = load_as<T>(args.c.type, operands.c, in_c); });
    T value[] = {add_bias(scaled[0], args, operands.bias, in_bias)};
    if constexpr (std::is_floating_point_v<T>) {
      activate<OneNumber<T>>(args.activation, value);
      if (args.activation == Activation::swiglu) {
        const T factor = static_cast<const T*>(operands.a)[in_sums + args.halves.a];
        value[0] *= add_bias(factor, args, operands.bias, in_bias + args.halves.b);
      }
    }
    store_as(args.c.type, operands.c, in_c, value[0]);
  }
}

}  // namespace

Kernel kernel_for(const StoreArguments& args) {
  const Index threads = args.items * ceil_div(args.m, store_rows) * args.n;
  return {with_sum(args.sum, []<class T>(T) { return entry_of<store_sums<T>>(); }),
          ceil_div(threads, store_threads), store_threads};
}

}  // namespace matloom::gpu::MATLOOM_TARGET
