// Matrices in poisoned memory, and reference conversions.
#include "matrix.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <sstream>

#include "matloom/half.hpp"

namespace matloom::test {
namespace {

constexpr std::byte poison{0xff};

/// Calls `body` with a zero of the type's form in memory.
template <class Body>
auto with_value(TileType type, Body body) {
  switch (type) {
    case TileType::i8: return body(std::int8_t{});
    case TileType::u8: return body(std::uint8_t{});
    case TileType::i32: return body(std::int32_t{});
    case TileType::f16: return body(f16{});
    case TileType::bf16: return body(bf16{});
    case TileType::f64: return body(double{});
    default: return body(float{});
  }
}

int size_of(TileType type) {
  return with_value(type, [](auto x) { return static_cast<int>(sizeof x); });
}

/// To a format of `digits` bits whose normal numbers are from 2^(1 - `top`) to below 2^(`top` + 1).
double rounded(double value, int digits, int top, bool ties_away = false) {
  if (value == 0 || !std::isfinite(value)) return value;
  const double unit = std::ldexp(1.0, std::max(std::ilogb(value), 1 - top) + 1 - digits);
  const double near = (ties_away ? std::round(value / unit) : std::nearbyint(value / unit)) * unit;
  return std::abs(near) < std::ldexp(2.0, top) ? near : std::copysign(HUGE_VAL, value);
}

}  // namespace

bool is_integer(TileType type) {
  return type == TileType::i8 || type == TileType::u8 || type == TileType::i32;
}

double converted(TileType to, TileType from, double value) {
  if (to == TileType::f16) return rounded(value, 11, 15);
  if (to == TileType::bf16) return rounded(value, 8, 127);
  if (to == TileType::tf32) return rounded(value, 11, 127, true);
  if (to == TileType::f32) return rounded(value, 24, 127);
  if (to == TileType::f64) return value;
  const double count = std::ldexp(1.0, 8 * size_of(to));
  const double lowest = to == TileType::u8 ? 0 : -count / 2;
  if (is_integer(from)) return value - count * std::floor((value - lowest) / count);
  return std::isnan(value) ? 0 : std::clamp(std::trunc(value), lowest, lowest + count - 1);
}

Matrix::Matrix(const TileInfo& tile, const Placement& placement, const Bounds& bounds)
    : tile_(tile), size_(size_of(tile.type)) {
  access_.bounded = bounds.checked;
  access_.rows = tile.rows * bounds.rows.halves / 2 + bounds.rows.more;
  access_.columns = tile.columns * bounds.columns.halves / 2 + bounds.columns.more;
  std::ptrdiff_t lines = std::clamp<std::ptrdiff_t>(access_.rows, 0, tile.rows);
  std::ptrdiff_t length = std::clamp<std::ptrdiff_t>(access_.columns, 0, tile.columns);
  if (tile.layout == Layout::column_major) std::swap(lines, length);
  access_.stride = placement.direction * (length + placement.gap);
  const std::ptrdiff_t reach = std::max<std::ptrdiff_t>(lines - 1, 0) * std::abs(access_.stride);
  const std::ptrdiff_t span = lines > 0 && length > 0 ? reach + length : 0;
  access_.origin = (placement.guard + (access_.stride < 0 && span > 0 ? reach : 0)) * size_;
  access_.bytes = (span + 2 * placement.guard) * size_;
  bytes_.assign(access_.bytes, poison);
}

Access Matrix::access() {
  access_.block = bytes_.data();
  return access_;
}

bool Matrix::inside(int row, int column) const {
  return row < access_.rows && column < access_.columns;
}

std::ptrdiff_t Matrix::index_of(int row, int column) const {
  if (tile_.layout == Layout::column_major) std::swap(row, column);
  return access_.origin / size_ + row * access_.stride + column;
}

double Matrix::at(std::ptrdiff_t index) const {
  return with_value(tile_.type, [&](auto x) {
    std::memcpy(&x, &bytes_[index * size_], sizeof x);
    return static_cast<double>(x);
  });
}

double Matrix::get(int row, int column) const {
  return inside(row, column) ? at(index_of(row, column)) : 0;
}

void Matrix::set(int row, int column, double value) {
  if (!inside(row, column)) return;
  with_value(tile_.type, [&](auto x) {
    x = static_cast<decltype(x)>(value);
    std::memcpy(&bytes_[index_of(row, column) * size_], &x, sizeof x);
  });
}

std::string Matrix::difference_from(const Matrix& expected) const {
  if (bytes_ == expected.bytes_) return "";
  const std::vector<std::byte> poisoned(size_, poison);
  const auto same = [&](const std::byte* x, const std::byte* y) {
    return std::memcmp(x, y, size_) == 0;
  };
  for (std::ptrdiff_t i = 0; i < access_.bytes / size_; ++i) {
    const std::byte *got = &bytes_[i * size_], *wanted = &expected.bytes_[i * size_];
    const bool written = !same(got, poisoned.data()) && !same(wanted, poisoned.data());
    if (same(got, wanted) || (written && std::isnan(at(i)) && std::isnan(expected.at(i)))) continue;
    std::ostringstream text;
    text.precision(17);
    text << "element " << i - access_.origin / size_ << " at stride " << access_.stride << " is "
         << at(i) << ", not " << expected.at(i);
    return text.str();
  }
  return "";
}

}  // namespace matloom::test
