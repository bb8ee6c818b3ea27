// What a kernel does with tiles. On a GPU all 32 lanes of a warp make each call together, with the
// same arguments.
#pragma once

#include <cstddef>
#include <type_traits>

#include "matloom/tile/params.hpp"
#include "matloom/tile/tile.hpp"

namespace matloom {
namespace detail {

/// Calls `visitor(part, index, first row, first column)` for each engine tile.
template <class T, class Visit>
MATLOOM_TILE_INLINE void for_each_part(T& tile, Visit visitor) {
  using Grid = TileTraits<std::remove_const_t<T>>;
  unroll<Grid::down * Grid::across>([&](auto index) {
    constexpr int i = decltype(index)::value;
    visitor(part_of<i>(tile), i, i / Grid::across * Grid::rows, i % Grid::across * Grid::columns);
  });
}

template <class X, class Y>
inline constexpr bool same_grid = (X::rows == Y::rows && X::columns == Y::columns &&
                                   TileTraits<X>::down == TileTraits<Y>::down &&
                                   TileTraits<X>::across == TileTraits<Y>::across);

/// Around a store, so that a warp's lanes see each other's elements as one thread would.
MATLOOM_TILE_INLINE void order_lanes() {
#if defined(__CUDA_ARCH__)
  __syncwarp();
#endif
}

/// A struct, since nvcc's check of what is called cannot be turned off for a lambda.
template <class Function>
struct Applied {
  Function& function;
  int first_row, first_column;

