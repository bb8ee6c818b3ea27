// Feeds the kernels of kernels.hpp, and compares every byte that they could have written with an
// exact reference.
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <random>

#include "matrix.hpp"

namespace matloom::test {
namespace {

// Gaps and guards of 16 keep lines aligned to 16 bytes, which a GPU's widest loads need.
constexpr Placement placements[] = {
    {"dense", 1, 0, 0},        {"padded", 1, 16, 64},
    {"odd stride", 1, 3, 64},  {"misaligned", 1, 16, 65},
    {"even stride", 1, 2, 66}, {"negative stride", -1, 16, 64},
    {"zero stride", 0, 0, 64}, {"negative, odd and misaligned", -1, 1, 67}};
constexpr Placement dense = placements[0], padded = placements[1];

constexpr std::ptrdiff_t beyond_int = std::ptrdiff_t{1} << 32;
constexpr Bounds whole = {"unchecked", false, {2, 0}, {2, 0}};
constexpr Bounds edges[] = {{"exact", true, {2, 0}, {2, 0}},
                            {"oversize", true, {0, beyond_int}, {2, 1}},
                            {"a row short", true, {2, -1}, {0, beyond_int}},
                            {"a column short", true, {2, 5}, {2, -1}},
                            {"a corner", true, {1, 1}, {1, -1}},
                            {"one element", true, {0, 1}, {0, 1}},
                            {"no rows", true, {0, 0}, {2, 0}},
                            {"negative columns", true, {2, 0}, {0, -3}}};

/// Loads and stores are bounded in turn, so that what a bounded load zeroes is seen.
struct Setting {
  Placement placement;
  Bounds loads, stores;
};

std::vector<Setting> settings() {
  std::vector<Setting> all;
  for (const Placement& placement : placements) all.push_back({placement, whole, whole});
  for (std::size_t i = 0; i < std::size(edges); ++i) {
    all.push_back({i % 2 == 0 ? dense : placements[7], edges[i], whole});
    all.push_back({placements[1 + i % 5], whole, edges[i]});
  }
  return all;
}

using Elements = std::function<double(int row, int column)>;

void set_all(Matrix& matrix, const Elements& element) {
  for (int i = 0; i < matrix.tile().rows; ++i) {
    for (int j = 0; j < matrix.tile().columns; ++j) matrix.set(i, j, element(i, j));
  }
}

Elements elements_of(const Matrix& matrix) {
  return [&matrix](int i, int j) { return matrix.get(i, j); };
}

/// One run of a kernel. Matrices are added in the order of its accesses.
class Trial {
 public:
  Trial(const Check& check, const Setting& setting, Step step)
      : check_(check), setting_(setting), step_(step) {
    expected_.reserve(Job::most);
  }

  const Matrix& input(const TileInfo& tile, const Elements& element) {
    set_all(expected_.emplace_back(tile, setting_.placement, setting_.loads), element);
    actual_.push_back(expected_.back());
    return expected_.back();
  }
  /// Without elements, it must stay untouched.
  void output(const TileInfo& tile, const Elements& element) {
    const bool overlaps = setting_.placement.direction == 0;
    output(Matrix(tile, overlaps ? padded : setting_.placement, setting_.stores), element);
  }
  void output(const Matrix& blank, const Elements& element) {
    actual_.push_back(blank);
    expected_.push_back(blank);
    if (element) set_all(expected_.back(), element);
  }
  /// The last output's elements may be anything; its guards may not.
  void ignore_last() { ignore_last_ = true; }

  bool passes() {
    Job job{step_, {}};
    for (std::size_t i = 0; i < actual_.size(); ++i) job.at[i] = actual_[i].access();
    check_.run(job);
    if (ignore_last_) {
      for (Matrix* last : {&actual_.back(), &expected_.back()}) {
        set_all(*last, [](int, int) { return 0; });
      }
    }
    for (std::size_t i = 0; i < actual_.size(); ++i) {
      const std::string difference = actual_[i].difference_from(expected_[i]);
      if (difference.empty()) continue;
      ADD_FAILURE() << describe() << "\naccess " << i << ": " << difference;
      return false;
    }
    return true;
  }

