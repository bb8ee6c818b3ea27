// How the host finds a kernel. The portable kernels are compiled once for each platform, into a
// namespace of their own, and device/entries.cpp fills this table from each copy.
#pragma once

#include <variant>

#include "gpu/routes/bundles/layout.hpp"
#include "gpu/routes/copies/plan.hpp"
#include "gpu/routes/copies/plan_permute.hpp"
#include "gpu/routes/general/plan.hpp"
#include "gpu/routes/mma/plan.hpp"
#include "gpu/routes/segments/plan.hpp"
#include "gpu/routes/skinny/plan.hpp"
#include "gpu/routes/small/plan.hpp"
#include "gpu/sparse/indices.hpp"

namespace matloom::gpu {

/// Every GPU can start this many threads in one launch.
inline constexpr Index max_grid_threads = (Index{1} << 32) - 1;

/// A kernel and its grid. Every kernel takes `(Arguments, Operands, Index)`: a grid holds fewer
/// blocks than a problem may need, so the last parameter is the number of the launch's first block.
struct Kernel {
  const void* entry;  ///< from `entry_of`
  Index blocks;
  int threads;
  int shared_bytes = 0;
  /// Whether its blocks divide the work by the size of the grid, which must then hold them all.
  bool is_one_launch = false;
  /// Whether it gives up L1 for shared memory that it does not need. The next kernel can then start
  /// beside it, on a GPU whose multiprocessors divide that memory anew only when they are idle.
  bool makes_room = false;
};

using KernelArguments = std::variant<
    const GeneralArguments*, const SmallArguments*, const SkinnyArguments*, const MmaArguments*,
    const CopyArguments*, const PermuteArguments*, const RepackArguments*, const TotalArguments*,
    const StoreArguments*, const DecodeArguments*, const ValueArguments*, const EdgeArguments*,
    const SegmentArguments*, const JoinArguments*, const BundleArguments*, const StretchArguments*>;

struct Kernels {
  /// The instance of a kernel that these arguments need.
  Kernel (*find)(KernelArguments arguments);

  // These launch several kernels of their own; device/entries.hpp describes them.
  IndexSurvey (*survey_indices)(const SparseOperand& matrix, const SparseCopy& copy,
                                const Stream& stream);
  SortedEntries (*sort_by_row)(const SparseOperand& matrix, const Stream& stream);
  std::size_t (*sort_bytes)(const SparseOperand& matrix);
  Layout (*make_layout)(const SparseOperand& matrix, Index longest_row, const LayoutKey& key,
                        const Stream& stream);
  std::unique_ptr<CountedProduct> (*count_entries)(const PairProblem& problem,
                                                   const Stream& stream);
  void (*multiply_pair)(const PairProblem& problem, const Stream& stream);
  void (*multiply_sampled)(const SampledProblem& problem, const Stream& stream);
};

}  // namespace matloom::gpu
