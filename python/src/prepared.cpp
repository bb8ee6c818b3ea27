#include "prepared.hpp"

#include <cstddef>
#include <utility>

#include "arrays/sparse.hpp"
#include "arrays/torch.hpp"
#include "core/fail.hpp"
#include "core/problem.hpp"
#include "devices.hpp"
#include "runtime/devices.hpp"
#include "sycl_order.hpp"
#include "types.hpp"
#include "work.hpp"

namespace matloom::python {
namespace {

/// The base of `matloom.SparseMatrix`. A product holds a reference to the matrix that it started
/// with. If a product holds it, `set_values` makes a new matrix and leaves that one alone. So only
/// the GIL is needed: nobody waits for a product, and a forked child inherits no lock. On a GPU a
/// matrix is never replaced, since a captured graph may point to it. There the streams order
/// products and new values.
class Prepared {
 public:
  /// Copies any sparse operand.
  explicit Prepared(nb::handle source) : shared_(std::make_shared<Shared>()) {
    Array x;
    read("the matrix", source, Use::input, x);
    if (!x.sparse) {
      fail(Error::Kind::type,
           "SparseMatrix takes a SciPy or CuPy sparse matrix or a PyTorch sparse tensor, "
           "not a dense ",
           class_of(source));
    }
    const auto* const other =
        x.library == &prepared_library() ? &nb::cast<const Prepared&>(source) : nullptr;
    void* const stream = other != nullptr ? other->latest_stream() : stream_of(x);
    shared_->queue = other != nullptr ? other->shared_->queue : x.library->queue_of(source);
    const UsingAllocator memory(x.library->allocator());
    const cpu::UsingTeam threads(team_of(x));
    const ReleasedGil released;
    shared_->matrix = std::make_shared<SparseMatrix>(x.sparse->operand, stream);
  }

  Prepared(SparseMatrix matrix, const Array& like, bool transpose)
      : shared_(std::make_shared<Shared>()), transpose_(transpose) {
    shared_->matrix = std::make_shared<SparseMatrix>(std::move(matrix));
    if (!on_gpu()) return;
    shared_->changed_by = like.library;
    shared_->queue = like.library->queue_of(like.owner);
  }

  Prepared(const Prepared& other, bool transpose)
      : shared_(other.shared_), transpose_(other.transpose_ != transpose) {}

  void lend(const char* what, Use use, Array& x) const {
    if (shared_->tracked && use == Use::input) check_gradient(what, shared_->tracked);
    x.sparse = {operand(), {}, shared_->matrix};
    outline_sparse(x);
  }

  /// What `RawArray.from_buffers` takes, but for the shape and the values' type.
  [[nodiscard]] nb::tuple arrays() const {
    const SparseOperand s = operand();
    const nb::object queue = shared_->queue;  // another thread may replace it
    void* const stream = latest_stream();
    if (on_gpu()) {
      const ReleasedGil released;
      matloom::synchronize(s.device, stream);
    }
    const auto bytes = [&](const void* data, Index count, DType type) {
      const auto size = static_cast<std::size_t>(count * size_of(type));
      if (!on_gpu() || size == 0) return nb::bytes(data, size);
      nb::bytes copy(nullptr, size);
      {
        const ReleasedGil released;
        matloom::transfer(PyBytes_AS_STRING(copy.ptr()), data, size, s.device, stream);
      }
      return copy;
    };
    return nb::make_tuple(s.format == SparseOperand::Format::csr, s.transpose, s.index_dtype,
                          bytes(s.row_data, row_data_size(s), s.index_dtype),
                          bytes(s.col_indices, s.entries, s.index_dtype),
                          bytes(s.values, s.entries, s.dtype));
  }

  void set_values(nb::handle values) {
    const char* const what = "the vector of values";
    Array given, converted;
    read(what, values, Use::input, given);
    if (given.sparse) refuse_as_dense(what, values);
    const DType type = shared_->matrix->dtype();
    const bool converts = given.view.dtype != type || given.view.conjugate || given.negated;
    if (converts) {
      check_cast("the values", given.view.dtype, type);
      given.library->cast(given, type, converted);
    }
    const Output& vector = (converts ? converted : given).view;
    const cpu::UsingTeam threads(team_of(given));
    if (on_gpu()) {
      void* const stream = stream_of(given);
      // It may wait for a thread that is making a layout, so the GIL is released.
      given.library->submit(given, {given.owner, converted.owner},
                            [&] { shared_->matrix->set_values(vector, stream); });
      given.library->release(vector.device);
      shared_->changed_by = given.library;
      shared_->queue = given.library->queue_of(given.owner);
    } else if (shared_->matrix.use_count() == 1) {
      shared_->matrix->set_values(vector);
    } else {
      shared_->matrix = std::make_shared<SparseMatrix>(shared_->matrix->with_values(vector));
    }
    shared_->tracked.reset();
  }

