#include "support/sparse_array.hpp"

#include <algorithm>

namespace matloom::test {

using Format = SparseOperand::Format;

SparseArray::SparseArray(DType type, Index rows, Index cols, std::vector<Entry> entries,
                         SparseForm form)
    : row_data(form.index_type, {form.format == Format::csr ? rows + 1 : std::ssize(entries)}),
      col_indices(form.index_type, {std::ssize(entries)}),
      values(type, {std::ssize(entries)}),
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
  for (const Entry& entry : entries_) {
    std::byte* element = matrix.at(entry.row * operand.cols + entry.col);
    const Number term = convert(values.dtype, entry.value);
    Number sum = load(wide, element);
    sum.value += term.value;
    sum.whole += term.whole;
    store(wide, element, sum);
  }
  return matrix;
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
  const SparseForm form{maker.pick({Format::coo, Format::csr}),
                        maker.pick({DType::i32, DType::i64}), maker.pick({0, 1})};
  return {type, rows, cols, std::move(entries), form};
}

}  // namespace matloom::test
