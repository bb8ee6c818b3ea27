// From a sparse matrix in any form to `Rows`.
#include "gpu/routes/results/rows.hpp"

#include <optional>

#include "gpu/device/each.hpp"
#include "gpu/sparse/report.hpp"
#include "gpu/sparse/sorting.hpp"
#include "gpu/sparse/stored.hpp"

namespace matloom::gpu::MATLOOM_TARGET {
namespace {

using Word = std::uint32_t;

/// Whether a row's columns fall anywhere, and whether any follows itself.
struct Disorder {
  bool falls;
  bool repeats;
};

struct DisorderArguments {
  SparseOperand s;
  Disorder* of_blocks;
};

/// It reads only within the arrays even if the indices are bad, so it need not wait for their
/// check.
MATLOOM_KERNEL(each_threads)
find_disorder(const Given<DisorderArguments> args, const Operands /*operands*/,
              const Index /*first_block*/) {
  const SparseOperand& s = args.s;
  wait_for_earlier_kernel();
  Disorder found{};
  for (Index i = Index{block_id()} * each_threads + thread_id(); i + 1 < s.entries;
       i += Index{grid_size()} * each_threads) {
    const Index col = stored_col(s, i), next = stored_col(s, i + 1);
    if (next > col) continue;
    const Index row = stored_row(s, i);
    const bool ends_row = s.format == SparseOperand::Format::csr
                              ? row < s.rows && index_at(s, s.row_data, row + 1) == i + 1
                              : row != stored_row(s, i + 1);
    if (!ends_row) (next < col ? found.falls : found.repeats) = true;
  }
  found = {any_in_block(found.falls), any_in_block(found.repeats)};
  if (thread_id() == 0) args.of_blocks[block_id()] = found;
}

/// Starts to search a matrix. What it finds holds only if the matrix comes by row.
class DisorderSearch {
 public:
  DisorderSearch(const SparseOperand& s, const Stream& stream)
      : relaxed_(stream.platform),
        blocks_(std::clamp<Index>(ceil_div(s.entries, each_threads), 1, most_blocks)),
        report_(blocks_, stream) {
    const DisorderArguments args{s, report_.on_device()};
    const Kernel kernel{.entry = entry_of<find_disorder>(),
                        .blocks = blocks_,
                        .threads = each_threads,
                        .is_one_launch = true};
    stream.platform.launch(kernel, &args, {}, stream, false);
  }

  Disorder await() {
    Disorder all{};
    for (const Disorder& x : report_.await())
      all = {all.falls || x.falls, all.repeats || x.repeats};
    return all;
  }

 private:
  static constexpr Index most_blocks = 1024;

  RelaxedCapture relaxed_;  ///< since another thread may be capturing
  Index blocks_;
  Report<Disorder> report_;
};

/// The rows or the columns of op(S), in `order`. That is made the stored one if `starts_order`.
struct ListIndices {
  SparseOperand s;
  bool of_rows;
  Word* order;
  bool starts_order;
  Word* to;

  MATLOOM_DEVICE void operator()(Index i) const {
    if (starts_order) order[i] = static_cast<Word>(i);
    const Index entry = order != nullptr ? order[i] : i;
    to[i] = static_cast<Word>(of_rows != s.transpose ? stored_row(s, entry) : stored_col(s, entry));
  }
};

struct FindStarts {
  SparseOperand s;  ///< it comes by row
  int* starts;

