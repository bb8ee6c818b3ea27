// The size of a product, for choices that need only its order of magnitude.
#pragma once

#include "arrays/library.hpp"

namespace matloom::python {

inline double elements_of(const Dims& shape) {
  double count = 1;
  for (const Index extent : shape) count *= static_cast<double>(extent);
  return count;
}

inline double elements_of(const Array& x) {
  return x.sparse ? static_cast<double>(x.sparse->operand.entries) : elements_of(x.view.shape);
}

/// For two sparse matrices, if B's rows were equally long.
inline double work_of_pair(const Array& a, const Array& b) {
  const auto rows = static_cast<double>(a.view.shape[0]), k = static_cast<double>(b.view.shape[0]);
  return elements_of(a) * (1 + elements_of(b) / std::max(k, 1.0)) + elements_of(b) + rows + k;
}

/// About the number of multiply-adds, and no less than the elements that are read or written.
inline double work_of(const Array& a, const Array& b, const Output& c) {
  const double results = elements_of(c.shape);
  const auto at_least_one = [](Index x) { return static_cast<double>(std::max<Index>(x, 1)); };
  if (!a.sparse && !b.sparse) return at_least_one(a.view.shape.back()) * results;
  if (a.sparse && b.sparse) return work_of_pair(a, b) + results;
  const Array &sparse = a.sparse ? a : b, &dense = a.sparse ? b : a;
  const double vectors = results / at_least_one(sparse.view.shape[a.sparse ? 0 : 1]);
  return elements_of(sparse) * vectors + elements_of(dense) + results;
}

}  // namespace matloom::python
