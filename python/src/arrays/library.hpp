// An array of any library, and what an array library must provide. Each library has one adapter,
// which fills an `Array`; everything after that is the same for all.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "core/allocator.hpp"
#include "cpu/executor/team.hpp"
#include "interpreter.hpp"
#include "matloom/sparse_matrix.hpp"

namespace matloom::python {

class Library;

/// The arrays of a sparse operand, and what keeps them alive whatever other threads do to it.
struct SparseArrays {
  SparseOperand operand;
  std::array<nb::object, 3> owners;
  std::shared_ptr<const SparseMatrix> matrix;  ///< instead of `owners`
};

struct Array {
  const Library* library = nullptr;
  /// For a sparse matrix only the type, the shape and the device are set.
  Output view{nullptr, DType::f64, {}, {}};
  std::optional<SparseArrays> sparse;
  bool negated = false;  ///< each element is to be read with the other sign
  bool copied = false;   ///< `view` or `sparse` is a copy of the caller's memory
  nb::object owner;      ///< the library's array whose memory `view` describes
  nb::object original;   ///< if `out` was copied, the array that the copy goes back to
};

/// An argument, with its name for messages.
struct Named {
  const char* what;
  const Array* array;
};

enum class Use : std::uint8_t {
  input,
  pattern,  ///< a `SparseMatrix` whose values are not read
  plain,    ///< an input that is dense, may have no axes, and gets no lazy flags
  output,   ///< the same, and writable
};

/// The adapter of one array library. `what` is an argument's name, for messages.
///
/// A library that `leads` provides the stream and makes the result. If neither operand's library
/// leads, the result is a NumPy array.
class Library {
 public:
  Library(const char* title, bool has_priority) : name(title), leads(has_priority) {}

  /// Describes `value`, or a copy if its elements cannot be addressed where they are.
  virtual void read(const char* what, nb::handle value, Use use, Array& array) const = 0;

  /// Of two of its arrays on one device, the one that a new result is to be like. Refuses them if
  /// they cannot meet in a product.
  [[nodiscard]] virtual Named leader(Named x, Named /*y*/) const { return x; }

  /// Makes a C-contiguous array where `like` is. By default it is NumPy's.
  virtual void allocate(const Dims& shape, DType type, const Array& like, Array& array) const;

  /// Copies an array of one shape, or a number, into `target`, with a cast that has been checked.
  virtual void assign(nb::handle target, nb::handle source) const;

  /// A contiguous copy of this type, without lazy flags.
  virtual void cast(const Array& source, DType type, Array& copy) const;

  /// A new result as the caller is to see it, given the caller's operands.
  virtual nb::object finish(Array& result, nb::handle /*a*/, nb::handle /*b*/) const {
    return result.owner;
  }

  /// Called when `out` has been changed.
  virtual void written(nb::handle /*out*/) const {}

  /// The threads that the library itself would run this product on, if it has any.
  virtual const cpu::Team* team(const Array& /*a*/, const Array& /*b*/, const Output& /*c*/) const {
    return nullptr;
  }

  /// The same for work on so many entries of a sparse matrix.
  [[nodiscard]] const cpu::Team* team_for_entries(Index count) const {
    Array outline;  // of a sparse matrix times a vector
    outline.sparse.emplace();
    outline.view.shape = {count};
    return team(outline, outline, outline.view);
  }

  // The rest is called for GPUs only.

  /// The current stream of CUDA or HIP.
  [[nodiscard]] virtual void* stream(Device /*device*/) const { return nullptr; }

  /// The `dpctl.SyclQueue` that an array belongs to, in place of a current stream. Null if none.
  [[nodiscard]] virtual nb::object queue_of(nb::handle /*array*/) const { return {}; }

  /// Calls `work` without the GIL. It puts commands on the stream of `leader` that use the memory
  /// of `owners`, some of which may be null.
  virtual void submit(const Array& leader, std::initializer_list<nb::handle> owners,
                      const std::function<void()>& work) const;

  /// A context manager in which new arrays belong to `stream`.
  [[nodiscard]] virtual nb::object on_stream(Device device, void* stream) const;

  /// Where workspace comes from, and whether the library's arrays are surely where it says.
  [[nodiscard]] virtual Allocator* allocator() const { return nullptr; }
  [[nodiscard]] virtual Pointers pointers() const { return Pointers::checked; }

  /// Has the library give up its unused memory if the GPU has less than `bytes` free.
  virtual void make_room(std::size_t /*bytes*/, Device /*device*/) const {}

  /// Called before arrays are let go that work on `stream` may still be using.
  virtual void release(Device /*device*/) const {}

  /// Returns what a queue must hold so that the memory of `owner` outlives a product. On a GPU it
  /// also tells the library's allocator that the current stream and `lender` use that memory, so
  /// that it is not reused too early.
  [[nodiscard]] virtual nb::object pin(nb::handle owner, nb::handle /*lender*/) const {
    return nb::borrow(owner);
  }

  const char* const name;
  const bool leads;

 protected:
  ~Library() = default;
};

const Library& numpy_library();
const Library& scipy_library();
/// The adapter for pydata/sparse.
const Library& pydata_library();
const Library& dlpack_library();
const Library& jax_library();
const Library& cupy_library();
const Library& torch_library();
/// The adapter for dpnp and dpctl.
const Library& usm_library();
/// The adapter for `SparseMatrix`.
const Library& prepared_library();
/// The adapter for `PackedMatrix`.
const Library& packed_library();
/// The adapter for the arrays that the command line and pickles bring to a GPU.
const Library& raw_library();

/// Recognises an argument's library, without importing one that the caller has not.
const Library& library_of(nb::handle value);

inline void read(const char* what, nb::handle value, Use use, Array& array) {
  array.library = &library_of(value);
  array.library->read(what, value, use, array);
}

/// For `Options::stream`. It lasts as long as the array.
void* stream_of(const Array& x);
/// The same for work that does not go through `Library::submit`.
void* followed_stream_of(const Array& x);

[[noreturn]] void refuse_as_dense(const char* what, nb::handle value);

/// An allocator that serves its library's current stream, and leaves others to matloom's own pool.
class LibraryAllocator : public Allocator {
 public:
  explicit LibraryAllocator(const Library& library) : library_(library) {}
  [[nodiscard]] Buffer allocate(std::size_t bytes, Device device, void* stream) override;

 private:
  [[nodiscard]] virtual Buffer allocate_on_current(std::size_t bytes, Device device) = 0;

  const Library& library_;
};

}  // namespace matloom::python
