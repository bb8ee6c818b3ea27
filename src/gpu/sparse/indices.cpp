#include "gpu/sparse/indices.hpp"

#include "core/bad_indices.hpp"
#include "gpu/kernels.hpp"

namespace matloom::gpu {

IndexSurvey check_indices(const SparseOperand& s, const Stream& stream, const SparseCopy& copy) {
  constexpr IndexSurvey::Place none = IndexSurvey::none;
  const bool csr = s.format == SparseOperand::Format::csr;
  if (!csr && s.entries == 0) return {none, none, none, 0};
  if (stream.is_capturing()) {
    refuse(
        "a sparse matrix's indices cannot be checked while the stream is being captured: make a "
        "SparseMatrix before the capture, or in C++ mark the view as trusted");
  }
  const RelaxedCapture relaxed(stream.platform);  // another thread may be capturing
  const IndexSurvey faults = stream.kernels().survey_indices(s, copy, stream);

  const auto at = [&](const void* array, Index place) -> Index {
    const auto* index = static_cast<const std::byte*>(array) + place * size_of(s.index_dtype);
    return s.index_dtype == DType::i64 ? stream.download<std::int64_t>(index)
                                       : stream.download<std::int32_t>(index);
  };
  const auto has = [](IndexSurvey::Place fault) { return fault != none; };
  const auto fall = static_cast<Index>(faults.fall);
  const auto row = static_cast<Index>(faults.row);
  const auto col = static_cast<Index>(faults.col);
  if (csr) {
    if (row == 0 && at(s.row_data, 0) != s.base) refuse_first_start(s, at(s.row_data, 0));
    if (has(faults.fall)) refuse_fall(fall, at(s.row_data, fall - 1), at(s.row_data, fall));
    if (has(faults.row)) refuse_last_start(s, at(s.row_data, s.rows));
  }
  if (has(faults.row)) refuse_index(s, "row", s.rows, row, at(s.row_data, row));
  if (has(faults.col)) refuse_index(s, "column", s.cols, col, at(s.col_indices, col));
  return faults;
}

}  // namespace matloom::gpu
