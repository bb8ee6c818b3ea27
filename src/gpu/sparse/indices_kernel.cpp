// Looks for faults in a sparse matrix's indices, and sorts its entries by row.
#include <algorithm>
#include <bit>
#include <limits>

#include "gpu/device/common.hpp"
#include "gpu/device/each.hpp"
#include "gpu/sparse/sorting.hpp"

namespace matloom::gpu::MATLOOM_TARGET {
namespace {

using enum SparseOperand::Format;

using Place = IndexFaults::Place;

struct FaultArguments {
  SparseOperand matrix;
  IndexFaults* faults;
};

/// The loads that a thread has in flight for each array.
constexpr int check_loads = 4;
constexpr Index check_tile = each_threads * check_loads;
constexpr int check_blocks_per_multiprocessor = 8;

MATLOOM_DEVICE void report(Place* first, Place place) {
  if (ballot(place != IndexFaults::none) == 0) return;
  for (int mask = subgroup_lanes / 2; mask > 0; mask /= 2) {
    place = min(place, shuffled(place, [&](unsigned x) { return shuffle_xor(x, mask); }));
  }
  // If the entries are not sorted, every sub-group finds a fall. Reading the current minimum first
  // spares most of them the atomic operation.
  if (lane_id() == 0 && place < load_fresh(first)) atomic_min(first, place);
}

/// No address depends on an index, so a bad one cannot make it fault.
template <class I>
MATLOOM_KERNEL(each_threads)
scan_indices(const Given<FaultArguments> args, const Operands /*operands*/,
             const Index /*first_block*/) {
  const SparseOperand& s = args.matrix;
  wait_for_earlier_kernel();
  const auto* const rows = static_cast<const I*>(s.row_data);
  const auto* const cols = static_cast<const I*>(s.col_indices);
  const Index items = s.format == csr ? s.rows + 1 : s.entries;
  const auto outside = [&](Index index, Index extent) {
    return static_cast<Place>(index) - s.base >= static_cast<Place>(extent);
  };
  IndexFaults found;
  for (Index first = block_id() * check_tile + thread_id(); first < max(items, s.entries);
       first += grid_size() * check_tile) {
    I before[check_loads], row[check_loads], col[check_loads];
#pragma unroll
    for (int j = 0; j < check_loads; ++j) {
      const Index i = first + j * each_threads;
      before[j] = i < items ? load_constant(rows + max(i - 1, Index{0})) : 0;
      row[j] = i < items ? load_constant(rows + i) : 0;
      col[j] = i < s.entries ? load_constant(cols + i) : 0;
    }
#pragma unroll
    for (int j = 0; j < check_loads; ++j) {
      const Index i = first + j * each_threads;
      const bool bad_row = s.format == csr ? (i == 0 && row[j] != s.base) ||
                                                 (i == s.rows && row[j] != s.entries + s.base)
                                           : i < items && outside(row[j], s.rows);
      if (row[j] < before[j]) found.fall = min(found.fall, static_cast<Place>(i));
      if (bad_row) found.row = min(found.row, static_cast<Place>(i));
      if (i < s.entries && outside(col[j], s.cols))
        found.col = min(found.col, static_cast<Place>(i));
    }
  }
  report(&args.faults->fall, found.fall);
  report(&args.faults->row, found.row);
  report(&args.faults->col, found.col);
}

/// An index of either type, from 0.
MATLOOM_DEVICE Index index_at(const SparseOperand& s, const void* array, Index i) {
  return (s.index_dtype == DType::i64 ? static_cast<const std::int64_t*>(array)[i]
                                      : static_cast<const std::int32_t*>(array)[i]) -
         s.base;
}

/// Pairs each entry's row of op(S) with its number, and notes its column.
template <class Word>
struct ListEntries {
  SparseOperand s;
  Pairs<Word> pairs;
  Word* cols;

