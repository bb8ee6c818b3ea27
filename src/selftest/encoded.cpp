#include "selftest/encoded.hpp"

#include <algorithm>
#include <cstring>

#include "core/checks.hpp"
#include "runtime/packed.hpp"

namespace matloom::test {
namespace {

Array array_of(DType type, const Dims& shape, const Layout& layout, const Values& values) {
  const Array x(type, shape, strides_for(shape, layout));
  std::size_t next = 0;
  for (const Index offset : offsets_of(shape, x.strides)) {
    const std::complex<double> value = values[next++];
    const auto real = static_cast<float>(value.real());
    if (is_fp8(type)) {
      *x.at(offset) = std::byte{type == DType::f8e4m3 ? f8e4m3(real).bits : f8e5m2(real).bits};
    } else {
      Number number = value;
      number.whole = static_cast<std::uint64_t>(static_cast<std::int64_t>(real));
      store(type, x.at(offset), number);
    }
  }
  return x;
}

/// An operand as the library gets it, and the values that it stands for, in row-major order.
struct Encoded {
  Array array;
  Values values;
  std::optional<Array> scale{};
};

class Encoder {
 public:
  Encoder(Maker& maker, Strides strides) : maker_(maker), strides_(strides) {}

  Encoded strided(DType type, const Dims& shape, Index least = -4, Index most = 4) {
    if (!facts_of(type).is_signed) least = 0;
    Values values(offsets_of(shape, shape).size());
    for (auto& x : values) {
      x = {draw(least, most), is_complex(type) ? draw(least, most) : 0};
    }
    return {array_of(type, shape, maker_.layout(strides_, false), values), values};
  }

  /// Each 128 along K are bytes times one power of two, and each 32 start with the greatest byte.
  Encoded whole_steps(DType type, const Dims& shape) {
    Values values(offsets_of(shape, shape).size());
    double step = 1;
    for (Index at = 0; at < std::ssize(values); ++at) {
      const Index k = at % shape.back();
      if (k % 128 == 0) step = maker_.pick({0.0, 1.0, 1.0, 2.0, -1.0});
      values[at] = step * (k % 32 == 0 ? 127 : draw(-127, 127));
    }
    return {array_of(type, shape, maker_.layout(strides_, false), values), values};
  }

  Encoded packed(DType type, const Dims& shape) {
    Encoded x = strided(type, shape);
    x.array = hold(pack(x.array, {}));
    return x;
  }

  /// No weight needs more digits than bf16 has.
  Encoded quantized(const Dims& shape, std::optional<DType> input) {
    const PackOptions options{maker_.pick({Quantize::int4, Quantize::int8}),
                              maker_.pick({32, 96, 128, 320})};
    const Index half = options.quantize == Quantize::int4 ? 8 : 128, rank = shape.size();
    const bool is_signed = maker_.one_in(2);
    const DType integer = maker_.pick({is_signed ? DType::i8 : DType::u8, DType::i32});
    Encoded q = strided(integer, shape, is_signed ? -half : 0, (is_signed ? half : 2 * half) - 1);
    Dims by_groups = shape;
    by_groups[rank - 2] = ceil_div(shape[rank - 2], options.group);
    const DType type = input == DType::f16
                           ? DType::f16
                           : maker_.pick({DType::f32, DType::f16, DType::bf16, DType::bf16});
    const Encoded scales = strided(type, by_groups, -2, 2);
    std::optional<Encoded> offsets;
    if (half == 8 && maker_.one_in(2)) offsets = strided(type, by_groups);
    for_each_place(shape, by_groups, options.group, 1, [&](std::size_t at, std::size_t factor) {
      q.values[at] = q.values[at] * scales.values[factor] + (offsets ? offsets->values[factor] : 0);
    });
    q.array = hold(pack_quantized(
        q.array, scales.array, offsets ? OptionalArray(offsets->array) : OptionalArray(), options));
    return q;
  }

  /// The scale is the same for many lines along the `coarse` axis, if that is 0 or 1.
  void scale(Encoded& x, bool by_blocks_of_rows, int coarse) {
    const Dims& shape = x.array.shape;
    const int rank = shape.size();
    Dims extents = shape;
    Index steps[2];
    for (int axis = 0; axis < 2; ++axis) {
      const Index lines = std::max<Index>(shape[rank - 2 + axis], 1);
      steps[axis] = maker_.pick<Index>({1, lines, lines, axis == 1 || by_blocks_of_rows ? 128 : 1});
      if (axis == coarse) steps[axis] = maker_.pick<Index>({lines, 128});
      extents[rank - 2 + axis] = ceil_div(shape[rank - 2 + axis], steps[axis]);
    }
    const DType rare = coarse < 0 ? DType::i8 : DType::f32;
    const Encoded scales =
        strided(maker_.pick({DType::f32, DType::f32, DType::bf16, rare}), extents, 1, 3);
    for_each_place(shape, extents, steps[0], steps[1], [&](std::size_t at, std::size_t factor) {
      x.values[at] *= scales.values[factor];
    });
    x.scale = scales.array;
  }

 private:
  double draw(Index least, Index most) { return static_cast<double>(maker_.between(least, most)); }

