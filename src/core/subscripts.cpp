#include "core/subscripts.hpp"

#include <algorithm>

#include "core/fail.hpp"

namespace matloom {
namespace {

std::string name_of(Label label) {
  if (label >= letter_count) return text("axis ", letter_count - 1 - label, " of '...'");
  return text("the index '", static_cast<char>(label < 26 ? 'A' + label : 'a' + label - 26), "'");
}

/// A term as it is written.
struct Written {
  Labels letters;
  int ellipsis = -1;  ///< how many letters come before it
};

class Reader {
 public:
  Reader(std::string_view text, std::span<Term> terms) : text_(text), terms_(terms) {}

  void read(Subscripts& subscripts) {
    const std::size_t arrow = text_.find("->");
    std::string_view inputs = text_.substr(0, arrow);
    if (const auto count = std::ranges::count(inputs, ',') + 1; count != std::ssize(terms_)) {
      complain("they describe ", count, count == 1 ? " operand" : " operands", ", not ",
               terms_.size());
    }
    subscripts.extents.fill(1);
    for (std::size_t i = 0; i < terms_.size(); ++i) {
      const std::size_t end = std::min(inputs.find(','), inputs.size());
      read_operand(i, inputs.substr(0, end), subscripts);
      inputs.remove_prefix(std::min(end + 1, inputs.size()));
    }
    subscripts.result =
        arrow == std::string_view::npos ? implicit_result() : read_result(text_.substr(arrow + 2));
  }

 private:
  template <class... Parts>
  [[noreturn]] void complain(const Parts&... parts) const {
    refuse("the subscripts \"", text_, "\" do not fit: ", parts...);
  }

  /// `whose` is called only for a message.
  template <class Name>
  Written spell(std::string_view term, Name whose) const {
    Written written;
    for (std::size_t i = 0; i < term.size(); ++i) {
      const char x = term[i];
      if ((x >= 'A' && x <= 'Z') || (x >= 'a' && x <= 'z')) {
        written.letters.push_back(static_cast<Label>(x <= 'Z' ? x - 'A' : x - 'a' + 26));
      } else if (written.ellipsis < 0 && term.substr(i, 3) == "...") {
        written.ellipsis = written.letters.size();
        i += 2;
      } else if (x != ' ') {
        complain("\"", term, "\", for ", whose(),
                 ", may hold only the letters a to z and A to Z, and one \"...\"");
      }
    }
    return written;
  }

  static Labels expand(const Written& written, int unnamed) {
    Labels labels;
    for (int i = 0; i <= written.letters.size(); ++i) {
      for (int j = unnamed - 1; i == written.ellipsis && j >= 0; --j)
        labels.push_back(static_cast<Label>(letter_count + j));
      if (i < written.letters.size()) labels.push_back(written.letters[i]);
    }
    return labels;
  }

  void read_operand(std::size_t number, std::string_view term, Subscripts& subscripts) {
    const Dims& shape = *terms_[number].shape;
    const Written written = spell(term, [&] { return text("operand ", number); });
    const int unnamed = shape.size() - written.letters.size();
    if (unnamed < 0 || (unnamed > 0 && written.ellipsis < 0)) {
      complain("operand ", number, " has the shape ", shape, ", but \"", term, "\" names ",
               written.letters.size(), written.letters.size() == 1 ? " axis" : " axes");
    }
    unnamed_ = std::max(unnamed_, unnamed);
    const Labels& labels = terms_[number].labels = expand(written, unnamed);
    for (int axis = 0; axis < shape.size(); ++axis) {
      const Label label = labels[axis];
      uses_[label] = uses_[label] == 0 ? 1 : 2;
      // Only different operands broadcast.
      const Index first =
          shape[static_cast<int>(std::ranges::find(labels, label) - labels.begin())];
      if (first != shape[axis]) {
        complain(name_of(label), " has the extents ", first, " and ", shape[axis], " in operand ",
                 number);
      }
      Index& extent = subscripts.extents[label];
      if (shape[axis] == 1 || shape[axis] == extent) continue;
      if (extent != 1) {
        complain(name_of(label), " has the extent ", extent, " in operand ", owner_of(label),
                 ", but ", shape[axis], " in operand ", number);
      }
      extent = shape[axis];
      subscripts.multiply_adds *= static_cast<double>(extent);
    }
  }

  /// The first operand in which the index has an extent other than 1.
  [[nodiscard]] std::size_t owner_of(Label label) const {
    for (std::size_t i = 0;; ++i) {
      for (int axis = 0; axis < terms_[i].labels.size(); ++axis) {
        if (terms_[i].labels[axis] == label && (*terms_[i].shape)[axis] != 1) return i;
      }
    }
  }

  [[nodiscard]] Labels implicit_result() const {
    Written written{{}, 0};
    for (Label label = 0; label < letter_count; ++label) {
      if (uses_[label] == 1) written.letters.push_back(label);
    }
    return expand(written, unnamed_);
  }

  [[nodiscard]] Labels read_result(std::string_view term) const {
    const Written written = spell(term, [] { return "the result"; });
    for (const Label label : written.letters) {
      if (uses_[label] == 0) complain(name_of(label), " of the result is in no operand");
      if (std::ranges::count(written.letters, label) > 1)
        complain(name_of(label), " is in the result twice");
    }
    if (unnamed_ > 0 && written.ellipsis < 0)
      complain("the result needs a \"...\" for the operands' other axes");
    return expand(written, unnamed_);
  }

  std::string_view text_;
  std::span<Term> terms_;
  std::array<std::uint8_t, label_count> uses_{};  ///< counted up to 2
  int unnamed_ = 0;                               ///< the most axes behind an operand's "..."
};

}  // namespace

Dims Subscripts::result_shape() const {
  Dims shape;
  for (const Label label : result) shape.push_back(extents[label]);
  return shape;
}

Subscripts read_subscripts(std::string_view text, std::span<Term> terms) {
  Subscripts subscripts;
  Reader(text, terms).read(subscripts);
  return subscripts;
}

}  // namespace matloom
