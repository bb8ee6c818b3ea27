#include "packed.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/vector.h>

#include <vector>

#include "arrays/library.hpp"
#include "core/checks.hpp"
#include "core/fail.hpp"
#include "cpu/backend.hpp"
#include "cpu/packed.hpp"
#include "cpu/scratch.hpp"
#include "devices.hpp"
#include "runtime/devices.hpp"
#include "runtime/packed.hpp"
#include "types.hpp"
#include "work.hpp"

namespace matloom::python {
namespace {

/// All that a packed matrix is besides its bytes, as numbers that PyTorch's operators can carry:
/// the type, the encoding's members, and then the shape.
using Facts = std::vector<Index>;
constexpr int leading_facts = 8;

Facts facts_of(const Operand& x) {
  const Encoding& e = x.encoding;
  Facts facts{static_cast<Index>(x.dtype),
              e.group,
              e.bits,
              e.zero,
              Index{e.has_offsets},
              static_cast<Index>(e.scales),
              Index{e.fits_f16},
              Index{e.fits_bf16}};
  facts.insert(facts.end(), x.shape.begin(), x.shape.end());
  return facts;
}

Operand view_of(const Facts& x) {
  const auto is_type = [](Index number) { return number >= 0 && number < input_dtype_count; };
  if ((x.size() != leading_facts + 2 && x.size() != leading_facts + 3) || !is_type(x[0]) ||
      !is_type(x[5]) || x[1] % 32 != 0 || std::ranges::min(x) < 0 ||
      (x[1] != 0 ? x[2] != 4 && x[2] != 8 : x[2] != 0 && x[2] != 16 && x[2] != 32)) {
    refuse("these numbers describe no PackedMatrix");
  }
  const Encoding encoding{
      x[1],      static_cast<std::uint8_t>(x[2]), static_cast<std::uint8_t>(x[3]),
      x[4] != 0, static_cast<DType>(x[5]),        x[6] != 0,
      x[7] != 0};
  return packed_view(static_cast<DType>(x[0]), Dims(x.begin() + leading_facts, x.end()), encoding,
                     {});
}

/// The base of `matloom.PackedMatrix`. Its bytes are a vector of any library's, so that PyTorch can
/// move them and give them to its operators.
class Borrower {
 public:
  Borrower(nb::object bytes, const Facts& facts)
      : bytes_(std::move(bytes)), view_(view_of(facts)), size_(packed_bytes(view_)) {}

  void lend(const char* what, Array& x) const {
    const Library* const own = x.library;
    read(what, bytes_, Use::plain, x);
    x.library = own;
    const Output& bytes = x.view;
    if (bytes.dtype != DType::u8 || bytes.shape != Dims{size_} ||
        (size_ > 1 && bytes.strides[0] != 1) ||
        reinterpret_cast<std::uintptr_t>(bytes.data) % alignment_of(view_.dtype) != 0) {
      refuse(what, " is a PackedMatrix whose memory has been changed");
    }
    Operand view = view_;
    view.data = bytes.data;
    view.device = bytes.device;
    static_cast<Operand&>(x.view) = view;
  }

  /// A new array of the library of `like`, which is on the same device.
  [[nodiscard]] nb::object dequantize(nb::handle like) const {
    Array packed, model, result;
    lend("the matrix", packed);
    read("the matrix", like, Use::plain, model);
    const Library& library = model.library->leads ? *model.library : numpy_library();
    library.allocate(view_.shape, view_.dtype, model, result);
    const Device device = result.view.device;
    void* const stream = stream_of(model);
    const cpu::UsingTeam threads(device == Device::cpu() ? library.team(result, result, result.view)
                                                         : nullptr);
    library.submit(model, {bytes_, result.owner}, [&] {
      matloom::dequantize(backend_for(device), packed.view, result.view, stream);
    });
    if (device != Device::cpu()) library.release(device);
    return library.finish(result, like, like);
  }

