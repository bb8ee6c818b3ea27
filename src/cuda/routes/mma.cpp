#include "cuda/routes/mma.hpp"

namespace matloom::cuda {

bool mma_has(DType /*format*/, Precision /*precision*/, const Gpu& /*gpu*/) { return false; }

bool mma_reads(const Input& input, Precision /*precision*/) {
  return input.runs_along_k(chunk_bytes);
}

MmaArguments plan_mma(const Problem& /*p*/, const Gpu& /*gpu*/, Force /*force*/) { return {}; }

std::string describe(const MmaArguments& /*args*/) { return "cuda mma kernel"; }

}  // namespace matloom::cuda
