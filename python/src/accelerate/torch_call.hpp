// One call of a PyTorch product, below autograd and autocast: `beta * addend + alpha * a @ b`.
#pragma once

#include <optional>

#include "accelerate/request.hpp"
#include "matloom/options.hpp"
#include "torch/abi.hpp"
#include "torch/dispatcher.hpp"

namespace matloom::python::accelerate {

struct TorchCall {
  const char* name;
  int a_rank, b_rank;
  const torch::Tensor& a;
  const torch::Tensor& b;
  const torch::Tensor* out = nullptr;
  const torch::Tensor* addend = nullptr;  ///< and with it the two numbers
  const torch::Number* beta = nullptr;
  const torch::Number* alpha = nullptr;
};

class TorchProduct {
 public:
  /// Reads the call and judges it.
  explicit TorchProduct(const TorchCall& call);

  /// Multiplies if that is ours to do, into `out` or else `result`. False if the host must.
  bool run();

  Product product;
  Verdict verdict;
  std::optional<torch::Tensor> result;

 private:
  bool read_operands();
  bool outline_sparse(const torch::Tensor& matrix);
  bool borrow_matrix(const torch::Tensor& matrix);
  bool read_addend();
  void multiply();

  const TorchCall& call_;
  Output a_{nullptr, DType::f32, {}, {}}, b_ = a_, c_ = a_, addend_ = a_;
  Options options_;
  const torch::Tensor* sparse_ = nullptr;  ///< the operand that is
  std::optional<torch::SparseParts> parts_;
  SparseOperand matrix_;
};

/// Finds what `TorchProduct` needs of PyTorch. It needs the GIL.
void prepare_torch_products();

}  // namespace matloom::python::accelerate
