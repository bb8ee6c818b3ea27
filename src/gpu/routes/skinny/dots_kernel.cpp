// The skinny route's kernel for every format: dot products of one thin line with wide ones.
#include "gpu/device/store.hpp"
#include "gpu/routes/skinny/share.hpp"

namespace matloom::gpu::MATLOOM_TARGET {
namespace {

/// Adds the products of `loads` packs from each operand. A thin pack of one element serves all the
/// sums.
template <int ThinCount, class T, class Sum, int Count>
MATLOOM_INLINE void add_terms(const SkinnyArguments& args, const T* wide, const T* thin,
                              Index loads, Sum (&sums)[Count]) {
  constexpr int in_flight = sizeof(T) * Count == chunk_bytes ? 4 : 8;
  const DeviceProblem& p = args.problem;
  const Reader read_wide(args.wide_type, p.conjugate_a);
  const Reader read_thin(args.thin_type, p.conjugate_b);
  const Index step = Index{args.dots.k_threads} * ThinCount;
  const auto add = [&]<int Loads>() {
    Pack<T, Count> x[Loads];
    Pack<T, ThinCount> y[Loads];
#pragma unroll
    for (int i = 0; i < Loads; ++i, wide += step * p.a.col, thin += step * p.b.row) {
      x[i] = *reinterpret_cast<const Pack<T, Count>*>(wide);
      y[i] = *reinterpret_cast<const Pack<T, ThinCount>*>(thin);
    }
#pragma unroll
    for (int i = 0; i < Loads; ++i) {
#pragma unroll
      for (int j = 0; j < Count; ++j) {
        sums[j] = add_term(read_wide(x[i].at[j]), read_thin(y[i].at[j % ThinCount]), sums[j]);
      }
    }
  };
#pragma unroll 1
  for (; loads >= in_flight; loads -= in_flight) add.template operator()<in_flight>();
#pragma unroll 1
  for (; loads > 0; --loads) add.template operator()<1>();
}

/// A thread loads `Count` elements at a time: of as many lines, or of one line along K. The threads
/// that share a line then add their sums as a tree.
template <class T, class Sum, int Count>
MATLOOM_KERNEL(dots_threads, 4)
add_dots(const Given<SkinnyArguments> args, const Operands operands, const Index first_block) {
  auto* const partial = reinterpret_cast<Sum*>(shared_memory());
  const DeviceProblem& p = args.problem;
  const bool across = args.dots.across;
  const int k_threads = args.dots.k_threads;
  Index number = first_block + block_id();
  const Index column = take_digit(number, p.n);
  const SkinnyShare<T> share(args, operands, number);
  const int thread = static_cast<int>(thread_id());
  const int threads = static_cast<int>(block_size());
  const int line_threads = threads / k_threads;
  const int line = across ? thread % line_threads * Count : thread / k_threads;
  const int k_thread = across ? thread / line_threads : thread % k_threads;
  admit_next_kernel();
  wait_for_earlier_kernel();
  const ProblemStore<Sum> store(p, operands);

  Sum sums[Count] = {};
  if (line < share.lines && store.reads_inputs()) {
    const int k = across ? k_thread : k_thread * Count;
    const T* const wide = share.wide + line * p.a.row + k * p.a.col;
    const T* const thin = share.thin + column * p.b.col + k * p.b.row;
    const Index packs = across ? share.k : share.k / Count;
    const Index loads = (packs - k_thread + k_threads - 1) >> (lowest_bit(k_threads));
    if (Count == 1 || across) {
      add_terms<1>(args, wide, thin, loads, sums);
    } else {
      add_terms<Count>(args, wide, thin, loads, sums);
#pragma unroll
      for (int j = 1; j < Count; ++j) sums[0] = sums[0] + sums[j];
    }
  }
#pragma unroll
  for (int j = 0; j < Count; ++j) {
    if (j == 0 || across) partial[k_thread * args.lines + line + j] = sums[j];
  }
#pragma unroll 1
  for (int half = k_threads / 2 * args.lines; half >= args.lines; half /= 2) {
    sync_block();
#pragma unroll 1
    for (int i = thread; i < half; i += threads) partial[i] = partial[i] + partial[i + half];
  }
  sync_block();
#pragma unroll 1
  for (int i = thread; i < share.lines; i += threads) {
    store.put(share.item, {share.first_line + i, column}, partial[i]);
  }
}

template <class T, class Sum = SumOf<T>>
const void* dots_entry(int pack) {
  return pack == 1 ? entry_of<add_dots<T, Sum, 1>>()
                   : entry_of<add_dots<T, Sum, chunk_bytes / sizeof(T)>>();
}

const void* dots_entry(DType type, int pack) {
  switch (type) {
    case DType::f16: return dots_entry<f16>(pack);
    case DType::bf16: return dots_entry<bf16>(pack);
    case DType::f32: return dots_entry<float>(pack);
    case DType::f64: return dots_entry<double>(pack);
    case DType::c64: return dots_entry<AlignedComplex<float>>(pack);
    case DType::c128: return dots_entry<AlignedComplex<double>>(pack);
    default: break;
  }
  switch (size_of(type)) {
    case 1: return dots_entry<std::int8_t>(pack);
    case 2: return dots_entry<std::uint16_t>(pack);
    case 4: return dots_entry<std::uint32_t>(pack);
    default: return dots_entry<std::uint64_t>(pack);
  }
}

}  // namespace

Kernel kernel_for(const SkinnyArguments& args) {
  if (args.streams) return stream_kernel(args);
  return {dots_entry(args.wide_type, args.dots.pack), args.shares * args.problem.n,
          args.dots.threads,
          args.lines * args.dots.k_threads * std::max(size_of(args.wide_type), 4)};
}

}  // namespace matloom::gpu::MATLOOM_TARGET
