// The back end for Intel's engines under SYCL, XMX and AMX: a tile is a sub-group's `joint_matrix`.
//
// Only the device's compiler knows which lane holds which element, so everything but whole loads,
// stores and products goes through `joint_matrix_apply`, which tells each element's coordinates.
#pragma once

#include "matloom/tile/emulated.hpp"
#include "matloom/tile/lanes.hpp"
#include "matloom/tile/queries.hpp"

#if defined(SYCL_LANGUAGE_VERSION)
#include <algorithm>
#include <sycl/sycl.hpp>
#endif

namespace matloom {

/// The size of sub-group that a SYCL kernel with this architecture's tiles should require.
constexpr int sub_group_size(Arch arch) {
  return name_of(arch).starts_with("intel_gpu_dg2") ? 8 : 16;
}

namespace detail {

/// Both engines take K in groups of four bytes. A tile is padded with zeros to whole groups, and is
/// packed in the order of this emulation, which stands in for it outside SYCL's kernels.
template <class T, Use use, int rows, int columns>
using JointImage = EmulatedTile<T, use, rows, columns, 4 / sizeof(TileValue<T>)>;

#if defined(SYCL_LANGUAGE_VERSION)

namespace matrix = sycl::ext::oneapi::experimental::matrix;

/// Whether the device has a `joint_matrix` for these types and sizes.
inline bool device_multiplies(const sycl::device& device, TileType a, TileType b, TileType sums,
                              TileSize size) {
  if (!device.has(sycl::aspect::ext_intel_matrix)) return false;
  using Type = matrix::matrix_type;
  using Combinations = sycl::ext::oneapi::experimental::info::device::matrix_combinations;
  static constexpr Type types[] = {Type::sint8, Type::uint8, Type::sint32, Type::fp16,
                                   Type::bf16,  Type::tf32,  Type::fp32,   Type::fp64};
  const auto is = [](Type theirs, TileType ours) {
    return theirs == types[static_cast<int>(ours)];
  };
  const auto fits = [](std::size_t size, std::size_t exactly, std::size_t at_most) {
    return size == exactly || size <= at_most;
  };
  return std::ranges::any_of(device.get_info<Combinations>(), [&](const matrix::combination& x) {
    return is(x.atype, a) && is(x.btype, b) && is(x.ctype, sums) && is(x.dtype, sums) &&
           fits(size.m, x.msize, x.max_msize) && fits(size.n, x.nsize, x.max_nsize) &&
           fits(size.k, x.ksize, x.max_ksize);
  });
}

#endif

#if !defined(__SYCL_DEVICE_ONLY__) || !(defined(__SPIR__) || defined(__SPIRV__))

template <class T, Use use, int rows, int columns>
class JointTile;

MATLOOM_HOST_DEVICE constexpr bool through_joint_matrix(TileEngine /*engine*/) { return false; }

#else

constexpr bool through_joint_matrix(TileEngine engine) {
  return engine == TileEngine::amx || engine == TileEngine::joint_matrix;
}

template <class T, Use use, int rows, int columns>
class JointTile {
  using Image = JointImage<T, use, rows, columns>;

 public:
  using Value = TileValue<T>;
  static constexpr int packed_size = Image::packed_size;
  static constexpr bool in_lanes = true;

  MATLOOM_TILE_INLINE JointTile() { matrix::joint_matrix_fill(sub_group(), matrix_, Stored{}); }
  MATLOOM_TILE_INLINE JointTile(const JointTile& other) { assign(matrix_, other.matrix_); }
  MATLOOM_TILE_INLINE JointTile& operator=(const JointTile& other) {
    assign(matrix_, other.matrix_);
    return *this;
  }