 private:
  [[nodiscard]] std::string describe() const {
    testing::Message text;
    text << name_of(check_.arch);
    for (const TileInfo& tile : check_.tiles) {
      if (tile.rows == 0) continue;
      text << ", " << name_of(tile.type) << ' ' << tile.rows << 'x' << tile.columns
           << (tile.layout == Layout::row_major ? " by rows" : " by columns");
    }
    text << "\nstep " << static_cast<int>(step_) << ", " << setting_.placement.name << ", loads "
         << setting_.loads.name << ", stores " << setting_.stores.name;
    return text.GetString();
  }

  const Check& check_;
  const Setting& setting_;
  Step step_;
  bool ignore_last_ = false;
  std::vector<Matrix> actual_, expected_;
};

using Random = std::mt19937;

double between(Random& random, std::int64_t low, std::int64_t high) {
  return static_cast<double>(low + static_cast<std::int64_t>(random() % (high - low + 1)));
}

constexpr std::uint32_t below_tf32 = 0x1fff;

/// Integers up to `limit`, whose sums are exact. Bytes take their whole range, i32 lies where sums
/// wrap, and tf32 has bits that `mad` must ignore, and would notice if it rounded them.
Elements terms(Random& random, TileType type, int limit) {
  return [&random, type, limit](int, int) -> double {
    if (type == TileType::i32) {
      return converted(type, type, 0x1p31 + between(random, -30000, 30000));
    }
    if (is_integer(type)) return converted(type, type, between(random, 0, 255));
    const auto value = static_cast<float>(between(random, -limit, limit));
    if (type != TileType::tf32 || value == 0) return value;
    const std::uint32_t junk = random() & below_tf32;
    return std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) | junk);
  };
}

/// The matrix as `mad` reads it, row by row.
std::vector<double> factors(const Matrix& matrix) {
  std::vector<double> all;
  for (int i = 0; i < matrix.tile().rows; ++i) {
    for (int j = 0; j < matrix.tile().columns; ++j) {
      const double x = matrix.get(i, j);
      const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(x)) & ~below_tf32;
      all.push_back(matrix.tile().type == TileType::tf32 ? std::bit_cast<float>(bits) : x);
    }
  }
  return all;
}

bool product_passes(const Check& check, const Setting& setting, Step step, Random& random) {
  const TileInfo *tiles = check.tiles, &sums = tiles[3];
  // f16 holds the integers up to 2048, and bf16 those up to 256.
  const int limit = sums.type == TileType::f16 ? 9 : 120;
  Trial trial(check, setting, step);
  const Matrix& a = trial.input(tiles[0], terms(random, tiles[0].type, limit));
  const Matrix& b = trial.input(tiles[1], terms(random, tiles[1].type, limit));
  const Matrix& c = trial.input(tiles[2], terms(random, tiles[2].type, 700));
  const std::vector<double> left = factors(a), right = factors(b);
  const Elements d = [&](int i, int j) {
    const int depth = tiles[0].columns;
    double sum = c.get(i, j);
    for (int k = 0; k < depth; ++k) sum += left[i * depth + k] * right[k * sums.columns + j];
    return converted(sums.type, sums.type, sum);
  };
  trial.output(tiles[0], elements_of(a));
  trial.output(tiles[1], elements_of(b));
  trial.output(tiles[2], step == Step::mad ? elements_of(c) : d);
  trial.output(sums, step == Step::mad ? d : nullptr);
  return trial.passes();
}