  MATLOOM_ANY_CALLEE
  template <class Value>
  MATLOOM_TILE_INLINE void operator()(Value& x, int row, int column) const {
    if constexpr (std::is_invocable_v<Function&, Value&, int, int>) {
      function(x, first_row + row, first_column + column);
    } else {
      function(x);
    }
  }
};

}  // namespace detail

/// Sets every element to `value`, converted as by `copy`.
template <detail::AnyTile T, class Number>
MATLOOM_TILE_INLINE void fill(T& tile, Number value) {
  const auto element = detail::convert<typename T::element_type>(value);
  detail::for_each_part(tile, [&](auto& part, int, int, int) { part.fill(element); });
}

/// `stride` is the leading dimension, in elements: from row to row, or from column to column if the
/// tile's layout is column-major. Any value will do, and `from` needs only an element's alignment.
template <detail::AnyTile T>
MATLOOM_TILE_INLINE void load(T& tile, const typename T::value_type* from, std::ptrdiff_t stride) {
  detail::for_each_part(tile, [&](auto& part, int, int row, int column) {
    part.template load<T::layout>(from + detail::offset_of<T::layout>(row, column, stride), stride);
  });
}

template <detail::AnyTile T>
MATLOOM_TILE_INLINE void store(const T& tile, typename T::value_type* to, std::ptrdiff_t stride) {
  detail::order_lanes();
  detail::for_each_part(tile, [&](auto& part, int, int row, int column) {
    part.template store<T::layout>(to + detail::offset_of<T::layout>(row, column, stride), stride);
  });
  detail::order_lanes();
}

/// For edges: reads only the first `rows` × `columns`, and makes the rest zero. The bounds may
/// exceed the tile, or be zero or negative.
template <detail::AnyTile T>
MATLOOM_TILE_INLINE void load(T& tile, const typename T::value_type* from, std::ptrdiff_t stride,
                              std::ptrdiff_t rows, std::ptrdiff_t columns) {
  using Value = typename T::value_type;
  if (rows >= T::rows && columns >= T::columns) return load(tile, from, stride);
  detail::for_each_part(tile, [&](auto& part, int, int row, int column) {
    part.update([&](Value& x, int i, int j) {
      const bool inside = row + i < rows && column + j < columns;
      x = inside ? from[detail::offset_of<T::layout>(row + i, column + j, stride)] : Value{};
    });
  });
}

/// For edges: writes only the first `rows` × `columns`.
template <detail::AnyTile T>
MATLOOM_TILE_INLINE void store(const T& tile, typename T::value_type* to, std::ptrdiff_t stride,
                               std::ptrdiff_t rows, std::ptrdiff_t columns) {
  if (rows >= T::rows && columns >= T::columns) return store(tile, to, stride);
  detail::order_lanes();
  detail::for_each_part(tile, [&](auto& part, int, int row, int column) {
    part.visit([&](const typename T::value_type& x, int i, int j) {
      const bool inside = row + i < rows && column + j < columns;
      if (inside) to[detail::offset_of<T::layout>(row + i, column + j, stride)] = x;
    });
  });
  detail::order_lanes();
}

/// Writes `T::packed_size` elements in the back end's own order, which `load_packed` reads fastest.
/// On a GPU, `to` is aligned to 16 bytes.
template <detail::AnyTile T>
MATLOOM_TILE_INLINE void store_packed(const T& tile, typename T::value_type* to) {
  detail::order_lanes();
  detail::for_each_part(tile, [&](auto& part, int index, int, int) {
    part.store_packed(to + index * std::remove_cvref_t<decltype(part)>::packed_size);
  });
  detail::order_lanes();
}

/// Reads what `store_packed` wrote, on the same device, from a tile that differs from this one in
/// no more than layout and slot.
template <detail::AnyTile T>
MATLOOM_TILE_INLINE void load_packed(T& tile, const typename T::value_type* from) {
  detail::for_each_part(tile, [&](auto& part, int index, int, int) {
    part.load_packed(from + index * std::remove_cvref_t<decltype(part)>::packed_size);
  });
}

/// D = A·B + C. D may be C.
template <detail::AnyTile D, detail::AnyTile A, detail::AnyTile B, detail::AnyTile C>
MATLOOM_TILE_INLINE void mad(D& d, const A& a, const B& b, const C& c) {
  using Sums = detail::TileTraits<D>;
  using Left = detail::TileTraits<A>;
  using Right = detail::TileTraits<B>;
  constexpr bool used = D::use == Use::accumulator && A::use == Use::a && B::use == Use::b &&
                        C::use == Use::accumulator;
  constexpr bool same_arch = A::arch == D::arch && B::arch == D::arch && C::arch == D::arch;
  constexpr bool fit = A::rows == D::rows && Left::rows == Sums::rows && B::columns == D::columns &&
                       Right::columns == Sums::columns && A::columns == B::rows &&
                       Left::columns == Right::rows && detail::same_grid<C, D>;
  static_assert(used, "matloom: mad takes an accumulator, an A, a B and an accumulator");
  static_assert(same_arch, "matloom: mad takes tiles of one architecture");
  static_assert(!used || fit, "matloom: the shapes of mad's tiles do not fit together");
  if constexpr (used && same_arch && fit) {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): it instantiates the checks
    static_assert(sizeof(TileParams<D::arch, typename A::element_type, typename B::element_type,
                                    typename C::element_type, typename D::element_type, Sums::rows,
                                    Sums::columns, Left::columns>) > 0);
    using detail::part_of;
    detail::unroll<Left::across * Sums::down * Sums::across>([&](auto index) {
      constexpr int k = decltype(index)::value / (Sums::down * Sums::across);
      constexpr int sum = decltype(index)::value % (Sums::down * Sums::across);
      const auto& left = part_of<sum / Sums::across * Left::across + k>(a);
      const auto& right = part_of<k * Sums::across + sum % Sums::across>(b);
      auto& result = part_of<sum>(d);
      const auto& start = part_of<sum>(c);
      if constexpr (k == 0) {
        result.mad(left, right, start);
      } else {
        result.mad(left, right, result);
      }
    });
  }
}

/// Calls `function(element)` or `function(element, row, column)` for every element, in no fixed
/// order; it may change the element unless the tile is const. On a GPU each lane sees its own
/// share.
template <detail::AnyTile T, class Function>
MATLOOM_TILE_INLINE void apply(T& tile, Function&& function) {
  detail::for_each_part(tile, [&](auto& part, int, int row, int column) {
    const detail::Applied<std::remove_reference_t<Function>> applied{function, row, column};
    if constexpr (std::is_const_v<T>) {
      part.visit(applied);
    } else {
      part.update(applied);
    }
  });
}

/// Converts each element of `from`, whose type and use may differ from those of `to`.
/// Floating-point results round to nearest. Integers wrap from integers; from floating point they
/// truncate and saturate, and NaN gives 0.
template <detail::AnyTile To, detail::AnyTile From>
MATLOOM_TILE_INLINE void copy(To& to, const From& from) {
  constexpr bool fit = To::arch == From::arch && detail::same_grid<To, From>;
  static_assert(fit, "matloom: copy takes tiles of one architecture and one shape");
  if constexpr (fit) {
    detail::unroll<detail::TileTraits<To>::down * detail::TileTraits<To>::across>([&](auto index) {
      constexpr int i = decltype(index)::value;
      detail::part_of<i>(to).copy(detail::part_of<i>(from));
    });
  }
}

}  // namespace matloom