  template <class Visit>
  MATLOOM_TILE_INLINE void visit(Visit visitor) const {
    Matrix copy;
    for_each<rows, columns>(copy, [&](const Stored& stored, int i, int j) MATLOOM_TILE_LAMBDA {
      const auto x = sycl::bit_cast<Value>(stored);
      visitor(x, i, j);
    });
  }
  template <class Visit>
  MATLOOM_TILE_INLINE void update(Visit visitor) {
    Matrix copy;
    for_each<rows, columns>(copy, [&](Stored& stored, int i, int j) MATLOOM_TILE_LAMBDA {
      auto x = sycl::bit_cast<Value>(stored);
      visitor(x, i, j);
      stored = sycl::bit_cast<Stored>(x);
    });
    assign(matrix_, copy);
  }

  MATLOOM_TILE_INLINE void fill(Value value) {
    if constexpr (Image::padded) {
      update([&](Value& x, int, int) { x = value; });
    } else {
      matrix::joint_matrix_fill(sub_group(), matrix_, sycl::bit_cast<Stored>(value));
    }
  }

  /// There is one pass. It moves the whole matrix at once if it lies as the engine wants it, within
  /// the limits of a GPU's loads of blocks.
  template <Layout layout, class Memory, class Body>
  MATLOOM_TILE_INLINE static void for_each_pass(Memory* data, std::ptrdiff_t stride, Body body) {
    if constexpr (layout == Layout::row_major && !Image::padded &&
                  columns * sizeof(Value) % 16 == 0 &&
                  (use == Use::accumulator || (use == Use::a && std::is_const_v<Memory>))) {
      const auto bits = reinterpret_cast<std::uintptr_t>(data) | stride * sizeof(Value);
      if (bits % 16 == 0 && stride >= columns && stride < longest_stride) {
        return body(std::true_type{});
      }
    }
    body(std::false_type{});
  }
  template <Layout layout, bool whole>
  MATLOOM_TILE_INLINE void load(const Value* from, std::ptrdiff_t stride,
                                std::bool_constant<whole> /*pass*/) {
    if constexpr (whole) {
      load_whole(from, stride);
    } else {
      update([&](Value& x, int i, int j) { x = from[offset_of<layout>(i, j, stride)]; });
    }
  }
  template <Layout layout, bool whole>
  MATLOOM_TILE_INLINE void store(Value* to, std::ptrdiff_t stride,
                                 std::bool_constant<whole> /*pass*/) const {
    if constexpr (whole) {
      matrix::joint_matrix_store(sub_group(), matrix_, pointer(to), stride,
                                 matrix::layout::row_major);
    } else {
      visit([&](Value x, int i, int j) { to[offset_of<layout>(i, j, stride)] = x; });
    }
  }

  MATLOOM_TILE_INLINE void load_packed(const Value* from) { load_whole(from, Image::line_size); }
  MATLOOM_TILE_INLINE void store_packed(Value* to) const {
    Matrix copy;
    for_each<height, width>(copy, [&](const Stored& x, int i, int j) MATLOOM_TILE_LAMBDA {
      to[Image::index(i, j)] = sycl::bit_cast<Value>(x);
    });
  }

  template <int first_row, int first_column, class Other, Use other_use, int other_rows,
            int other_columns>
  MATLOOM_TILE_INLINE void copy(
      const JointTile<Other, other_use, other_rows, other_columns>& from) {
    using From = TileValue<Other>;
    if constexpr (first_row == 0 && first_column == 0 && other_use == use && other_rows == rows &&
                  other_columns == columns && sizeof(From) == sizeof(Value)) {
      std::remove_const_t<decltype(from.matrix_)> source;
      Matrix target;
      from.assign(source, from.matrix_);
      assign(target, matrix_);
      matrix::joint_matrix_apply(sub_group(), source, target, [](auto& x, Stored& y) {
        y = sycl::bit_cast<Stored>(convert<T>(sycl::bit_cast<From>(x)));
      });
      assign(matrix_, target);
    } else {
      // Each lane writes what it has into zeros, so all lanes' bits together are the whole tile.
      std::uint32_t words[other_rows * other_columns] = {};
      from.visit(
          [&](From x, int i, int j) { words[i * other_columns + j] = bit_cast<BitsOf<From> >(x); });
      for (std::uint32_t& word : words) {
        word = sycl::reduce_over_group(sub_group(), word, sycl::bit_or<>());
      }
      update([&](Value& x, int own_row, int own_column) {
        const int i = first_row + own_row, j = first_column + own_column;
        if (i < 0 || i >= other_rows || j < 0 || j >= other_columns) return;
        x = convert<T>(bit_cast<From>(static_cast<BitsOf<From> >(words[i * other_columns + j])));
      });
    }
  }

