#include "cpu/sparse/prepared.hpp"

#include <algorithm>
#include <cstring>

#include "core/fail.hpp"
#include "cpu/convert.hpp"
#include "cpu/sparse/shares.hpp"

namespace matloom::cpu {
namespace {

/// Points `array` at the copy.
Memory copy_of(const void*& array, Index count, DType type, const Machine& machine) {
  Memory copy = allocate_array(count, size_of(type));
  const Index bytes = count * size_of(type);
  for_each_share(
      bytes, static_cast<double>(bytes) / bytes_per_cycle, machine, [&](Index first, Index last) {
        std::memcpy(copy.get() + first, static_cast<const std::byte*>(array) + first, last - first);
      });
  array = copy.get();
  return copy;
}

}  // namespace

PreparedMatrix::PreparedMatrix(const SparseOperand& view, const Machine& machine)
    : isa_(machine.isa), matrix_(view) {
  SparseOperand& s = matrix_;
  const Index row_items = s.format == SparseOperand::Format::csr ? s.rows + 1 : s.entries;
  check_indices(s, machine);
  row_data_ = copy_of(s.row_data, row_items, s.index_dtype, machine);
  col_indices_ = copy_of(s.col_indices, s.entries, s.index_dtype, machine);
  values_ = copy_of(s.values, s.entries, s.dtype, machine);
  s.trusted = false;  // it would also vouch for the order
  s.prepared = this;
}

void PreparedMatrix::set_values(const std::byte* values, Index stride) {
  if (matrix_.entries == 0) return;
  const std::scoped_lock lock(mutex_);
  Converter(*isa_, matrix_.dtype, matrix_.dtype)(values, stride, values_.get(), 1, matrix_.entries);
  for (Kept& layout : layouts_) layout.current = false;
}

const SlicedRows& PreparedMatrix::layout(const SlicedRows::Key& key, const Machine& machine) const {
  SparseOperand oriented = matrix_;
  oriented.transpose = key.transpose;
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(layouts_, key, [](const Kept& x) { return x.rows.key(); });
  if (found == layouts_.end()) {
    try {
      return layouts_.emplace_back(oriented, key, machine).rows;
    } catch (const std::bad_alloc&) {
      fail(Error::Kind::memory, "cannot allocate the layout of a sparse matrix with ",
           matrix_.entries, " entries");
    }
  }
  if (!found->current) found->rows.take_values(oriented, machine);
  found->current = true;
  return found->rows;
}

}  // namespace matloom::cpu
