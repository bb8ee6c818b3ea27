#include "arrays/sparse.hpp"

#include "core/fail.hpp"
#include "types.hpp"

namespace matloom::python {
namespace {

std::string invalid(const char* what, Form form) {
  constexpr const char* names[] = {"COO", "CSR", "CSC"};
  return text(what, " is not a valid ", names[static_cast<int>(form)], " matrix: ");
}

/// Whether the library can read this vector where it lies, as an array of `type`.
bool is_c_array(const Operand& vector, DType type) {
  return vector.dtype == type && (vector.strides[0] == 1 || vector.shape[0] <= 1);
}

/// The library takes one type for both arrays of indices.
DType common_index_type(const Operand& major, const Operand& minor) {
  return major.dtype == DType::i32 && minor.dtype == DType::i32 ? DType::i32 : DType::i64;
}

/// Replaces `vector` with a copy, unless it is already a C array of this type.
void require(Array& vector, DType type) {
  if (is_c_array(vector.view, type)) return;
  Array copy;
  vector.library->cast(vector, type, copy);
  vector = std::move(copy);
  vector.copied = true;
}

}  // namespace

std::optional<Form> form_named(std::string_view name) {
  if (name == "csr") return Form::csr;
  if (name == "csc") return Form::csc;
  return name == "coo" ? std::optional(Form::coo) : std::nullopt;
}

void check_sparse_axes(const char* what, const Dims& shape) {
  if (shape.size() != 2) refuse(what, " is sparse, so it must have 2 axes, not the shape ", shape);
}

void check_sparse_arrays(const char* what, Form form, const Dims& shape, const Output& major,
                         const Output& minor, const Output& values) {
  for (const Output* indices : {&major, &minor}) {
    if (kind_of(indices->dtype) != Kind::integer) {
      fail(Error::Kind::type, invalid(what, form), "it has indices of the type ",
           long_name(indices->dtype));
    }
    if (indices->device != values.device) {
      refuse(invalid(what, form), "its arrays are on ", indices->device, " and ", values.device);
    }
  }
  if (major.shape.size() != 1 || minor.shape.size() != 1 || values.shape.size() != 1) {
    refuse(invalid(what, form), "its arrays have the shapes ", major.shape, ", ", minor.shape, ", ",
           values.shape, ", and must be vectors");
  }
  const bool by_column = form == Form::csc;
  if (const Index count = shape[by_column ? 1 : 0];
      form != Form::coo && major.shape[0] - 1 != count) {
    const char* line = by_column ? "column" : "row";
    refuse(invalid(what, form), "its ", line, " pointer has ", major.shape[0], " entries, but ",
           count, " ", line, "s need ", static_cast<std::uint64_t>(count) + 1);
  }
  struct Length {
    const char* name;
    Index entries;
  };
  const std::array<Length, 3> lengths{
      {{by_column ? "row index" : "column index", minor.shape[0]},
       {"value", values.shape[0]},
       {"row index", (form == Form::coo ? major : minor).shape[0]}}};
  const Length shortest = std::ranges::min(lengths, {}, &Length::entries);
  const Length longest = std::ranges::max(lengths, {}, &Length::entries);
  if (shortest.entries != longest.entries) {
    refuse(invalid(what, form), "entry ", shortest.entries, " has a ", longest.name, " but no ",
           shortest.name, ", as their arrays have the lengths ", longest.entries, " and ",
           shortest.entries);
  }
}

std::optional<SparseOperand> borrow_sparse(Form form, const Dims& shape, const Operand& major,
                                           const Operand& minor, const Operand& values) {
  SparseOperand s;
  s.index_dtype = common_index_type(major, minor);
  if (!is_c_array(major, s.index_dtype) || !is_c_array(minor, s.index_dtype) ||
      !is_c_array(values, values.dtype)) {
    return std::nullopt;
  }
  s.format = form == Form::coo ? SparseOperand::Format::coo : SparseOperand::Format::csr;
  s.transpose = form == Form::csc;
  s.dtype = values.dtype;
  s.rows = shape[s.transpose ? 1 : 0];
  s.cols = shape[s.transpose ? 0 : 1];
  s.entries = values.shape[0];
  s.row_data = major.data;
  s.col_indices = minor.data;
  s.values = values.data;
  s.device = values.device;
  return s;
}

void assemble_sparse(const char* what, Form form, const Dims& shape, Array& major, Array& minor,
                     Array& values, Array& x) {
  check_sparse_axes(what, shape);
  check_sparse_arrays(what, form, shape, major.view, minor.view, values.view);
  const DType index_type = common_index_type(major.view, minor.view);
  require(major, index_type);
  require(minor, index_type);
  require(values, values.view.dtype);
  const SparseOperand s = borrow_sparse(form, shape, major.view, minor.view, values.view).value();
  x.copied |= major.copied || minor.copied || values.copied;
  x.sparse = {s, {std::move(major.owner), std::move(minor.owner), std::move(values.owner)}, {}};
  outline_sparse(x);
}

void read_sparse_attributes(const char* what, nb::handle matrix, Form form, const Library& library,
                            Array& x) {
  const auto read_array = [&](const nb::object& value, Array& array) {
    array.library = &library;
    library.read(what, value, Use::plain, array);
  };
  Array major, minor, values;
  const bool listed = form == Form::coo;
  read_array(listed ? attribute<"row">(matrix) : attribute<"indptr">(matrix), major);
  read_array(listed ? attribute<"col">(matrix) : attribute<"indices">(matrix), minor);
  read_array(attribute<"data">(matrix), values);
  assemble_sparse(what, form, to_dims(attribute<"shape">(matrix)), major, minor, values, x);
}

nb::object to_csr(nb::handle matrix) {
  return nb::module_::import_("matloom._formats").attr("to_csr")(matrix);
}

void outline_sparse(Array& x) {
  const SparseOperand& s = x.sparse->operand;
  x.view.dtype = s.dtype;
  x.view.device = s.device;
  x.view.shape = s.transpose ? Dims{s.cols, s.rows} : Dims{s.rows, s.cols};
}

}  // namespace matloom::python
