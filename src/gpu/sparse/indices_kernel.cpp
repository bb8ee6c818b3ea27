// Surveys a sparse matrix's indices, and sorts its entries by row.
#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "gpu/device/common.hpp"
#include "gpu/device/each.hpp"
#include "gpu/sparse/report.hpp"
#include "gpu/sparse/sorting.hpp"
#include "gpu/sparse/stored.hpp"

namespace matloom::gpu::MATLOOM_TARGET {
namespace {

using enum SparseOperand::Format;

using Place = IndexSurvey::Place;

struct SurveyArguments {
  SparseOperand matrix;
  SparseCopy copy;
  Index value_bytes;  ///< to copy; the values are then aligned to a chunk
  IndexSurvey* of_blocks;
};

constexpr int survey_subgroups = std::min(16, 512 / subgroup_lanes);
constexpr int survey_threads = survey_subgroups * subgroup_lanes;
/// The loads that a thread has in flight for each array.
constexpr int survey_loads = 4;
constexpr int survey_blocks_per_multiprocessor = 2;

MATLOOM_HOST_DEVICE IndexSurvey joined(const IndexSurvey& x, const IndexSurvey& y) {
  return {x.fall < y.fall ? x.fall : y.fall, x.row < y.row ? x.row : y.row,
          x.col < y.col ? x.col : y.col,
          x.longest_row > y.longest_row ? x.longest_row : y.longest_row};
}

/// Joins the `x` of a sub-group's lanes. Most often they have all found `nothing`.
template <class T, class Join>
MATLOOM_INLINE T join_lanes(T x, T nothing, Join join) {
  if (ballot(x != nothing) == 0) return x;
#pragma unroll 1
  for (int mask = subgroup_lanes / 2; mask > 0; mask /= 2)
    x = join(x, shuffled(x, [&](unsigned word) { return shuffle_xor(word, mask); }));
  return x;
}

/// Joins what the block's threads have found.
MATLOOM_INLINE void report_survey(IndexSurvey found, IndexSurvey* to) {
  struct Surveys {
    IndexSurvey of[survey_subgroups];
  };
  const auto first = [](Place x, Place y) { return min(x, y); };
  found = {join_lanes(found.fall, IndexSurvey::none, first),
           join_lanes(found.row, IndexSurvey::none, first),
           join_lanes(found.col, IndexSurvey::none, first),
           join_lanes(found.longest_row, Index{0}, [](Index x, Index y) { return max(x, y); })};
  Surveys& surveys = shared_object<Surveys>();
  if (lane_id() == 0) surveys.of[subgroup_id()] = found;
  sync_block();
  if (thread_id() != 0) return;
  for (unsigned i = 1; i < block_size() / subgroup_lanes; ++i) found = joined(found, surveys.of[i]);
  *to = found;
}

/// The work of the whole grid. Both addresses are aligned to a chunk.
MATLOOM_INLINE void copy_bytes(void* to, const void* from, Index bytes) {
  const Index chunks = bytes / chunk_bytes, threads = Index{grid_size()} * block_size();
  const Index thread = Index{block_id()} * block_size() + thread_id();
#pragma unroll 1
  for (Index i = thread; i < chunks; i += 2 * threads) {
    const Index next = i + threads < chunks ? i + threads : i;
    const Chunk first = load_constant(static_cast<const Chunk*>(from) + i);
    const Chunk second = load_constant(static_cast<const Chunk*>(from) + next);
    static_cast<Chunk*>(to)[i] = first;
    if (next != i) static_cast<Chunk*>(to)[next] = second;
  }
  for (Index i = chunks * chunk_bytes + thread; i < bytes; i += threads)
    static_cast<char*>(to)[i] = static_cast<const char*>(from)[i];
}

/// No address depends on an index, so a bad one cannot make it fault.
template <class I>
MATLOOM_KERNEL(survey_threads)
scan_indices(const Given<SurveyArguments> args, const Operands /*operands*/,
             const Index /*first_block*/) {
  const SparseOperand& s = args.matrix;
  wait_for_earlier_kernel();
  const auto* const rows = static_cast<const I*>(s.row_data);
  const auto* const cols = static_cast<const I*>(s.col_indices);
  const bool copies = args.copy.row_data != nullptr;
  const Index items = s.format == csr ? s.rows + 1 : s.entries;
  const Index threads = block_size(), tile = threads * survey_loads;
  const auto outside = [&](Index index, Index extent) {
    return static_cast<Place>(index) - s.base >= static_cast<Place>(extent);
  };
  IndexSurvey found{IndexSurvey::none, IndexSurvey::none, IndexSurvey::none, 0};
  for (Index first = block_id() * tile + thread_id(); first < max(items, s.entries);
       first += grid_size() * tile) {
    I before[survey_loads], row[survey_loads], col[survey_loads];
#pragma unroll
    for (int j = 0; j < survey_loads; ++j) {
      const Index i = first + j * threads;
      before[j] = i < items ? load_constant(rows + max(i - 1, Index{0})) : 0;
      row[j] = i < items ? load_constant(rows + i) : 0;
      col[j] = i < s.entries ? load_constant(cols + i) : 0;
    }
#pragma unroll
    for (int j = 0; j < survey_loads; ++j) {
      const Index i = first + j * threads;
      const bool bad_row = s.format == csr ? (i == 0 && row[j] != s.base) ||
                                                 (i == s.rows && row[j] != s.entries + s.base)
                                           : i < items && outside(row[j], s.rows);
      if (row[j] < before[j]) found.fall = min(found.fall, static_cast<Place>(i));
      if (bad_row) found.row = min(found.row, static_cast<Place>(i));
      if (i < s.entries && outside(col[j], s.cols))
        found.col = min(found.col, static_cast<Place>(i));
      const Place length = static_cast<Place>(row[j]) - static_cast<Place>(before[j]);
      if (s.format == csr) found.longest_row = max(found.longest_row, static_cast<Index>(length));
      if (copies && i < items) static_cast<I*>(args.copy.row_data)[i] = row[j];
      if (copies && i < s.entries) static_cast<I*>(args.copy.col_indices)[i] = col[j];
    }
  }
  copy_bytes(args.copy.values, s.values, args.value_bytes);
  report_survey(found, args.of_blocks + block_id());
}

/// Pairs each entry's row of op(S) with its number, and notes its column.
template <class Word>
struct ListEntries {
  SparseOperand s;
  Pairs<Word> pairs;
  Word* cols;