/// The limits of each type, ties, and numbers so near a tie that rounding twice goes wrong.
std::vector<double> hard_numbers() {
  std::vector<double> all = {std::numeric_limits<double>::quiet_NaN()};
  for (const double x : {0.0,
                         0.75,
                         1.5,
                         127.0,
                         127.5,
                         128.0,
                         129.0,
                         255.0,
                         255.5,
                         256.0,
                         65504.0,
                         65519.999999,
                         65520.0,
                         0x1p31 - 128,
                         0x1p31 - 1,
                         0x1p31,
                         0x1p31 + 1,
                         0x1p24 + 1,
                         0x1p30 + 0x1p22 + 1,
                         0x1.fffffep127,
                         1e300,
                         1e-300,
                         HUGE_VAL}) {
    all.insert(all.end(), {x, -x});
  }
  for (const double tie : {1 + 0x1p-8, 1 + 0x3p-8, 1 + 0x1p-11, 1 + 0x3p-11, 0x1p-25, 0x3p-134}) {
    for (const double nudge : {0.0, 0x1p-40, -0x1p-40, 0x1p-22}) {
      all.insert(all.end(), {tie * (1 + nudge), -tie * (1 + nudge)});
    }
  }
  return all;
}

bool conversion_passes(const Check& check, const Setting& setting, Random& random) {
  static const std::vector<double> hard = hard_numbers();
  const TileType from = check.tiles[0].type, to = check.tiles[1].type;
  Trial trial(check, setting, Step::convert);
  const Matrix& source = trial.input(check.tiles[0], [&](int, int) {
    const double x =
        random() % 2 == 0 ? hard[random() % hard.size()] : between(random, -300000, 300000) / 999;
    return converted(from == TileType::tf32 ? TileType::f32 : from, TileType::f64, x);
  });
  trial.output(check.tiles[1], [&](int i, int j) { return converted(to, from, source.get(i, j)); });
  return trial.passes();
}

bool elementwise_passes(const Check& check, const Setting& setting, Step step, Random& random) {
  const TileInfo& tile = check.tiles[0];
  Trial trial(check, setting, step);
  const Matrix& x = trial.input(tile, [&](int, int) { return between(random, 1, 26); });
  trial.output(tile, [&](int i, int j) -> double {
    if (step == Step::fill_zero) return 0;
    if (step == Step::fill) return fill_value;
    return x.get(i, j) + (step == Step::apply ? 1 : step == Step::apply_at ? mark(i, j) : 0);
  });
  const int rows = step == Step::packed ? 2 : tile.rows;
  const int columns = step == Step::packed ? tile.packed_size : tile.columns;
  trial.output(Matrix({tile.type, rows, columns, Layout::row_major, 0}, {"", 1, 0, 64}, whole),
               step == Step::apply_const ? elements_of(x) : nullptr);
  if (step == Step::packed) trial.ignore_last();
  return trial.passes();
}

/// Stops at the kernel's first failure.
void verify_one(const Check& check) {
  Random random(1);
  const std::vector<Setting> all = settings();
  if (check.kind == Check::Kind::elementwise) {
    for (const Step step : {Step::fill_zero, Step::fill, Step::apply, Step::apply_at,
                            Step::apply_const, Step::packed, Step::construct, Step::assign}) {
      // An AMX tile starts in its register after a whole load, and in memory after a partial one.
      for (const Setting& setting : {all[1], Setting{padded, edges[3], whole}}) {
        if (!elementwise_passes(check, setting, step, random)) return;
      }
    }
    return;
  }
  for (const Setting& setting : all) {
    if (check.kind == Check::Kind::conversion) {
      if (!conversion_passes(check, setting, random)) return;
    } else {
      if (!product_passes(check, setting, Step::mad, random)) return;
      if (check.tiles[2].type != check.tiles[3].type) continue;
      if (!product_passes(check, setting, Step::mad_in_place, random)) return;
    }
  }
}

}  // namespace

void verify(const Checks& checks) {
  ASSERT_FALSE(checks.empty());
  for (const Check& check : checks) verify_one(check);
}

}  // namespace matloom::test