  /// Calls `visit` with each element's place, and that of its block among `blocks`.
  template <class Visit>
  static void for_each_place(const Dims& shape, const Dims& blocks, Index height, Index width,
                             Visit visit) {
    const Index rows = shape[shape.size() - 2], cols = shape.back();
    const Index count = std::ssize(offsets_of(shape, shape));
    for (Index at = 0; at < count; ++at) {
      const Index item = at / cols / rows, row = at / cols % rows;
      visit(at,
            (item * blocks[blocks.size() - 2] + row / height) * blocks.back() + at % cols / width);
    }
  }

  /// Its memory then ends at an inaccessible page.
  static Array hold(const Packed& packed) {
    const Index bytes = packed_bytes(packed.view);
    Array x(DType::u8, {bytes});
    std::memcpy(x.at(0), packed.memory.get(), bytes);
    const void* const data = x.data;
    static_cast<Operand&>(x) = packed.view;
    x.data = data;
    return x;
  }

  Maker& maker_;
  Strides strides_;
};

/// Makes the plain call a batch of single rows, each with a copy of its group's matrix and bias.
void group(Maker& maker, Call& call, const Values& weights) {
  Given& given = *call.given;
  const Index groups = given.b.shape[0], m = call.a.shape[0], k = call.a.shape[1],
              n = given.b.shape[2];
  std::vector<Index> ends(groups);
  for (Index& end : ends) end = maker.one_in(4) ? m / 2 : std::min(m, maker.between(0, m + m / 4));
  std::ranges::sort(ends);
  given.offsets = array_of(maker.pick({DType::i32, DType::i64}), {groups},
                           {.step = maker.between(1, 2)}, Values(ends.begin(), ends.end()));
  const bool each = maker.one_in(2);
  given.bias.reset();
  if (!maker.one_in(3))
    given.bias = maker.array(DType::f32, each ? Dims{groups, 1, n} : Dims{n}, {});
  const Values terms = given.bias ? given.bias->values() : Values{};

  Values matrices(m * k * n), biases(m * n);
  for (Index row = 0; row < (groups == 0 ? 0 : ends.back()); ++row) {
    const Index own = std::ranges::upper_bound(ends, row) - ends.begin();
    std::copy_n(weights.begin() + own * k * n, k * n, matrices.begin() + row * k * n);
    if (given.bias) std::copy_n(terms.begin() + (each ? own * n : 0), n, biases.begin() + row * n);
  }
  const auto by_rows = [](const Array& x) {
    return x.view({x.shape[0], 1, x.shape[1]}, {x.strides[0], 0, x.strides[1]});
  };
  call.a = by_rows(call.a);
  call.b = array_of(call.b.dtype, {m, k, n}, {}, matrices);
  call.c = by_rows(call.c);
  call.bias = array_of(DType::f32, {m, 1, n}, {}, biases);
}

}  // namespace

Call encoded_call(Maker& maker, DType type, Sizes sizes, Encodings encodings, Strides strides,
                  const Dims& batch) {
  const bool grouped = encodings.groups >= 0;
  const auto [m, n, k] = sizes;
  const Dims a_shape = join(maker.one_in(3) ? Dims{} : batch, {m, k});
  const bool shares_b = maker.one_in(3) || (encodings.packs && batch.size() > 1);
  const Dims b_shape = join(grouped ? Dims{encodings.groups} : shares_b ? Dims{} : batch, {k, n});
  const auto some_type = [&] {
    using enum DType;
    if (encodings.input)
      return is_fp8(*encodings.input) ? maker.pick({DType::f8e4m3, DType::f8e5m2})
                                      : *encodings.input;
    if (!encodings.narrows || maker.one_in(4))
      return maker.one_in(4) ? maker.pick({DType::bf16, f32}) : type;
    return maker.pick({DType::f8e4m3, DType::f8e5m2, i8, u8});
  };
  Encoder encoder(maker, strides);
  Encoded a = encodings.rounds ? encoder.whole_steps(maker.pick({DType::f32, DType::bf16}), a_shape)
                               : encoder.strided(some_type(), a_shape);
  const bool quantizes = encodings.input || encodings.rounds;
  Encoded b = !encodings.packs                ? encoder.strided(some_type(), b_shape)
              : !quantizes && maker.one_in(2) ? encoder.packed(some_type(), b_shape)
                                              : encoder.quantized(b_shape, encodings.input);
  if (encodings.narrows && maker.one_in(2)) encoder.scale(a, !grouped, encodings.input ? 1 : -1);
  if (encodings.narrows && maker.one_in(2)) encoder.scale(b, true, encodings.input ? 0 : -1);

  const DType plain = is_complex(type) ? DType::c64 : DType::f32;
  const auto dense = [&](const Encoded& x) { return array_of(plain, x.array.shape, {}, x.values); };
  Options options = encodings.bare ? Options{} : maker.scalars(type);
  if (grouped) options.beta = 0;
  if (encodings.rounds) options.precision = Precision::int8;
  options.batch_invariant = maker.one_in(8);
  Call call{.a = dense(a),
            .b = dense(b),
            .c = maker.result(type, join(batch, {m, n}), maker.layout(strides, false), options),
            .options = options};
  if (maker.one_in(2)) {
    if (encodings.bare) {
      call.bias = maker.array(type, {n}, {});
    } else {
      maker.make_layer(call, strides);
    }
  }
  if (grouped) call.options.beta = 0;
  call.given = {a.array, b.array, call.c, call.bias, a.scale, b.scale, {}};
  if (grouped) group(maker, call, b.values);
  return call;
}

}  // namespace matloom::test
