#include <bit>
#include <limits>

#include "core/bad_indices.hpp"
#include "gpu/device/each.hpp"
#include "gpu/sparse/indices.hpp"
#include "gpu/sparse/sorting.hpp"
#include "platforms/cuda/memory.hpp"

namespace matloom::cuda {
namespace {

using enum SparseOperand::Format;

using Place = unsigned long long;
constexpr Place no_place = ~Place{0};

/// The first place with each fault, or `no_place`.
struct Faults {
  Place fall;  ///< in the row data
  Place row;   ///< an index out of range, or a wrong end of the row pointer
  Place col;
};

/// The loads that a thread has in flight for each array.
constexpr int check_loads = 4;
constexpr Index check_tile = each_threads * check_loads;
constexpr int check_blocks_per_multiprocessor = 8;

__device__ void report(Place* first, Place place) {
  if (!__any_sync(~0U, place != no_place)) return;
  for (int lanes = warpSize / 2; lanes > 0; lanes /= 2) {
    place = min(place, __shfl_xor_sync(~0U, place, lanes));
  }
  // Every warp finds a fall in shuffled entries, and few need to say so.
  if (threadIdx.x % warpSize == 0 && place < __ldcv(first)) atomicMin(first, place);
}

/// No address depends on an index.
template <class I>
__global__ void __launch_bounds__(each_threads) find_faults(SparseOperand s, Faults* faults) {
  const auto* const rows = static_cast<const I*>(s.row_data);
  const auto* const cols = static_cast<const I*>(s.col_indices);
  const Index items = s.format == csr ? s.rows + 1 : s.entries;
  const auto outside = [&](Index index, Index extent) {
    return static_cast<Place>(index) - s.base >= static_cast<Place>(extent);
  };
  Faults found{no_place, no_place, no_place};
  for (Index first = blockIdx.x * check_tile + threadIdx.x; first < max(items, s.entries);
       first += gridDim.x * check_tile) {
    I before[check_loads], row[check_loads], col[check_loads];
#pragma unroll
    for (int j = 0; j < check_loads; ++j) {
      const Index i = first + j * each_threads;
      before[j] = i < items ? __ldg(rows + max(i - 1, Index{0})) : 0;
      row[j] = i < items ? __ldg(rows + i) : 0;
      col[j] = i < s.entries ? __ldg(cols + i) : 0;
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
  report(&faults->fall, found.fall);
  report(&faults->row, found.row);
  report(&faults->col, found.col);
}

template <class I>
bool check_as(const SparseOperand& s, void* stream) {
  const auto on = static_cast<cudaStream_t>(stream);
  const Index items = std::max(s.format == csr ? s.rows + 1 : 0, s.entries);
  const Index resident = find_gpu(s.device).multiprocessors * check_blocks_per_multiprocessor;
  const Buffer memory = allocate_on_stream(sizeof(Faults), s.device, on);
  check(cudaMemsetAsync(memory.get(), 0xff, sizeof(Faults), on), "clear memory");
  launch_plain(find_faults<I>, std::min(ceil_div(items, check_tile), resident), stream, s,
               reinterpret_cast<Faults*>(memory.get()));
  const auto [fall, row, col] = download<Faults>(memory.get(), stream);

  const auto at = [&](const void* array, Place place) {
    return download<I>(static_cast<const I*>(array) + place, stream);
  };
  if (s.format == csr) {
    if (row == 0 && at(s.row_data, 0) != s.base) refuse_first_start(s, at(s.row_data, 0));
    if (fall != no_place) refuse_fall(fall, at(s.row_data, fall - 1), at(s.row_data, fall));
    if (row != no_place) refuse_last_start(s, at(s.row_data, s.rows));
  }
  if (row != no_place) refuse_index(s, "row", s.rows, row, at(s.row_data, row));
  if (col != no_place) refuse_index(s, "column", s.cols, col, at(s.col_indices, col));
  return fall == no_place;
}

/// An index of either type, from 0.
__device__ Index index_at(const SparseOperand& s, const void* array, Index i) {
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

  __device__ void operator()(Index entry) const {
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

  __device__ void operator()(Index i) const { to[i] = from[order[i]]; }
};

/// Two pairs, and the columns in their stored order.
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
SortedEntries sort_as(const SparseOperand& s, void* stream) {
  const Index words = array_words(s);
  const Buffer memory = allocate_on_stream(sort_arrays * words * sizeof(Word), s.device,
                                           static_cast<cudaStream_t>(stream));
  const auto array = [&](int i) { return reinterpret_cast<Word*>(memory.get()) + i * words; };
  const Pairs<Word> listed{array(0), array(1)}, spare{array(2), array(3)};
  for_each(s.entries, stream, ListEntries<Word>{s, listed, array(4)});
  const auto sorted = sort_pairs(listed, spare, s.entries, 0, row_bits(s), s.device, stream);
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

void check_arrays(const SparseOperand& s, void* stream) {
  if (s.entries > 0 || s.format == csr) {
    check_memory("the sparse matrix's row data", s.row_data, s.device, stream);
  }
  if (s.entries == 0) return;
  check_memory("the sparse matrix's column indices", s.col_indices, s.device, stream);
  check_memory("the sparse matrix's values", s.values, s.device, stream);
}

bool check_indices(const SparseOperand& s, void* stream) {
  if (s.format == coo && s.entries == 0) return true;
  if (is_capturing(stream)) {
    refuse(
        "a sparse matrix's indices cannot be checked while the stream is being captured: make a "
        "SparseMatrix before the capture, or in C++ mark the view as trusted");
  }
  const RelaxedCapture relaxed;  // another thread may be capturing
  return s.index_dtype == DType::i64 ? check_as<std::int64_t>(s, stream)
                                     : check_as<std::int32_t>(s, stream);
}

SortedEntries sort_by_row(const SparseOperand& s, void* stream) {
  return needs_wide(s) ? sort_as<std::uint64_t>(s, stream) : sort_as<std::uint32_t>(s, stream);
}

std::size_t sort_bytes(const SparseOperand& s) {
  const DeviceScope scope(s.device);
  return needs_wide(s) ? bytes_as<std::uint64_t>(s) : bytes_as<std::uint32_t>(s);
}

}  // namespace matloom::cuda
