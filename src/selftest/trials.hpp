// What `matloom selftest` runs on a device: a trial for each route, and the cases of each trial.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "selftest/cases.hpp"

namespace matloom::test {

/// A device to be tested.
struct Subject {
  Device device;
  const Backend* usual;                     ///< what runs a product that forces nothing
  const gpu::Platform* platform = nullptr;  ///< null for the CPU
  std::vector<const cpu::Isa*> isas{};      ///< for the CPU
  /// Whether to try fewer types and sizes. A matrix engine still gets all of its formats.
  bool brief = false;
  Index timed_side = 1024;  ///< of the square products that are timed
};

/// The cases of one route, which make one line of the report.
struct Trial {
  std::string name;
  Target target;
  /// Words that the description of a plan has if it takes this route. Other plans are not run.
  const char* mark = "";
  std::vector<Types> types{};
  /// The first has lines that every kernel reads in place. The others have ragged edges. A sparse
  /// trial has none.
  std::vector<BatchedSizes> shapes{};
  int tiles = 1;  ///< how many to force on a GPU; see `forced`
  Precision precision = Precision::full;
  const Backend* backend = nullptr;  ///< if not null, it runs every case, and nothing is forced
  int cases = 0;                     ///< for each of `types`
  bool encoded = false;              ///< its operands are packed, scaled, in groups or tensors
  bool sparse_results = false;       ///< its cases are those of `ResultChecks`
};

std::vector<Trial> trials_of(const Subject& subject);

/// A call, and the back ends that must each get it right.
struct Case {
  Call call;
  std::vector<Variant> variants{};
  std::shared_ptr<SparseArray> matrix{};  ///< what a sparse call borrows
};

/// `number`, which is below `trial.cases`, chooses what the case is about, and `seed` all else.
Case make_case(const Trial& trial, Types types, int number, std::uint64_t seed);

}  // namespace matloom::test
