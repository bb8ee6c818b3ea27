// SciPy's sparse arrays and matrices, and those of pydata/sparse, which are read as SciPy's.
#include "arrays/sparse.hpp"

namespace matloom::python {
namespace {

/// SciPy allows spare room in the arrays after the last row.
void leave_out_room(SparseOperand& s) {
  if (s.format != SparseOperand::Format::csr || s.rows < 0) return;
  const Index used = last_row_start(s);
  if (used >= 0 && used < s.entries) s.entries = used;
}

class SciPy final : public Library {
 public:
  SciPy() : Library("SciPy", false) {}

  void read(const char* what, nb::handle value, Use use, Array& x) const override {
    if (use != Use::input) refuse_as_dense(what, value);
    const auto form = form_named(nb::str(attribute<"format">(value)).c_str());
    if (!form) {
      check_sparse_axes(what, to_dims(value.attr("shape")));
      x.copied = true;
      return read(what, to_csr(value), use, x);
    }
    read_sparse_attributes(what, value, *form, numpy_library(), x);
    leave_out_room(x.sparse->operand);
  }
};

class PyData final : public Library {
 public:
  PyData() : Library("pydata/sparse", false) {}

  void read(const char* what, nb::handle value, Use use, Array& x) const override {
    if (use != Use::input) refuse_as_dense(what, value);
    check_sparse_axes(what, to_dims(value.attr("shape")));
    x.copied = true;
    scipy_library().read(what, nb::module_::import_("matloom._formats").attr("from_pydata")(value),
                         use, x);
  }
};

}  // namespace

const Library& pydata_library() {
  static const PyData instance;
  return instance;
}

const Library& scipy_library() {
  static const SciPy instance;
  return instance;
}

}  // namespace matloom::python