  MATLOOM_DEVICE void operator()(Index row) const {
    starts[row] = static_cast<int>(
        s.format == SparseOperand::Format::csr
            ? index_at(s, s.row_data, row)
            : search(s.entries, [&](Index entry) { return stored_row(s, entry) < row; }));
  }
};

void take_indices(const SparseOperand& s, OwnedRows& to, const Stream& stream) {
  const bool is_plain = s.index_dtype == DType::i32 && s.base == 0;
  to.rows.starts = static_cast<const int*>(s.row_data);
  to.rows.cols = static_cast<const int*>(s.col_indices);
  if (!is_plain || s.format != SparseOperand::Format::csr) {
    to.starts = {s.rows + 1, stream};
    for_each(s.rows + 1, stream, FindStarts{s, to.starts.get()});
    to.rows.starts = to.starts.get();
  }
  if (is_plain) return;
  to.cols = {s.entries, stream};
  for_each(s.entries, stream,
           ListIndices{s, false, nullptr, false, reinterpret_cast<Word*>(to.cols.get())});
  to.rows.cols = to.cols.get();
}

}  // namespace

const void* converted(const void* data, const Matrix& x, DType type, const void* order, Index count,
                      Owned<std::byte>& copy, const Stream& stream) {
  const bool same_bits =
      x.type == type || (kind_of(x.type) == Kind::integer && kind_of(type) == Kind::integer &&
                         size_of(x.type) == size_of(type));
  const bool is_aligned = reinterpret_cast<std::uintptr_t>(data) % size_of(type) == 0;
  if (count == 0 || (same_bits && is_aligned && x.cast == x.type && order == nullptr)) return data;
  copy = {count * size_of(type), stream};
  const ValueArguments args{x.type, x.cast, type, false, order, count};
  stream.platform.launch(kernel_for(args), &args, {.a = data, .c = copy.get()}, stream, false);
  return copy.get();
}

OwnedRows read_rows(const char* name, const SparseOperand& given, const Matrix& x, DType type,
                    bool sorts, const Stream& stream) {
  SparseOperand s = given;
  if (std::max({s.rows, s.cols, s.entries}) >= no_column) {
    refuse(name, " is ", s.rows, " x ", s.cols, " with ", s.entries,
           " entries, and on a GPU each of ", "those must be below ", no_column,
           " for a product of two sparse matrices");
  }
  std::optional<DisorderSearch> disorder_search;
  if (sorts && !s.transpose) disorder_search.emplace(s, stream);
  if (!s.trusted && s.prepared == nullptr)
    s.trusted = naming(name, [&] { return check_indices(s, stream); }).is_sorted_by_row();
  if (s.prepared != nullptr) s.prepared->note_use(stream.handle);
  OwnedRows to{};
  const Disorder disorder = disorder_search ? disorder_search->await() : Disorder{};
  if (comes_by_row(s) && !disorder.falls) {
    take_indices(s, to, stream);
    to.rows.values = converted(s.values, x, type, nullptr, s.entries, to.values, stream);
    to.rows.has_duplicates = disorder.repeats;
    return to;
  }

  // A stable sort by row after one by column. Stored rows that become columns are in order already.
  const Dims shape = outline(s).shape;
  const Owned<Word> arrays[] = {
      {s.entries, stream}, {s.entries, stream}, {s.entries, stream}, {s.entries, stream}};
  Pairs<Word> pairs{arrays[0].get(), arrays[1].get()}, spare{arrays[2].get(), arrays[3].get()};
  const bool by_column = sorts && !(s.transpose && comes_by_row(transposed(s)));
  for (const bool of_rows : {false, true}) {
    if (!of_rows && !by_column) continue;
    for_each(s.entries, stream,
             ListIndices{s, of_rows, pairs.values, !of_rows || !by_column, pairs.keys});
    const int bits = log2_up(shape[of_rows ? 0 : 1]);
    if (sort_pairs(pairs, spare, s.entries, bits, stream).keys != pairs.keys)
      std::swap(pairs, spare);
  }
  to.cols = {s.entries, stream};
  for_each(s.entries, stream,
           ListIndices{s, false, pairs.values, false, reinterpret_cast<Word*>(to.cols.get())});
  SparseOperand sorted;
  sorted.rows = shape[0];
  sorted.entries = s.entries;
  sorted.row_data = pairs.keys;
  sorted.col_indices = to.cols.get();
  take_indices(sorted, to, stream);
  to.rows.values = converted(s.values, x, type, pairs.values, s.entries, to.values, stream);
  to.rows.has_duplicates = sorts && DisorderSearch(sorted, stream).await().repeats;
  return to;
}

}  // namespace matloom::gpu::MATLOOM_TARGET
