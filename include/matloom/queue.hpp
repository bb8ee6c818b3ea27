// Queues, which run products in order while their caller goes on, and events, which say when.
#pragma once

#include <memory>
#include <type_traits>
#include <vector>

#include "matloom/arrays.hpp"
#include "matloom/detail/export.hpp"
#include "matloom/options.hpp"
#include "matloom/sparse_matrix.hpp"
#include "matloom/view.hpp"

namespace matloom {
namespace detail {
class Completion;
class JobQueue;
}  // namespace detail

/// The end of a queued product. Copies share their state, and may outlive the queue.
class MATLOOM_API Event {
 public:
  /// An event that has already succeeded.
  Event() = default;

  /// Whether the product has ended, well or badly. Does not block.
  [[nodiscard]] bool done() const;

  /// Blocks until the product has ended, and throws its error, if any, on every call.
  void wait() const;

 private:
  friend class Queue;
  std::shared_ptr<detail::Completion> completion_;
};

/// Runs products one after another on one device. Several threads may use a queue at a time.
///
/// When a product fails, those behind it may need its result. So all that were submitted before a
/// `wait` on this queue or its events threw the error do not run, and report that error too.
class MATLOOM_API Queue {
 public:
  /// On a GPU it owns a stream, and each product follows the default stream's work so far.
  explicit Queue(Device device);
  /// Borrows a stream of that device, as `Options::stream` takes it, which must outlive the queue.
  /// A product is on the stream when `matmul` returns, which waits for that and throws an error
  /// that prevents it.
  Queue(Device device, void* stream);
  Queue(Queue&& other) noexcept;
  /// First ends this queue as the destructor does.
  Queue& operator=(Queue&& other) noexcept(false);
  /// Waits for all products. Throws an error that no `wait` has thrown and no event is left to
  /// throw, unless another exception is on its way.
  ~Queue() noexcept(false);

  /// Submits `matloom::matmul(a, b, c, options)`, to run after this queue's earlier products and
  /// after `depends`, which may come from any queue. If one of those fails, so does this, with C
  /// untouched. Whatever can be refused without reading an element is refused here.
  ///
  /// The memory behind a view must last until the event is done. A `SparseMatrix` is kept alive.
  Event matmul(const Operand& a, const Operand& b, const Output& c, const Options& options = {},
               const std::vector<Event>& depends = {});
  Event matmul(const SparseOperand& a, const Operand& b, const Output& c,
               const Options& options = {}, const std::vector<Event>& depends = {});
  Event matmul(const Operand& a, const SparseOperand& b, const Output& c,
               const Options& options = {}, const std::vector<Event>& depends = {});
  Event matmul(const SparseMatrix& a, const Operand& b, const Output& c,
               const Options& options = {}, const std::vector<Event>& depends = {});
  Event matmul(const Operand& a, const SparseMatrix& b, const Output& c,
               const Options& options = {}, const std::vector<Event>& depends = {});
  template <detail::EigenSparse Matrix>
  Event matmul(const Matrix& a, const Operand& b, const Output& c, const Options& options = {},
               const std::vector<Event>& depends = {}) {
    return matmul(view_of(a), b, c, options, depends);
  }
  template <detail::EigenSparse Matrix>
  Event matmul(const Operand& a, const Matrix& b, const Output& c, const Options& options = {},
               const std::vector<Event>& depends = {}) {
    return matmul(a, view_of(b), c, options, depends);
  }
  /// A temporary Eigen matrix would be freed before the product runs: give it a name.
  template <class A, class B, class C = Output>
  requires detail::EigenTemporary<A> || detail::EigenTemporary<B> || detail::EigenTemporary<C> Event
  matmul(A&& a, B&& b, C&& c, const Options& options = {}, const std::vector<Event>& depends = {})
  = delete;

  /// Blocks until the products submitted so far have ended. Throws the error that stopped the
  /// queue, unless a `wait` on it or its events has already done so.
  void wait();

  [[nodiscard]] Device device() const;

 private:
  template <class A, class B>
  [[gnu::visibility("hidden")]] Event submit(const A& a, const B& b, const Output& c,
                                             const Options& options,
                                             const std::vector<Event>& depends,
                                             std::shared_ptr<const void> owner = {});
  [[nodiscard, gnu::visibility("hidden")]] detail::JobQueue& jobs() const;

  std::unique_ptr<detail::JobQueue> jobs_;
};

}  // namespace matloom
