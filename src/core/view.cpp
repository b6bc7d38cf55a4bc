#include "voxnear/view.h"

#include <algorithm>

#include "core/text.h"
#include "voxnear/error.h"

namespace voxnear {

using detail::text;

namespace {

struct DTypeFacts {
  std::string_view name;
  std::size_t size;
};

// In the order of DType.
constexpr std::array<DTypeFacts, 13> kDTypes{{{"bool", 1},
                                              {"int8", 1},
                                              {"int16", 2},
                                              {"int32", 4},
                                              {"int64", 8},
                                              {"uint8", 1},
                                              {"uint16", 2},
                                              {"uint32", 4},
                                              {"uint64", 8},
                                              {"float16", 2},
                                              {"bfloat16", 2},
                                              {"float32", 4},
                                              {"float64", 8}}};

}  // namespace

std::size_t size_of(DType dtype) { return kDTypes[static_cast<std::size_t>(dtype)].size; }

std::string_view name_of(DType dtype) { return kDTypes[static_cast<std::size_t>(dtype)].name; }

DType parse_dtype(std::string_view name) {
  const auto* found = std::ranges::find(kDTypes, name, &DTypeFacts::name);
  if (found != kDTypes.end()) return static_cast<DType>(found - kDTypes.begin());
  std::string choices;
  for (const DTypeFacts& facts : kDTypes) choices += text(choices.empty() ? "" : ", ", facts.name);
  throw TypeError(text("unsupported element type '", name, "'; the choices are ", choices));
}

Shape::Shape(std::span<const std::int64_t> extents) : rank_(static_cast<int>(extents.size())) {
  if (extents.size() > kMaxRank) {
    throw ValueError(text("an array has ", extents.size(), " axes; the most is ", kMaxRank));
  }
  std::ranges::copy(extents, extents_.begin());
  if (std::ranges::any_of(extents, [](std::int64_t extent) { return extent < 0; })) {
    throw ValueError(text("the shape ", *this, " has a negative extent"));
  }
  bool overflow = false;
  for (int axis = 1; axis < rank_; ++axis) {
    overflow |= __builtin_mul_overflow(row_size_, extents_[axis], &row_size_);
  }
  std::int64_t size = 0;
  if (overflow || __builtin_mul_overflow(row_size_, rows(), &size)) {
    throw MemoryError(text("an array of shape ", *this, " has more than 2^63 elements"));
  }
}

Shape Shape::with_rows(std::int64_t rows) const {
  auto extents = extents_;
  extents[0] = rows;
  return Shape(std::span(extents.data(), static_cast<std::size_t>(std::max(rank_, 1))));
}

std::string Shape::to_string() const {
  std::string list;
  for (const std::int64_t extent : extents()) list += text(list.empty() ? "" : ", ", extent);
  return text("[", list, "]");
}

void* AnyView::mutable_data() const {
  if (!writable_) throw ValueError("an array that must be written to is read-only");
  return const_cast<void*>(data_);
}

void AnyView::expect(DType dtype) const {
  if (dtype != dtype_) throw TypeError(text("the array holds ", dtype_, ", not ", dtype));
}

}  // namespace voxnear
