// The steps around a product: copies of its inputs before it, and after it the sum of K's parts,
// or the bias and the activation.
#pragma once

#include "gpu/routes/route.hpp"

namespace matloom::gpu {

/// For the copy kernel, in which a thread moves one word.
struct CopyArguments {
  int word_bytes;  ///< 1, 2, 4, 8 or 16
  Index words;
  Walk walk;  ///< strides count words: `a` of the source and `c` of the copy
};

CopyArguments plan_copy(const Copy& copy);

inline constexpr int repack_threads = 256;

/// The side of the square that a block transposes, or "turns". A row of it is a cache line or more,
/// and the whole is at most 16 KiB.
constexpr int turned_side(int element_bytes) {
  if (element_bytes == 1) return 128;
  return element_bytes <= 4 ? 64 : 32;
}

/// For the repack kernel, which writes matrices whose rows are whole chunks.
struct RepackArguments {
  DType from;
  DType cast;
  DType to;
  bool turns;  ///< whether it reads down the columns, and so passes through shared memory
  bool whole;  ///< whether those columns are aligned chunks that need no conversion
  Index rows;
  Index cols;
  Strides source;
  Index pitch;
  Index items;
  std::size_t bytes;  ///< of the whole copy
  Walk walk;          ///< the batch; `a` is the source's stride and `c` the copy's
};

/// The inner axis of a copy. A broadcast along the outer one stays a broadcast.
enum class Packing : std::uint8_t {
  loose,   ///< like `closer`, but a broadcast along the inner axis stays one too
  closer,  ///< the axis along which the source has the smaller stride
  along_k,
};

enum class Which : std::uint8_t { a, b };

/// Plans a copy of one input as `type`, and makes `problem` describe the copy, at address zero.
RepackArguments plan_repack(Problem& problem, Which which, DType type, Packing packing);

/// For the kernel that adds the parts of K and stores C.
struct TotalArguments {
  DType part;  ///< the sum's type, or u32 for the signed sums of bytes
  DType sum;
  int threads;  ///< how many threads share an element's parts
  int rows;     ///< how many elements of a column each has
  Parts parts;
  DeviceProblem problem;  ///< with K whole
};

inline constexpr int total_threads = 256;
inline constexpr int max_total_rows = 4;

TotalArguments plan_total(const Problem& problem, const Parts& parts, const Gpu& gpu);

/// For the kernel of `Backend::store`. Its operand `a` is the sums.
struct StoreArguments {
  DType sum;
  DType bias_type;
  bool conjugate_bias;
  Activation activation;
  Index m;
  Index n;
  Index items;  ///< matrices of C
  Result c;
  Strides bias;
  Groups groups;     ///< `count` is negative if there are none
  Index group_bias;  ///< from one group's bias to the next's
  WalkAxis halves;   ///< from a gate to its factor
  Walk batch;        ///< the other axes
};

StoreArguments plan_store(const Problem& problem);

/// For the kernel of `Backend::decode`. Its operand `a` is the source, and `b` the scales or null.
struct DecodeArguments {
  DType from;
  DType cast;
  DType to;
  Index k;
  Index n;
  Index items;
  Strides source;
  Strides result;
  PackedLayout packed;  ///< its encoding has no bits if the source is strided
  /// `Scales`, without a double, which some GPUs cannot be given.
  struct Factors {
    bool given;
    int row_shift;
    int col_shift;
    DType type;
    Strides strides;
    std::uint64_t number;  ///< its bits
    float single_number;
  } scales;
  Walk batch;
};

DecodeArguments plan_decode(const Problem& problem);

}  // namespace matloom::gpu
