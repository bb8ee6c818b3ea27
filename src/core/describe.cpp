// Problems in words.
#include "core/fail.hpp"
#include "core/problem.hpp"

namespace matloom {

std::string describe(const Problem& p) {
  const int bits = p.packed && p.packed->groups != 0 ? p.packed->encoding.bits : 0;
  std::string line = text(p.a.type, " @ ", p.packed ? "packed " : "",
                          bits != 0 ? text("int", bits) : name_of(p.b.type), " -> ", p.c.type,
                          ", M=", p.m, " N=", p.n, " K=", p.k);
  const Index results = batch_count(p.batch) / p.epilogue.items_per_result();
  if (results > 1 || p.groups) line += text(p.groups ? ", groups " : ", batch ", results);
  if (is_scaled(p)) line += ", scales";
  if (p.epilogue.has_bias()) line += ", bias";
  if (p.epilogue.activation != Activation::none) line += text(", ", name_of(p.epilogue.activation));
  if (p.symmetry == Symmetry::symmetric) line += ", symmetric";
  if (p.symmetry == Symmetry::hermitian) line += ", Hermitian";
  if (p.epilogue.triangle != Triangle::full) line += ", one triangle";
  if (p.batch_invariant) line += ", batch-invariant";
  return text(line, ", on ", p.device);
}

std::string describe(const SparseProblem& p) {
  return text(p.matrix.transpose ? "transposed " : "",
              p.matrix.format == SparseOperand::Format::csr ? "CSR" : "COO", " with ",
              p.matrix.entries, " entries, ", describe(p.dense));
}

}  // namespace matloom
