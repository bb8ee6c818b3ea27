// One call of a PyTorch product, below autograd and autocast: `beta * addend + alpha * a @ b`.
#pragma once

#include <optional>

#include "accelerate/request.hpp"
#include "matloom/options.hpp"
#include "torch/abi.hpp"
#include "torch/dispatcher.hpp"

namespace matloom::python::accelerate {

inline constexpr const char* listed_pair = "torch._sparse_sparse_matmul";

/// Whether the user has let PyTorch round the inputs of an f32 product to TF32 or bf16.
bool may_round_inputs(Device device);

struct TorchArguments {
  const char* name;
  int a_rank, b_rank;
  const torch::Tensor& a;
  const torch::Tensor& b;
  const torch::Tensor* out = nullptr;
  const torch::Tensor* addend = nullptr;  ///< if set, so are `beta` and `alpha`
  const torch::Number* beta = nullptr;
  const torch::Number* alpha = nullptr;
};

class TorchCall {
 public:
  /// Reads the call and judges it.
  explicit TorchCall(const TorchArguments& call);

  /// If the verdict is ours, multiplies into `out` or else into `result`. Returns false if the host
  /// must multiply.
  bool run();

  Request request;
  Verdict verdict;
  std::optional<torch::Tensor> result;

 private:
  /// For two sparse matrices.
  bool read_pair();
  bool multiply_pair();
  bool read_operands();
  bool outline_sparse(const torch::Tensor& matrix);
  bool borrow_matrix(const torch::Tensor& matrix);
  bool read_addend();
  void multiply();

  const TorchArguments& call_;
  Output a_{nullptr, DType::f32, {}, {}}, b_ = a_, c_ = a_, addend_ = a_;
  Options options_;
  const torch::Tensor* sparse_ = nullptr;  ///< the sparse operand, if there is one
  std::optional<torch::SparseTensors> tensors_;
  SparseOperand matrix_;
};

/// Finds what `TorchCall` needs of PyTorch. It needs the GIL.
void prepare_torch_calls();

}  // namespace matloom::python::accelerate