  MATLOOM_DEVICE void operator()(Index entry) const {
    const auto ends_before = [&](Index row) { return index_at(s, s.row_data, row + 1) <= entry; };
    const Index row =
        s.format == csr ? search(s.rows, ends_before) : index_at(s, s.row_data, entry);
    const Index col = index_at(s, s.col_indices, entry);
    pairs.keys[entry] = static_cast<Word>(s.transpose ? col : row);
    pairs.values[entry] = static_cast<Word>(entry);
    cols[entry] = static_cast<Word>(s.transpose ? row : col);
  }
};

template <class Word>
struct Gather {
  const Word* from;
  const Word* order;
  Word* to;

  MATLOOM_DEVICE void operator()(Index i) const { to[i] = from[order[i]]; }
};

/// The sort needs keys and values, a spare array for each, and the columns in their stored order.
constexpr int sort_arrays = 5;

bool needs_wide(const SparseOperand& s) {
  return std::max({s.rows, s.cols, s.entries}) > std::numeric_limits<std::int32_t>::max();
}

/// The words in each array, so that all are aligned for any load.
Index array_words(const SparseOperand& s) { return round_up(s.entries, 64); }

int row_bits(const SparseOperand& s) {
  const Index rows = s.transpose ? s.cols : s.rows;
  return std::bit_width(static_cast<std::uint64_t>(std::max<Index>(rows, 1) - 1));
}

template <class Word>
SortedEntries sort_as(const SparseOperand& s, const Stream& stream) {
  const Index words = array_words(s);
  const Buffer memory = stream.allocate(sort_arrays * words * sizeof(Word));
  const auto array = [&](int i) { return reinterpret_cast<Word*>(memory.get()) + i * words; };
  const Pairs<Word> listed{array(0), array(1)}, spare{array(2), array(3)};
  for_each(s.entries, stream, ListEntries<Word>{s, listed, array(4)});
  const auto sorted = sort_pairs(listed, spare, s.entries, 0, row_bits(s), stream);
  Word* const cols = sorted.keys == listed.keys ? spare.keys : listed.keys;
  for_each(s.entries, stream, Gather<Word>{array(4), sorted.values, cols});

  SparseOperand matrix = s;
  if (s.transpose) std::swap(matrix.rows, matrix.cols);
  matrix.format = coo;
  matrix.index_dtype = dtype_of<std::make_signed_t<Word>>;
  matrix.row_data = sorted.keys;
  matrix.col_indices = cols;
  matrix.base = 0;
  matrix.transpose = false;
  matrix.trusted = true;
  matrix.prepared = nullptr;
  return {matrix, sorted.values, memory};
}

template <class Word>
std::size_t bytes_as(const SparseOperand& s) {
  return sort_arrays * array_words(s) * sizeof(Word) +
         sort_pairs_bytes<Word>(s.entries, row_bits(s));
}

}  // namespace

IndexFaults find_faults(const SparseOperand& s, const Stream& stream) {
  const Index items = std::max(row_data_size(s), s.entries);
  const Index resident =
      Index{stream.platform.find_gpu(s.device).multiprocessors} * check_blocks_per_multiprocessor;
  const Buffer memory = stream.allocate(sizeof(IndexFaults));
  stream.platform.fill(memory.get(), 0xff, sizeof(IndexFaults), stream.handle);
  const FaultArguments args{s, reinterpret_cast<IndexFaults*>(memory.get())};
  const Kernel kernel{.entry = s.index_dtype == DType::i64 ? entry_of<scan_indices<std::int64_t>>()
                                                           : entry_of<scan_indices<std::int32_t>>(),
                      .blocks = std::min(ceil_div(items, check_tile), resident),
                      .threads = each_threads,
                      .is_one_launch = true};
  stream.platform.launch(kernel, &args, {}, stream, false);
  return stream.download<IndexFaults>(memory.get());
}

SortedEntries sort_by_row(const SparseOperand& s, const Stream& stream) {
  return needs_wide(s) ? sort_as<std::uint64_t>(s, stream) : sort_as<std::uint32_t>(s, stream);
}

std::size_t sort_bytes(const SparseOperand& s) {
  return needs_wide(s) ? bytes_as<std::uint64_t>(s) : bytes_as<std::uint32_t>(s);
}

}  // namespace matloom::gpu::MATLOOM_TARGET
