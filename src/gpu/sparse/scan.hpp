// Running sums in a device's memory.
#pragma once

#include "gpu/device/entries.hpp"
#include "gpu/sparse/report.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

inline constexpr int scan_threads = 256;
inline constexpr int scan_run = 8;  ///< the terms of a thread
inline constexpr Index scan_terms = Index{scan_threads} * scan_run;

template <class T, class Term>
struct ScanArguments {
  Index count;
  Term term;
  T* sums;    ///< null to find only each block's total
  T* totals;  ///< null for a single block
  /// Whether `totals` holds what comes before each block. If not, a block adds up the earlier ones.
  bool are_scanned;
  T* last;  ///< gets the last of the sums, unless it is null
};

template <class T>
struct ReadTerm {
  const T* terms;
  MATLOOM_DEVICE T operator()(Index i) const { return terms[i]; }
};

template <class T>
struct Scanned {
  T before;  ///< this thread's term
  T total;
};

/// It has a barrier, and another must follow before `of_subgroups`, in shared memory, is used
/// again.
template <int Threads, class T>
MATLOOM_INLINE Scanned<T> scan_threads_of_block(T term, T* of_subgroups) {
  const auto from_below = [](const T& x, int distance) {
    const T below = shuffled(x, [&](unsigned word) { return shuffle_up(word, distance); });
    return static_cast<int>(lane_id()) >= distance ? below : T{};
  };
  for (int distance = 1; distance < subgroup_lanes; distance *= 2)
    term = term + from_below(term, distance);
  if (lane_id() == subgroup_lanes - 1) of_subgroups[subgroup_id()] = term;
  Scanned<T> sums{from_below(term, 1), {}};
  sync_block();
  for (unsigned i = 0; i < Threads / subgroup_lanes; ++i) {
    if (i == subgroup_id()) sums.before = sums.before + sums.total;
    sums.total = sums.total + of_subgroups[i];
  }
  return sums;
}

template <class T, class Term>
MATLOOM_KERNEL(scan_threads)
scan_block(const Given<ScanArguments<T, Term>> args, const Operands /*operands*/,
           const Index first_block) {
  wait_for_earlier_kernel();
  const Index block = first_block + block_id();
  const Index first = block * scan_terms + Index{thread_id()} * scan_run;
  T terms[scan_run], total{};
#pragma unroll
  for (int i = 0; i < scan_run; ++i) {
    terms[i] = first + i < args.count ? args.term(first + i) : T{};
    total = total + terms[i];
  }
  auto& of_subgroups = shared_object<Pack<T, scan_threads / subgroup_lanes>>();
  T sum = scan_threads_of_block<scan_threads>(total, of_subgroups.at).before;
  if (args.sums != nullptr && args.are_scanned) {
    sum = sum + args.totals[block];
  } else if (args.sums != nullptr && block > 0) {
    const T earlier = thread_id() < block ? args.totals[thread_id()] : T{};
    sync_block();
    sum = sum + scan_threads_of_block<scan_threads>(earlier, of_subgroups.at).total;
  }
#pragma unroll
  for (int i = 0; i < scan_run; ++i) {
    if (args.sums != nullptr && first + i < args.count) args.sums[first + i] = sum;
    if (args.last != nullptr && first + i + 1 == args.count) *args.last = sum;
    sum = sum + terms[i];
  }
  if (args.sums == nullptr && thread_id() == scan_threads - 1) args.totals[block] = sum;
}

/// The terms that `scan` keeps in memory of its own.
inline Index scan_scratch(Index count) {
  const Index blocks = ceil_div(count, scan_terms);
  return blocks <= 1 ? 0 : blocks + scan_scratch(blocks);
}

/// Sets each of `sums` to the sum of the terms before it. `term(i)` may read `sums[i]`.
template <class T, class Term>
void scan(Index count, const Term& term, T* sums, const Stream& stream, T* last = nullptr) {
  const Index blocks = ceil_div(count, scan_terms);
  const Buffer memory = stream.allocate_workspace(blocks > 1 ? blocks * sizeof(T) : 0);
  T* const totals = reinterpret_cast<T*>(memory.get());
  const bool scans_totals = blocks > scan_threads;
  const auto launch = [&](T* to, T* to_last) {
    const ScanArguments<T, Term> args{count, term, to, totals, scans_totals, to_last};
    stream.platform.launch({entry_of<scan_block<T, Term>>(), blocks, scan_threads}, &args, {},
                           stream, false);
  };
  if (blocks > 1) launch(nullptr, nullptr);
  if (scans_totals) scan(blocks, ReadTerm<T>{totals}, totals, stream);
  if (blocks > 0) launch(sums, last);
}

/// The same for at least one term. It waits for the last of the sums, and returns that.
template <class T, class Term>
T scan_and_wait(Index count, const Term& term, T* sums, const Stream& stream) {
  const RelaxedCapture relaxed(stream.platform);  // another thread may be capturing
  Report<T> last(1, stream);
  scan(count, term, sums, stream, last.on_device());
  return last.await().front();
}

}  // namespace matloom::gpu::MATLOOM_TARGET
