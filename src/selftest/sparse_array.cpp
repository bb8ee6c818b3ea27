#include "selftest/sparse_array.hpp"

#include <algorithm>

namespace matloom::test {
namespace {

using Format = SparseOperand::Format;

SparseForm some_form(Maker& maker, Format format) {
  return {format, maker.pick({DType::i32, DType::i64}), maker.pick({0, 1}),
          maker.pick({Place::front, Place::back})};
}

}  // namespace

SparseArray::SparseArray(DType type, Index rows, Index cols, std::vector<Entry> entries,
                         SparseForm form)
    : row_data(form.index_type, {form.format == Format::csr ? rows + 1 : std::ssize(entries)}, {1},
               form.place),
      col_indices(form.index_type, {std::ssize(entries)}, {1}, form.place),
      values(type, {std::ssize(entries)}, {1}, form.place),
      entries_(std::move(entries)) {
  const auto set = [&](const Array& indices, Index at, Index index) {
    store(form.index_type, indices.at(at), index + form.base);
  };
  const Index count = std::ssize(entries_);
  if (form.format == Format::csr) {
    std::ranges::stable_sort(entries_, {}, &Entry::row);
    for (Index row = 0; row <= rows; ++row) {
      set(row_data, row,
          std::ranges::lower_bound(entries_, row, {}, &Entry::row) - entries_.begin());
    }
  }
  for (Index e = 0; e < count; ++e) {
    if (form.format == Format::coo) set(row_data, e, entries_[e].row);
    set(col_indices, e, entries_[e].col);
    store(type, values.at(e), entries_[e].value);
  }
  operand.format = form.format;
  operand.dtype = type;
  operand.index_dtype = form.index_type;
  operand.rows = rows;
  operand.cols = cols;
  operand.entries = count;
  operand.row_data = row_data.data;
  operand.col_indices = col_indices.data;
  operand.values = values.data;
  operand.base = form.base;
}

Array SparseArray::dense() const {
  const Kind kind = kind_of(values.dtype);
  const DType wide = kind == Kind::complex ? DType::c128
                     : kind == Kind::real  ? DType::f64
                                           : DType::i64;
  Array matrix = Array(wide, {operand.rows, operand.cols}).with({0});
  for (Index e = 0; e < operand.entries; ++e) {
    const Entry& entry = entries_[e];
    std::byte* element = matrix.at(entry.row * operand.cols + entry.col);
    const Number term = load(values.dtype, values.at(e));
    Number sum = load(wide, element);
    sum.value += term.value;
    sum.whole += term.whole;
    store(wide, element, sum);
  }
  return operand.transpose ? transposed(matrix) : matrix;
}

std::vector<std::byte> SparseArray::bits() const {
  std::vector<std::byte> all;
  for (const Array* part : {&row_data, &col_indices, &values}) {
    all.insert(all.end(), part->memory.begin(), part->memory.end());
  }
  return all;
}

SparseArray random_sparse(Maker& maker, DType type, Index rows, Index cols, Index count,
                          Fill fill) {
  std::vector<Entry> entries;
  const Index crowded = maker.one_in(2) ? rows / 2 : -1;
  for (Index e = 0; e < count && rows > 0 && cols > 0; ++e) {
    const Index row = crowded >= 0 && maker.one_in(2) ? crowded : maker.between(0, rows - 1);
    entries.push_back(
        {row % 5 == 3 ? 0 : row, maker.between(0, cols - 1), maker.number(type, fill)});
  }
  if (maker.one_in(2)) std::ranges::stable_sort(entries, {}, &Entry::row);
  return {type, rows, cols, std::move(entries),
          some_form(maker, maker.pick({Format::coo, Format::csr}))};
}

std::vector<Entry> entries_in_rows(Maker& maker, DType type, const std::vector<Index>& lengths,
                                   Index cols, Fill fill) {
  std::vector<Entry> entries;
  for (Index row = 0; row < std::ssize(lengths); ++row) {
    for (Index e = 0; e < lengths[row]; ++e) {
      entries.push_back({row, maker.between(0, cols - 1), maker.number(type, fill)});
    }
  }
  return entries;
}

SparseArray stored_as(Maker& maker, Storage storage, DType type, Index rows, Index cols,
                      std::vector<Entry> entries) {
  const bool transpose = storage == Storage::csc || storage == Storage::transposed_coo;
  const bool compressed = storage == Storage::csr || storage == Storage::csc;
  if (transpose) {
    std::swap(rows, cols);
    for (Entry& entry : entries) std::swap(entry.row, entry.col);
  }
  for (Index e = 1; storage == Storage::shuffled_coo && e < std::ssize(entries); ++e) {
    std::swap(entries[e], entries[maker.between(0, e)]);
  }
  SparseArray matrix(type, rows, cols, std::move(entries),
                     some_form(maker, compressed ? Format::csr : Format::coo));
  matrix.operand.transpose = transpose;
  return matrix;
}

bool may_be_trusted(const SparseOperand& s) {
  const auto check = [&]<class I>(const I* row_data) {
    const auto all_below = [&](const I* indices, Index extent) {
      return std::all_of(indices, indices + s.entries,
                         [&](Index i) { return i >= s.base && i < extent + s.base; });
    };
    if (!all_below(static_cast<const I*>(s.col_indices), s.cols)) return false;
    if (s.format == Format::coo) {
      return all_below(row_data, s.rows) && std::is_sorted(row_data, row_data + s.entries);
    }
    return row_data[0] == s.base && row_data[s.rows] == s.entries + s.base &&
           std::is_sorted(row_data, row_data + s.rows + 1);
  };
  return s.index_dtype == DType::i32 ? check(static_cast<const std::int32_t*>(s.row_data))
                                     : check(static_cast<const std::int64_t*>(s.row_data));
}

Call sparse_call(Maker& maker, const SparseArray& matrix, Side side, const DensePart& dense) {
  const bool left = side == Side::left;
  const Array whole = matrix.dense();
  const Index k = whole.shape[1];
  const auto shape = [&](Index extent) {
    if (dense.width < 0) return Dims{extent};
    return join(dense.batch, left ? Dims{extent, dense.width} : Dims{dense.width, extent});
  };
  const DType own = matrix.operand.dtype;
  Call call = maker.call({left ? own : dense.type, left ? dense.type : own, dense.result},
                         left ? Dims{1, k} : shape(k), left ? shape(k) : Dims{k, 1},
                         shape(whole.shape[0]), dense.strides, dense.fill);
  Array& stand_in = left ? call.a : call.b;
  SparseOperand operand = left ? matrix.operand : transposed(matrix.operand);
  operand.conjugate = stand_in.conjugate;
  stand_in = left ? whole : transposed(whole);
  stand_in.conjugate = operand.conjugate;
  (left ? call.sparse_a : call.sparse_b) = operand;
  call.scalars_on_device = maker.one_in(4);
  return call;
}

}  // namespace matloom::test
