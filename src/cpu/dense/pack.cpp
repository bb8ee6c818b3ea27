#include "cpu/dense/pack.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace matloom::cpu {
namespace {

/// How many rows are staged for one pass of a transpose. It is the side of the largest block that
/// is transposed in registers.
constexpr Index staged_rows = 16;

/// The prefetch distance. It is twice the bytes that a core can receive during one access to
/// memory.
constexpr Index prefetch_bytes = 4096;

int log2_of(int value) { return std::countr_zero(static_cast<unsigned>(value)); }

}  // namespace

Packer::Packer(const Isa& isa, const Format& format, const Matrix& operand, DType element,
               std::byte* stage)
    : format_(format),
      transpose_(transposer(isa, format.word_bytes)),
      spread_(isa.vector->spread[log2_of(format.group)]),
      convert_(isa, operand.type, operand.cast, element),
      native_(reads_as(operand, element)),
      element_bytes_(size_of(element)),
      stage_(stage) {}

Index Packer::stage_bytes(const Format& format, Index side) {
  return (staged_rows + 1) * round_up(side * format.word_bytes, cache_line);
}

/// Packs a block that lies along its rows into panels. Rows that need converting pass through the
/// start of the stage.
void Packer::spread(const Matrix& from, Index k, Index cols, const Panels& to) const {
  const Index group = format_.group;
  const Index panel_bytes = to.cols * format_.word_bytes;
  Spread whole{from.data, from.row * element_bytes_, to.data,
               0,         cols * format_.word_bytes, panel_bytes,
               to.next};
  if (native_ && from.col == 1) {
    whole.groups = k / group;
    whole.ahead = ceil_div(prefetch_bytes, whole.row_bytes) * group * whole.from_row;
    spread_(whole);
  }
  const Index staged_bytes = cols * element_bytes_;
  for (Index word = whole.groups; word * group < k; ++word) {
    for (Index member = 0; member < group; ++member) {
      const Index row = word * group + member;
      std::byte* staged = stage_ + member * staged_bytes;
      row < k ? convert_(from.at(row, 0), from.col, staged, 1, cols)
              : void(std::memset(staged, 0, staged_bytes));
    }
    spread_({stage_, staged_bytes, to.data + word * panel_bytes, 1, whole.row_bytes, panel_bytes,
             to.next});
  }
}

void Packer::rows(const Matrix& from, Index rows, Index k, std::byte* to, Index to_row) const {
  const Index word_bytes = format_.word_bytes;
  Index filled = k * element_bytes_;
  if (lies_along_rows(from, rows, k)) {
    for (Index i = 0; i < rows; ++i) convert_(from.at(i, 0), from.col, to + i * to_row, 1, k);
  } else if (native_ && from.row == 1 && format_.group == 1) {
    transpose_(from.data, from.col * word_bytes, to, to_row, k, rows);
  } else {
    const Index staged_bytes = round_up(rows * word_bytes, cache_line);
    const Panels stage{stage_ + staged_bytes, staged_bytes / word_bytes, 0};
    const Index step = staged_rows * format_.group;
    for (Index done = 0; done < k; done += step) {
      const Index depth = std::min(step, k - done);
      spread(from.from(0, done).transposed(), depth, rows, stage);
      transpose_(stage.data, staged_bytes, to + done * element_bytes_, to_row,
                 ceil_div(depth, format_.group), rows);
    }
    filled = round_up(filled, word_bytes);
  }
  const Index padding = words_of(format_, k) * word_bytes - filled;
  for (Index i = 0; padding > 0 && i < rows; ++i) std::memset(to + i * to_row + filled, 0, padding);
}

void Packer::panels(const Matrix& from, Index k, Index cols, const Panels& to) const {
  const Index word_bytes = format_.word_bytes;
  const Index panel_row = to.cols * word_bytes;
  const Index words = ceil_div(k, format_.group);
  if (lies_along_rows(from, k, cols)) {
    spread(from, k, cols, to);
  } else {
    const bool in_place = native_ && from.row == 1 && k % format_.group == 0;
    const Index staged_row = words_of(format_, k) * word_bytes;
    for (Index col = 0; col < cols;) {
      const Index within = col % to.cols;
      const Index count =
          std::min({in_place ? to.cols : staged_rows, to.cols - within, cols - col});
      std::byte* target = to.data + col / to.cols * to.next + within * word_bytes;
      if (in_place) {
        transpose_(from.at(0, col), from.col * element_bytes_, target, panel_row, count, words);
      } else {
        for (Index j = 0; j < count; ++j)
          rows(from.from(0, col + j).transposed(), 1, k, stage_ + j * staged_row, 0);
        transpose_(stage_, staged_row, target, panel_row, count, words);
      }
      col += count;
    }
  }
  pad(k, cols, to);
}

void Packer::pad(Index k, Index cols, const Panels& to) const {
  const Index panel_row = to.cols * format_.word_bytes;
  const Index words = ceil_div(k, format_.group);
  const Index padding = (words_of(format_, k) - words) * panel_row;
  for (Index panel = 0; padding > 0 && panel * to.cols < cols; ++panel) {
    std::memset(to.data + panel * to.next + words * panel_row, 0, padding);
  }
}

}  // namespace matloom::cpu
