// The plan of a sparse product. Whatever in it depends on threads or addresses changes no bit.
#pragma once

#include "core/backend.hpp"
#include "cpu/executor.hpp"
#include "cpu/machine.hpp"
#include "cpu/sparse/tables.hpp"

namespace matloom::cpu {

struct SparsePlan {
  const SparseFormat* format;
  const SparseFormat* piece_format;  ///< adds up a long row's pieces
  DType type;                        ///< of the sums
  DType value_type;                  ///< of the matrix's values, as the kernels read them
  bool sliced;                       ///< the matrix is prepared
  bool copy_b;                       ///< to the sums' type, in aligned rows
  bool buffered;                     ///< sums go through scratch on their way to C
  bool staged;                       ///< C waits in scratch while the product checks the columns
  bool in_order;
  bool fetch_b;
  bool gather;
  bool bypass;
  Index strip_cols;    ///< of B and C, that one pass over the matrix covers
  Index strip_row;     ///< bytes from row to row of a strip in scratch
  Index run_items;     ///< the most rows that are finished before the next are started
  Index b_rows;        ///< the distinct rows of B: 1 if it is broadcast along K
  Index b_bytes;       ///< of B's copy
  Index c_bytes;       ///< of the staged C
  Index piece_bytes;   ///< of the sums of pieces and long rows, at most
  Index buffer_bytes;  ///< of the sums in a thread's scratch, which converted values follow
  Index value_bytes;
  double cycles_per_entry;
};

SparsePlan plan_sparse(const SparseProblem& problem, const Machine& machine);

/// The threads and tasks for a pass over so many entries and rows.
Work sparse_work(const SparsePlan& plan, Index entries, Index rows, const Machine& machine);

PlanSummary summarize_sparse(const SparseProblem& problem, const Machine& machine);

/// The kernels for sums of this type.
const SparseFormat& format_for(const SparseKernels& kernels, DType type);

}  // namespace matloom::cpu
