// The tile type. It picks its implementation from the table, and may be a grid of several engine
// tiles.
#pragma once

#include <type_traits>
#include <utility>

#include "matloom/tile/amd.hpp"
#include "matloom/tile/amx.hpp"
#include "matloom/tile/common.hpp"
#include "matloom/tile/emulated.hpp"
#include "matloom/tile/joint.hpp"
#include "matloom/tile/mma.hpp"
#include "matloom/tile/table.hpp"

namespace matloom {
namespace detail {

struct TileSupport {
  bool type = false;
  bool shape = false;
  TileEngine engine = TileEngine::none;
};

MATLOOM_HOST_DEVICE constexpr TileSupport support_for(Arch arch, TileType type, Use use, int rows,
                                                      int columns) {
  TileSupport found;
  for_each_row([&](const TableRow& row) {
    const Set<TileType> types = use == Use::a ? row.a : use == Use::b ? row.b : row.sums;
    if (!row.is_of(arch) || !types.has(type) || found.shape) return;
    found.type = true;
    found.shape = (use == Use::b ? row.k : row.m).holds(rows) &&
                  (use == Use::a ? row.k : row.n).holds(columns);
    if (found.shape) found.engine = row.engine_for(arch);
  });
  return found;
}

/// Holds one cell of a grid. Each cell has a slot of its own and so a type of its own, which is why
/// a grid is a list of base classes and not an array.
template <int index, class Cell>
struct CellHolder {
  Cell cell;
};

template <class Traits, class Indices>
struct CellHolders;
template <class Traits, int... index>
struct CellHolders<Traits, std::integer_sequence<int, index...>>
    : CellHolder<index, typename Traits::template Cell<index>>... {};

template <int index, class Cell>
MATLOOM_TILE_INLINE Cell& cell_of(CellHolder<index, Cell>& cell) {
  return cell.cell;
}
template <int index, class Cell>
MATLOOM_TILE_INLINE const Cell& cell_of(const CellHolder<index, Cell>& cell) {
  return cell.cell;
}

/// Names the implementation for an engine. Each is an emulation in code that cannot reach its
/// engine.
template <TileEngine engine, class T, Use use, int rows, int columns, int slot>
MATLOOM_HOST_DEVICE auto cell_on() {
  if constexpr (through_joint_matrix(engine)) {
    return std::type_identity<JointTile<T, use, rows, columns>>{};
  } else if constexpr (engine == TileEngine::amx) {
    return std::type_identity<AmxTile<T, use, rows, columns, slot>>{};
  } else if constexpr (engine == TileEngine::joint_matrix) {
    return std::type_identity<JointImage<T, use, rows, columns>>{};
  } else if constexpr (engine == TileEngine::mma) {
    return std::type_identity<MmaTile<T, use, rows, columns>>{};
  } else if constexpr (engine == TileEngine::amd) {
    return std::type_identity<AmdTile<T, use, rows, columns>>{};
  } else {
    return std::type_identity<EmulatedTile<T, use, rows, columns>>{};
  }
}

template <Arch arch, class T, Use use, int rows, int columns, int slot>
struct CellTraits {
  static constexpr TileSupport support = support_for(arch, tile_type<T>, use, rows, columns);
  static_assert(support.type, "matloom: this architecture has no tile of this type for this use");
  static_assert(!support.type || support.shape,
                "matloom: this architecture has no tile of this shape for this type and use");
  static_assert(slot >= 0, "matloom: a tile's slot may not be negative");

  template <int index>
  using Cell =
      typename decltype(cell_on<support.engine, T, use, rows, columns, slot + index>())::type;
};

}  // namespace detail

/// A matrix held by a CPU thread or by a group of lanes, made of `Down` × `Across` engine tiles of
/// `Rows` × `Columns` each. `TileParams` and the aliases below spare you the arguments. A new
/// tile's elements are unspecified.
template <Arch TheArch, class T, Use TheUse, int Rows, int Columns,
          Layout TheLayout = Layout::row_major, int Slot = 0, int Down = 1, int Across = 1>
struct Tile : detail::CellHolders<
                  detail::CellTraits<TheArch, T, TheUse, Rows, Columns, Slot>,
                  std::make_integer_sequence<int, (Down > 0 && Across > 0 ? Down * Across : 0)>> {
  static_assert(Down > 0 && Across > 0, "matloom: a grid has at least one tile each way");

  using element_type = T;
  using value_type = detail::TileValue<T>;  ///< an element in memory: `float` for `tf32`
  static constexpr Arch arch = TheArch;
  static constexpr Use use = TheUse;
  static constexpr Layout layout = TheLayout;
  static constexpr int rows = Rows * Down;
  static constexpr int columns = Columns * Across;
  /// The elements that `store_packed` writes.
  static constexpr int packed_size =
      Down * Across *
      detail::CellTraits<TheArch, T, TheUse, Rows, Columns, Slot>::template Cell<0>::packed_size;
};

namespace detail {

/// The arguments of a tile type that it does not name itself, and that type with others.
template <class>
struct TileTraits;
template <Arch arch, class T, Use use, int cell_rows, int cell_columns, Layout layout, int slot,
          int grid_down, int grid_across>
struct TileTraits<
    Tile<arch, T, use, cell_rows, cell_columns, layout, slot, grid_down, grid_across>> {
  static constexpr int rows = cell_rows, columns = cell_columns;
  static constexpr int down = grid_down, across = grid_across;

  template <Layout other>
  using WithLayout = Tile<arch, T, use, rows, columns, other, slot, down, across>;
  template <int other>
  using InSlot = Tile<arch, T, use, rows, columns, layout, other, down, across>;
  template <int more_down, int more_across>
  using Grid =
      Tile<arch, T, use, rows, columns, layout, slot, down * more_down, across * more_across>;
};

template <class T>
concept AnyTile = requires {
  TileTraits<std::remove_const_t<T>>::rows;
};

}  // namespace detail

/// T, loaded from and stored to memory in this layout.
template <class T, Layout layout>
using WithLayout = typename detail::TileTraits<T>::template WithLayout<layout>;

/// T in another of AMX's registers, of which there are four for sums and two each for A and B.
/// Tiles that share one take turns in it. Other engines ignore slots.
template <class T, int slot>
using InSlot = typename detail::TileTraits<T>::template InSlot<slot>;

/// `down` × `across` of T, in consecutive slots, as one larger tile.
template <class T, int down, int across>
using TileGrid = typename detail::TileTraits<T>::template Grid<down, across>;

}  // namespace matloom