  [[nodiscard]] Prepared with_values(nb::handle values) const {
    Array given;
    read("the vector of values", values, Use::plain, given);
    const std::shared_ptr<const SparseMatrix> own = shared_->matrix;
    std::optional<SparseMatrix> made;
    on_stream_of(given, [&](void* stream) { made = own->with_values(given.view, stream); });
    return {std::move(made).value(), given, transpose_};
  }

  /// A new vector in the library of `model`.
  [[nodiscard]] nb::object values(nb::handle model) const {
    Array like, copy;
    read("the vector of values", model, Use::plain, like);
    const std::shared_ptr<const SparseMatrix> own = shared_->matrix;
    like.library->allocate({own->entries()}, own->dtype(), like, copy);
    on_stream_of(copy, [&](void* stream) { own->copy_values(copy.view, stream); });
    return like.library->finish(copy, model, model);
  }

  void track(nb::object values) { shared_->tracked = std::move(values); }
  [[nodiscard]] nb::object queue() const { return shared_->queue ? shared_->queue : nb::none(); }
  [[nodiscard]] DType type() const { return shared_->matrix->dtype(); }

  [[nodiscard]] nb::tuple shape() const {
    const SparseOperand s = operand();
    return s.transpose ? nb::make_tuple(s.cols, s.rows) : nb::make_tuple(s.rows, s.cols);
  }
  [[nodiscard]] Index entries() const { return shared_->matrix->entries(); }
  [[nodiscard]] nb::str device() const { return from_device(shared_->matrix->device()); }

 private:
  /// What a matrix shares with its transposes and shallow copies.
  struct Shared {
    std::shared_ptr<SparseMatrix> matrix;
    const Library* changed_by = nullptr;  ///< whose vector last gave new values on a GPU
    nb::object queue;    ///< on SYCL, that of those values or of the first ones; may be null
    nb::object tracked;  ///< the values, if they are a tensor that gradients are to reach
  };

  /// The threads for a pass over `x`.
  static const cpu::Team* team_of(const Array& x) {
    if (x.view.device != Device::cpu()) return nullptr;
    return x.library->team_for_entries(x.sparse ? x.sparse->operand.entries
                                                : static_cast<Index>(elements_of(x.view.shape)));
  }

  template <class Work>
  static void on_stream_of(const Array& x, Work work) {
    if (x.view.device == Device::cpu()) {
      const cpu::UsingTeam threads(team_of(x));
      return work(nullptr);
    }
    void* const stream = stream_of(x);
    x.library->submit(x, {x.owner}, [&] { work(stream); });
    x.library->release(x.view.device);
  }

  [[nodiscard]] bool on_gpu() const { return shared_->matrix->device() != Device::cpu(); }

  /// The stream that a copy of this matrix follows.
  [[nodiscard]] void* latest_stream() const {
    if (shared_->queue) return address_of_queue(shared_->queue);
    const Library* const library = shared_->changed_by;
    return library == nullptr ? nullptr : library->stream(shared_->matrix->device());
  }

  [[nodiscard]] SparseOperand operand() const {
    const SparseOperand& s = *shared_->matrix;
    return transpose_ ? transposed(s) : s;
  }

  std::shared_ptr<Shared> shared_;
  bool transpose_ = false;
};

class PreparedLibrary final : public Library {
 public:
  PreparedLibrary() : Library("matloom", false) {}

  void read(const char* what, nb::handle value, Use use, Array& x) const override {
    if (use > Use::pattern) refuse_as_dense(what, value);
    if (!nb::inst_ready(value)) refuse(what, " is a SparseMatrix that was never initialised");
    nb::inst_ptr<Prepared>(value)->lend(what, use, x);
  }
};

}  // namespace

const Library& prepared_library() {
  static const PreparedLibrary instance;
  return instance;
}

nb::object to_python(SparseMatrix matrix, const Array& like) {
  return nb::cast(Prepared(std::move(matrix), like, false));
}

void add_prepared(nb::module_& module) {
  nb::class_<Prepared>(module, "Prepared")
      .def(nb::init<nb::handle>(), nb::arg().none())
      .def(nb::init<const Prepared&, bool>())
      .def("_arrays", &Prepared::arrays)
      .def("_set_values", &Prepared::set_values, nb::arg().none())
      .def("_with_values", &Prepared::with_values, nb::arg().none())
      .def("_values", &Prepared::values)
      .def("_track", &Prepared::track)
      .def_prop_ro("_queue", &Prepared::queue)
      .def_prop_ro("_type", &Prepared::type)
      .def_prop_ro("device", &Prepared::device, R"(Where the matrix is, as "cpu" or "cuda:0".)")
      .def_prop_ro("shape", &Prepared::shape, "The numbers of rows and columns.")
      .def_prop_ro("nnz", &Prepared::entries, "The stored entries, duplicates included.");
}

}  // namespace matloom::python
