// What this copy of the kernels offers the host; see gpu/kernels.hpp.
#pragma once

#include "gpu/device/intrinsics.hpp"
#include "gpu/kernels.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

const Kernels& kernels();

Kernel kernel_for(const GeneralArguments& args);
Kernel kernel_for(const SmallArguments& args);
Kernel kernel_for(const SkinnyArguments& args);
Kernel kernel_for(const MmaArguments& args);
Kernel kernel_for(const CopyArguments& args);
Kernel kernel_for(const PermuteArguments& args);
Kernel kernel_for(const RepackArguments& args);
Kernel kernel_for(const TotalArguments& args);
Kernel kernel_for(const StoreArguments& args);
Kernel kernel_for(const DecodeArguments& args);
Kernel kernel_for(const ValueArguments& args);
Kernel kernel_for(const EdgeArguments& args);
Kernel kernel_for(const SegmentArguments& args);
Kernel kernel_for(const JoinArguments& args);
Kernel kernel_for(const BundleArguments& args);
Kernel kernel_for(const StretchArguments& args);

/// Also makes the `copy`, if that is not null. Waits for the stream.
IndexSurvey survey_indices(const SparseOperand& s, const SparseCopy& copy, const Stream& stream);

/// The indices must be valid. It does not wait, and a graph can capture it.
SortedEntries sort_by_row(const SparseOperand& s, const Stream& stream);
/// The most memory that `sort_by_row` takes.
std::size_t sort_bytes(const SparseOperand& s);

/// Analyses a matrix whose indices are valid, and waits for that. The layout is then filled, values
/// and all, in the stream's order. `longest_row` is the one of the matrix's survey.
Layout make_layout(const SparseOperand& matrix, Index longest_row, const LayoutKey& key,
                   const Stream& stream);

/// As `Backend::count`, `multiply_pair` and `sample`, for memory that has been checked.
std::unique_ptr<CountedProduct> count_entries(const PairProblem& problem, const Stream& stream);
void multiply_pair(const PairProblem& problem, const Stream& stream);
void multiply_sampled(const SampledProblem& problem, const Stream& stream);

}  // namespace matloom::gpu::MATLOOM_TARGET