  MATLOOM_DEVICE void operator()(Index entry) const {
    const Index row = stored_row(s, entry), col = stored_col(s, entry);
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
  const auto sorted = sort_pairs(listed, spare, s.entries, row_bits(s), stream);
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

IndexSurvey survey_indices(const SparseOperand& s, const SparseCopy& copy, const Stream& stream) {
  const Index shares = ceil_div(std::max(row_data_size(s), s.entries), survey_loads);
  const Index threads = std::min<Index>(round_up(shares, subgroup_lanes), survey_threads);
  const Index resident = Index{stream.platform.find_gpu(stream.device).multiprocessors} *
                         survey_blocks_per_multiprocessor;
  const Index blocks = std::min({ceil_div(shares, threads), resident, Report<IndexSurvey>::most});
  Report<IndexSurvey> report(blocks, stream);
  SurveyArguments args{s, copy, copy.values != nullptr ? s.entries * size_of(s.dtype) : 0,
                       report.on_device()};
  if (args.value_bytes != 0 && reinterpret_cast<std::uintptr_t>(s.values) % chunk_bytes != 0) {
    stream.platform.copy(copy.values, s.values, std::exchange(args.value_bytes, 0), stream.handle);
  }
  const Kernel kernel{.entry = s.index_dtype == DType::i64 ? entry_of<scan_indices<std::int64_t>>()
                                                           : entry_of<scan_indices<std::int32_t>>(),
                      .blocks = blocks,
                      .threads = static_cast<int>(threads),
                      .is_one_launch = true};
  stream.platform.launch(kernel, &args, {}, stream, false);
  const std::span<const IndexSurvey> of_blocks = report.await();
  IndexSurvey all = of_blocks.front();
  for (const IndexSurvey& found : of_blocks) all = joined(all, found);
  return all;
}

SortedEntries sort_by_row(const SparseOperand& s, const Stream& stream) {
  return needs_wide(s) ? sort_as<std::uint64_t>(s, stream) : sort_as<std::uint32_t>(s, stream);
}

std::size_t sort_bytes(const SparseOperand& s) {
  return needs_wide(s) ? bytes_as<std::uint64_t>(s) : bytes_as<std::uint32_t>(s);
}

}  // namespace matloom::gpu::MATLOOM_TARGET