  template <class A, class B>
  MATLOOM_TILE_INLINE void mad(const A& a, const B& b, const JointTile& c) {
    matrix::joint_matrix_mad(sub_group(), matrix_, a.matrix_, b.matrix_, c.matrix_);
  }

 private:
  template <class, Use, int, int>
  friend class JointTile;

  static constexpr std::ptrdiff_t longest_stride = (1 << 24) / sizeof(Value);

  /// With the padding.
  static constexpr int height = use == Use::b ? packed_size / columns : rows;
  static constexpr int width = packed_size / height;

  /// SYCL's name for an element in memory.
  using Stored =
      std::conditional_t<OneOf<T, f16>, sycl::half,
                         std::conditional_t<OneOf<T, bf16>, sycl::ext::oneapi::bfloat16, Value> >;
  using Matrix =
      matrix::joint_matrix<sycl::sub_group,
                           std::conditional_t<OneOf<T, tf32>, matrix::precision::tf32, Stored>,
                           use == Use::a   ? matrix::use::a
                           : use == Use::b ? matrix::use::b
                                           : matrix::use::accumulator,
                           height, width,
                           use == Use::accumulator              ? matrix::layout::dynamic
                           : use == Use::b && sizeof(Value) < 4 ? matrix::layout::ext_intel_packed
                                                                : matrix::layout::row_major>;

  /// A `joint_matrix` has no assignment, and `joint_matrix_copy` goes element by element.
  MATLOOM_TILE_INLINE static void assign(Matrix& to, const Matrix& from) { to.spvm = from.spvm; }

  /// Calls `body(element, row, column)` for the lane's elements within the bounds. A lane may have
  /// some beyond the matrix, if that does not divide evenly.
  ///
  /// It works on `copy`, a variable of its own. `joint_matrix_apply` takes a matrix's address,
  /// which would keep a whole grid in memory, and a CPU's runtime then takes minutes over the
  /// kernel.
  template <int row_bound, int column_bound, class Body>
  MATLOOM_TILE_INLINE void for_each(Matrix& copy, Body body) const {
    assign(copy, matrix_);
    sycl::ext::intel::experimental::matrix::joint_matrix_apply(
        sub_group(), copy, [&](Stored& x, std::size_t i, std::size_t j) MATLOOM_TILE_LAMBDA {
          if (i < row_bound && j < column_bound) body(x, static_cast<int>(i), static_cast<int>(j));
        });
  }

  /// Tiles take pointers to global and to local memory alike.
  MATLOOM_TILE_INLINE static auto pointer(const Value* data) {
    return sycl::address_space_cast<sycl::access::address_space::generic_space,
                                    sycl::access::decorated::no>(
        reinterpret_cast<Stored*>(const_cast<Value*>(data)));
  }
  MATLOOM_TILE_INLINE void load_whole(const Value* from, std::ptrdiff_t stride) {
    if constexpr (use == Use::accumulator) {
      matrix::joint_matrix_load(sub_group(), matrix_, pointer(from), stride,
                                matrix::layout::row_major);
    } else {
      matrix::joint_matrix_load(sub_group(), matrix_, pointer(from), stride);
    }
  }

  Matrix matrix_;
};

#endif

}  // namespace detail
}  // namespace matloom
