// Tiles on AMX. A tile lives in its register while instructions can do the work, and in memory
// otherwise. On a CPU without AMX it never leaves memory, so one program runs everywhere.
#pragma once

#include "matloom/tile/amx_registers.hpp"
#include "matloom/tile/emulated.hpp"

namespace matloom::detail {

/// AMX takes K in groups of four bytes.
template <class T, Use use, int rows, int columns>
using AmxImage = EmulatedTile<T, use, rows, columns, 4 / sizeof(T)>;

#if !defined(MATLOOM_TILES_ON_AMX)

inline bool tiles_may_use_amx() { return false; }
inline bool tiles_use_amx() { return false; }

template <class T, Use use, int rows, int columns, int slot>
using AmxTile = AmxImage<T, use, rows, columns>;

#else

template <class T, Use use, int rows, int columns, int slot>
class AmxTile {
  using Image = AmxImage<T, use, rows, columns>;

 public:
  using Value = T;
  static constexpr int packed_size = Image::packed_size;
  static constexpr bool in_lanes = false;

  static constexpr int number = AmxRegisters::number_of(use, slot);

  // Defaulted, it would make `Tile{}` clear the memory.
  MATLOOM_TILE_INLINE AmxTile() {}  // NOLINT(modernize-use-equals-default)
  MATLOOM_TILE_INLINE AmxTile(const AmxTile& other) : image_(other.read()) {}
  MATLOOM_TILE_INLINE AmxTile& operator=(const AmxTile& other) {
    if (this != &other) overwrite() = other.read();
    return *this;
  }
  MATLOOM_TILE_INLINE ~AmxTile() { overwrite(); }

  template <class Visit>
  MATLOOM_TILE_INLINE void visit(Visit visitor) const {
    read().visit(visitor);
  }
  template <class Visit>
  MATLOOM_TILE_INLINE void update(Visit visitor) {
    leave_register();
    image_.update(visitor);
  }

  MATLOOM_TILE_INLINE void fill(T value) {
    if (bit_cast<BitsOf<T> >(value) != 0 || !claim()) return overwrite().fill(value);
    amx_zero<number>();
  }
  template <Layout layout, class Memory, class Body>
  MATLOOM_TILE_INLINE static void for_each_pass(Memory* data, std::ptrdiff_t stride, Body body) {
    // A register loads its own layout in one pass.
    if (is_native<layout> && std::is_const_v<Memory> && tiles_use_amx()) return body(0);
    Image::template for_each_pass<layout>(data, stride, body);
  }
  template <Layout layout>
  MATLOOM_TILE_INLINE void load(const T* from, std::ptrdiff_t stride, int line) {
    if (is_native<layout> && claim()) return amx_load<number>(from, stride * element_bytes);
    overwrite().template load<layout>(from, stride, line);
  }
  /// The tile goes through its image in memory, because `tilestored` straight into a large matrix
  /// is slower than ordinary stores in the order of the addresses.
  template <Layout layout>
  MATLOOM_TILE_INLINE void store(T* to, std::ptrdiff_t stride, int line) const {
    (line == 0 ? read() : image_).template store<layout>(to, stride, line);
  }
  MATLOOM_TILE_INLINE void load_packed(const T* from) {
    claim() ? reload(from) : image_.load_packed(from);
  }
  MATLOOM_TILE_INLINE void store_packed(T* to) const {
    if (!in_register()) return image_.store_packed(to);
    amx_store<number>(to, row_bytes);
  }

  template <int row, int column, class From>
  MATLOOM_TILE_INLINE void copy(const From& from) {
    leave_register();
    image_.template copy<row, column>(from);
  }

  template <class A, class B, class C>
  MATLOOM_TILE_INLINE void mad(const A& a, const B& b, const C& c) {
    if (static_cast<const void*>(&c) != this) overwrite() = c.read();
    if ((in_register() && a.in_register() && b.in_register()) || fetch_or_emulate(a, b)) dot(a, b);
  }
  /// For types of A and B that are only emulated, but whose type of sums AMX also has.
  template <class Left, int depth, int group, class B, class C>
  MATLOOM_TILE_INLINE void mad(const EmulatedTile<Left, Use::a, rows, depth, group>& a, const B& b,
                               const C& c) {
    const Image& start = c.read();
    overwrite().mad(a, b, start);
  }

  // Only AMX has the functions below. They let a grid check once that all its cells are in their
  // registers, and then issue bare instructions.

  [[nodiscard]] MATLOOM_TILE_INLINE bool in_register() const {
    return __builtin_expect(amx_registers().holds(number, image_.data()), true);
  }
  MATLOOM_TILE_INLINE void leave_register() {
    read();
    overwrite();
  }
  MATLOOM_TILE_INLINE static const void*& whole_grid() { return amx_registers().whole(use); }
  /// The instructions alone, for tiles that are in their registers.
  MATLOOM_TILE_INLINE void reload(const T* packed) { amx_load<number>(packed, row_bytes); }
  template <class A, class B>
  MATLOOM_TILE_INLINE void dot(const A& /*a*/, const B& /*b*/) {
    amx_dot<typename A::Value, typename B::Value, number, A::number, B::number>();
  }

 private:
  template <class, Use, int, int, int>
  friend class AmxTile;

  static constexpr std::ptrdiff_t element_bytes = sizeof(T);
  static constexpr int row_bytes = Image::line_size * sizeof(T);

  /// Whether memory in this layout is already as the register wants it.
  template <Layout layout>
  static constexpr bool is_native = (layout == Layout::row_major && use != Use::b &&
                                     !Image::padded);

  MATLOOM_TILE_INLINE bool claim() const {
    return in_register() || amx_registers().claim(number, image_.data(), Image::lines, row_bytes);
  }
  /// The elements, brought up to date in memory.
  MATLOOM_TILE_INLINE const Image& read() const {
    if (in_register()) amx_store<number>(image_.data(), row_bytes);
    return image_;
  }
  /// Gives up the register without saving it, and returns the memory for the caller to fill.
  MATLOOM_TILE_INLINE Image& overwrite() {
    if (in_register()) amx_registers().release(number);
    return image_;
  }
  void fetch() const {
    if (!in_register() && claim()) amx_load<number>(image_.data(), row_bytes);
  }

  /// Brings the three tiles to their registers, or without AMX multiplies them and returns false.
  template <class A, class B>
  __attribute__((noinline)) bool fetch_or_emulate(const A& a, const B& b) {
    if (!tiles_use_amx()) {
      image_.mad(a.image_, b.image_, image_);
      return false;
    }
    // Changing one register's shape evicts the other tiles, so a second round may be needed. By
    // then all three have their shapes.
    while (!(in_register() && a.in_register() && b.in_register())) {
      fetch();
      a.fetch();
      b.fetch();
    }
    return true;
  }

  alignas(64) mutable Image image_;  ///< out of date while the tile is in its register
};

#endif

}  // namespace matloom::detail