  /// Row-major bytes: the elements, or a byte for each integer; the scales; and the offsets.
  [[nodiscard]] nb::tuple parts() const {
    Array packed, bytes;
    lend("the matrix", packed);
    read("the matrix", bytes_, Use::plain, bytes);
    void* const stream = followed_stream_of(bytes);
    const Encoding& encoding = view_.encoding;
    Dims factors = view_.shape;
    factors[factors.size() - 2] = encoding.group == 0 ? 0 : layout_of(view_).groups;
    const auto make = [](const Dims& shape, Index size) {
      return nb::bytes(nullptr, static_cast<std::size_t>(elements_of(shape)) * size);
    };
    const std::array made{make(view_.shape, encoding.group == 0 ? size_of(view_.dtype) : 1),
                          make(factors, size_of(encoding.scales)),
                          make(factors, encoding.has_offsets ? size_of(encoding.scales) : 0)};
    const auto data = [&](int i) {
      return reinterpret_cast<std::byte*>(PyBytes_AS_STRING(made[i].ptr()));
    };
    if (size_ != 0) {
      const ReleasedGil released;
      Operand host = packed.view;
      cpu::Memory copy;
      if (host.device != Device::cpu()) {
        copy = cpu::allocate_array(size_, 1);
        transfer(copy.get(), host.data, size_, host.device, stream);
        host.data = copy.get();
        host.device = Device::cpu();
      }
      const Output values{data(0), host.dtype, host.shape, detail::row_major_strides(host.shape)};
      encoding.group == 0 ? matloom::dequantize(cpu::backend(), host, values, nullptr)
                          : cpu::unpack_integers(host, data(0), data(1), data(2));
    }
    return nb::make_tuple(made[0], made[1], made[2]);
  }

 private:
  nb::object bytes_;
  Operand view_;
  Index size_;
};

class PackedLibrary final : public Library {
 public:
  PackedLibrary() : Library("matloom", false) {}

  void read(const char* what, nb::handle value, Use use, Array& x) const override {
    if (use != Use::input) {
      refuse_packed(what);
    }
    if (!nb::inst_ready(value)) refuse(what, " is a PackedMatrix that was never initialised");
    nb::inst_ptr<Borrower>(value)->lend(what, x);
  }

  [[nodiscard]] nb::object pin(nb::handle owner, nb::handle lender) const override {
    return library_of(owner).pin(owner, lender);
  }
};

PackOptions options_for(int bits, Index group, const Array& source) {
  return {bits == 0   ? Quantize::none
          : bits == 4 ? Quantize::int4
                      : Quantize::int8,
          group, followed_stream_of(source)};
}

/// The bytes as a NumPy array, the facts, and the device that they are for.
template <class Make>
nb::tuple pack_with(const Array& source, Make make) {
  const Packed packed = [&] {
    const UsingAllocator memory(source.library->allocator());
    const cpu::UsingTeam threads(source.view.device == Device::cpu() &&
                                         source.view.shape.size() >= 2
                                     ? source.library->team(source, source, source.view)
                                     : nullptr);
    const ReleasedGil released;
    return make();
  }();
  const nb::capsule owner(new Buffer(packed.memory),
                          [](void* x) noexcept { delete static_cast<Buffer*>(x); });
  const nb::ndarray<nb::numpy, std::uint8_t> bytes(
      packed.memory.get(), {static_cast<std::size_t>(packed_bytes(packed.view))}, owner);
  return nb::make_tuple(bytes, facts_of(packed.view), from_device(packed.view.device));
}

nb::tuple pack_array(nb::handle weights, int bits, Index group, nb::handle device) {
  Array w;
  read("w", weights, Use::plain, w);
  const PackOptions options = options_for(bits, group, w);
  const auto target = device.is_none() ? std::nullopt : std::optional(to_device(device));
  return pack_with(w, [&] { return pack(w.view, options, target); });
}

nb::tuple pack_parts(nb::handle integers, nb::handle factors, nb::handle terms, int bits,
                     Index group) {
  Array q, scales, offsets;
  read("q", integers, Use::plain, q);
  read("scales", factors, Use::plain, scales);
  OptionalArray given;
  if (!terms.is_none()) {
    read("offsets", terms, Use::plain, offsets);
    given = offsets.view;
  }
  const PackOptions options = options_for(bits, group, q);
  return pack_with(q, [&] { return pack_quantized(q.view, scales.view, given, options); });
}

}  // namespace

void refuse_packed(const char* what) {
  fail(Error::Kind::type, what,
       " is a PackedMatrix, which can only be the right-hand operand of a "
       "dense product: dequantize() gives an array");
}

const Library& packed_library() {
  static const PackedLibrary instance;
  return instance;
}

void add_packed(nb::module_& module) {
  nb::class_<Borrower>(module, "Packed")
      .def(nb::init<nb::object, const Facts&>())
      .def("_dequantize", &Borrower::dequantize)
      .def("_parts", &Borrower::parts);
  module.def("pack", pack_array, nb::arg().none(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("pack_parts", pack_parts, nb::arg().none(), nb::arg().none(), nb::arg().none(),
             nb::arg(), nb::arg());
}

}  // namespace matloom::python
