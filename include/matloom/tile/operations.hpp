// What a kernel does with tiles. In device code all lanes of a warp, wavefront or sub-group make
// each call together, with the same arguments.
#pragma once

#include <cstddef>
#include <type_traits>

#include "matloom/tile/lanes.hpp"
#include "matloom/tile/params.hpp"
#include "matloom/tile/tile.hpp"

namespace matloom {
namespace detail {

template <class T>
using FirstCell = std::remove_cvref_t<decltype(cell_of<0>(std::declval<T&>()))>;

/// Calls `visitor(cell, index, first row, first column)` for each engine tile.
template <class T, class Visit>
MATLOOM_TILE_INLINE void for_each_cell(T& tile, Visit visitor) {
  using Grid = TileTraits<std::remove_const_t<T>>;
  unroll<Grid::down * Grid::across>([&](auto index) MATLOOM_TILE_LAMBDA {
    constexpr int i = decltype(index)::value;
    visitor(cell_of<i>(tile), i, i / Grid::across * Grid::rows, i % Grid::across * Grid::columns);
  });
}

/// Calls `visitor(cell, its first element in memory, pass)` for each pass and engine tile.
template <class T, class Memory, class Visit>
MATLOOM_TILE_INLINE void for_each_cell_in(T& tile, Memory* data, std::ptrdiff_t stride,
                                          Visit visitor) {
  using First = FirstCell<T>;
  using Grid = TileTraits<std::remove_const_t<T>>;
  constexpr bool by_rows = T::layout == Layout::row_major;
  // A CPU's prefetchers want memory in order, so there a grid is taken a band at a time.
  constexpr int bands = First::in_lanes ? 1 : by_rows ? Grid::down : Grid::across;
  unroll<bands>([&](auto band) MATLOOM_TILE_LAMBDA {
    First::template for_each_pass<T::layout>(data, stride, [&](auto pass) MATLOOM_TILE_LAMBDA {
      for_each_cell(tile, [&](auto& cell, int i, int row, int column) MATLOOM_TILE_LAMBDA {
        if ((by_rows ? i / Grid::across : i) % bands != decltype(band)::value) return;
        visitor(cell, data + offset_of<T::layout>(row, column, stride), pass);
      });
    });
  });
}

template <class X, class Y>
inline constexpr bool same_grid = (X::rows == Y::rows && X::columns == Y::columns &&
                                   TileTraits<X>::down == TileTraits<Y>::down &&
                                   TileTraits<X>::across == TileTraits<Y>::across);

template <class T>
concept HasNamedRegisters = requires(const T& tile) {
  cell_of<0>(tile).in_register();
};

template <class T>
MATLOOM_TILE_INLINE bool in_registers(const T& tile) {
  const void*& known = cell_of<0>(tile).whole_grid();
  if (__builtin_expect(known == &tile, true)) return true;
  bool all = true;
  for_each_cell(tile, [&](auto& cell, int, int, int)
                          MATLOOM_TILE_LAMBDA { all = all && cell.in_register(); });
  if (all) known = &tile;
  return all;
}

/// Calls `step(cell of D, cell of A, cell of B, cell to add to)` for each product of engine tiles.
template <class D, class A, class B, class C, class Step>
MATLOOM_TILE_INLINE void for_each_product(D& d, const A& a, const B& b, const C& c, Step step) {
  constexpr int across = TileTraits<D>::across, sums = TileTraits<D>::down * across;
  constexpr int steps = TileTraits<A>::across;
  unroll<steps * sums>([&](auto index) MATLOOM_TILE_LAMBDA {
    constexpr int k = decltype(index)::value / sums, sum = decltype(index)::value % sums;
    const auto& left = cell_of<sum / across * steps + k>(a);
    const auto& right = cell_of<k * across + sum % across>(b);
    const auto& start = cell_of<sum>(c);
    auto& result = cell_of<sum>(d);
    if constexpr (k == 0) {
      step(result, left, right, start);
    } else {
      step(result, left, right, result);
    }
  });
}

/// A struct, since nvcc's check of what is called cannot be turned off for a lambda.
template <class Function, bool replicated>
struct Applied {
  Function& function;
  int first_row, first_column;

