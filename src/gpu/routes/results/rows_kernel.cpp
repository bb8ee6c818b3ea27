// From a sparse matrix in any form to `Rows`.
#include "gpu/routes/results/rows.hpp"

#include "gpu/device/each.hpp"
#include "gpu/sparse/sorting.hpp"
#include "gpu/sparse/stored.hpp"

namespace matloom::gpu::MATLOOM_TARGET {
namespace {

using Word = std::uint32_t;

struct Disorder {
  int falls;
  int repeats;
};

struct FindDisorder {
  SparseOperand s;
  Disorder* found;

  MATLOOM_DEVICE void operator()(Index i) const {
    const Index rise = stored_col(s, i + 1) - stored_col(s, i);
    if (rise > 0) return;
    const bool ends_row = s.format == SparseOperand::Format::csr
                              ? index_at(s, s.row_data, stored_row(s, i) + 1) == i + 1
                              : stored_row(s, i) != stored_row(s, i + 1);
    if (!ends_row) (rise < 0 ? found->falls : found->repeats) = 1;
  }
};

/// For a matrix that comes by row.
Disorder find_disorder(const SparseOperand& s, const Stream& stream) {
  if (s.entries < 2) return {};
  const Owned<Disorder> found(1, stream);
  stream.platform.fill(found.get(), 0, sizeof(Disorder), stream.handle);
  for_each(s.entries - 1, stream, FindDisorder{s, found.get()});
  return stream.download<Disorder>(found.get());
}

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
  if (!s.trusted && s.prepared == nullptr)
    s.trusted = naming(name, [&] { return check_indices(s, stream); }).is_sorted_by_row();
  if (s.prepared != nullptr) s.prepared->note_use(stream.handle);
  OwnedRows to{};
  const Disorder disorder = sorts && comes_by_row(s) ? find_disorder(s, stream) : Disorder{};
  if (comes_by_row(s) && disorder.falls == 0) {
    take_indices(s, to, stream);
    to.rows.values = converted(s.values, x, type, nullptr, s.entries, to.values, stream);
    to.rows.has_duplicates = disorder.repeats != 0;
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
  to.rows.has_duplicates = sorts && find_disorder(sorted, stream).repeats != 0;
  return to;
}

}  // namespace matloom::gpu::MATLOOM_TARGET