  template <class Value>
  MATLOOM_TILE_INLINE void operator()(Value& x, int row, int column) const {
#if defined(MATLOOM_TILES_IN_DEVICE_CODE)
    if constexpr (replicated) {
      // Every lane holds the whole of an emulated tile, but an element must be seen only once.
      const int owner = (row + column) % fewest_lanes();
      if (lane_index() == owner) call(x, row, column);
      if constexpr (!std::is_const_v<Value>) x = from_lane(x, owner);
      return;
    }
#endif
    call(x, row, column);
  }

  MATLOOM_ANY_CALLEE
  template <class Value>
  MATLOOM_TILE_INLINE void call(Value& x, int row, int column) const {
    if constexpr (std::is_invocable_v<Function&, Value&, int, int>) {
      require_void<decltype(function(x, 0, 0))>();
      function(x, first_row + row, first_column + column);
    } else {
      require_void<decltype(function(x))>();
      function(x);
    }
  }

  template <class Result>
  MATLOOM_TILE_INLINE static void require_void() {
    static_assert(std::is_void_v<Result>,
                  "matloom: apply's function assigns to its argument and returns nothing");
  }
};

}  // namespace detail

/// Sets every element to `value`, converted as by `copy`.
template <detail::AnyTile T, class Number>
MATLOOM_TILE_INLINE void fill(T& tile, Number value) {
  const auto element = detail::convert<typename T::element_type>(value);
  detail::for_each_cell(tile,
                        [&](auto& cell, int, int, int) MATLOOM_TILE_LAMBDA { cell.fill(element); });
}

/// `stride` is the leading dimension, in elements: from row to row, or from column to column if the
/// tile's layout is column-major. Any value will do, and `from` needs only an element's alignment.
template <detail::AnyTile T>
MATLOOM_TILE_INLINE void load(T& tile, const typename T::value_type* from, std::ptrdiff_t stride) {
  detail::for_each_cell_in(tile, from, stride,
                           [=](auto& cell, auto* at, auto pass) MATLOOM_TILE_LAMBDA {
                             cell.template load<T::layout>(at, stride, pass);
                           });
}

template <detail::AnyTile T>
MATLOOM_TILE_INLINE void store(const T& tile, typename T::value_type* to, std::ptrdiff_t stride) {
  detail::order_lanes();
  detail::for_each_cell_in(tile, to, stride,
                           [=](auto& cell, auto* at, auto pass) MATLOOM_TILE_LAMBDA {
                             cell.template store<T::layout>(at, stride, pass);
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
  detail::for_each_cell(tile, [&](auto& cell, int, int row, int column) MATLOOM_TILE_LAMBDA {
    cell.update([&](Value& x, int i, int j) MATLOOM_TILE_LAMBDA {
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
  detail::for_each_cell(tile, [&](auto& cell, int, int row, int column) MATLOOM_TILE_LAMBDA {
    cell.visit([&](const typename T::value_type& x, int i, int j) MATLOOM_TILE_LAMBDA {
      const bool inside = row + i < rows && column + j < columns;
      if (inside) to[detail::offset_of<T::layout>(row + i, column + j, stride)] = x;
    });
  });
  detail::order_lanes();
}

/// Writes `T::packed_size` elements in the engine's own order, which `load_packed` reads fastest.
/// In device code, `to` is aligned to 16 bytes.
template <detail::AnyTile T>
MATLOOM_TILE_INLINE void store_packed(const T& tile, typename T::value_type* to) {
  detail::order_lanes();
  detail::for_each_cell(tile, [&](auto& cell, int index, int, int) MATLOOM_TILE_LAMBDA {
    cell.store_packed(to + index * detail::FirstCell<T>::packed_size);
  });
  detail::order_lanes();
}

/// Reads what `store_packed` wrote, on the same device, from a tile that differs from this one in
/// no more than layout and slot.
template <detail::AnyTile T>
MATLOOM_TILE_INLINE void load_packed(T& tile, const typename T::value_type* from) {
  constexpr int size = detail::FirstCell<T>::packed_size;
  if constexpr (detail::HasNamedRegisters<T>) {
    if (detail::in_registers(tile)) {
      return detail::for_each_cell(tile, [&](auto& cell, int index, int, int) MATLOOM_TILE_LAMBDA {
        cell.reload(from + index * size);
      });
    }
  }
  detail::for_each_cell(tile, [&](auto& cell, int index, int, int)
                                  MATLOOM_TILE_LAMBDA { cell.load_packed(from + index * size); });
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
    if constexpr (detail::HasNamedRegisters<A>) {
      if (static_cast<const void*>(&c) == &d && detail::in_registers(a) &&
          detail::in_registers(b) && detail::in_registers(d)) {
        return detail::for_each_product(d, a, b, c,
                                        [](auto& sum, auto& x, auto& y, auto&)
                                            MATLOOM_TILE_LAMBDA { sum.dot(x, y); });
      }
    }
    detail::for_each_product(d, a, b, c,
                             [](auto& sum, auto& x, auto& y, auto& start)
                                 MATLOOM_TILE_LAMBDA { sum.mad(x, y, start); });
  }
}

/// Calls `function(element)` or `function(element, row, column)` for every element, in no fixed
/// order; it may change the element unless the tile is const. In device code each lane sees its
/// own share.
template <detail::AnyTile T, class Function>
MATLOOM_TILE_INLINE void apply(T& tile, Function&& function) {
  if constexpr (detail::HasNamedRegisters<T> && !std::is_const_v<T>) {
    // All cells at once, so that the long latencies of their stores overlap.
    detail::for_each_cell(
        tile, [](auto& cell, int, int, int) MATLOOM_TILE_LAMBDA { cell.leave_register(); });
  }
  detail::for_each_cell(tile, [&](auto& cell, int, int row, int column) MATLOOM_TILE_LAMBDA {
    const detail::Applied<std::remove_reference_t<Function>, !detail::FirstCell<T>::in_lanes>
        applied{function, row, column};
    if constexpr (std::is_const_v<T>) {
      cell.visit(applied);
    } else {
      cell.update(applied);
    }
  });
}

/// Converts each element of `from`, whose type and use may differ from those of `to`.
/// Floating-point results round to nearest. Integers wrap from integers; from floating point they
/// truncate and saturate, and NaN gives 0.
template <detail::AnyTile To, detail::AnyTile From>
MATLOOM_TILE_INLINE void copy(To& to, const From& from) {
  constexpr bool fit =
      To::arch == From::arch && To::rows == From::rows && To::columns == From::columns;
  static_assert(fit, "matloom: copy takes tiles of one architecture and one shape");
  using Target = detail::TileTraits<To>;
  using Source = detail::TileTraits<From>;
  constexpr int targets = Target::down * Target::across, sources = Source::down * Source::across;
  // The two may be cut into cells differently, so each cell takes from all that it overlaps.
  detail::unroll<fit ? targets : 0>([&](auto target) MATLOOM_TILE_LAMBDA {
    detail::unroll<sources>([&](auto source) MATLOOM_TILE_LAMBDA {
      constexpr int i = decltype(target)::value, j = decltype(source)::value;
      constexpr int row = i / Target::across * Target::rows - j / Source::across * Source::rows;
      constexpr int column =
          i % Target::across * Target::columns - j % Source::across * Source::columns;
      auto& cell = detail::cell_of<i>(to);
      const auto& other = detail::cell_of<j>(from);
      if constexpr (-Target::rows < row && row < Source::rows && -Target::columns < column &&
                    column < Source::columns) {
        cell.template copy<row, column>(other);
      }
    });
  });
}

}  // namespace matloom
