#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "voxnear/device.h"
#include "voxnear/export.h"

namespace voxnear {

enum class DType : std::uint8_t {
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
};

/// The size of one element in bytes.
VOXNEAR_API std::size_t size_of(DType dtype);

/// NumPy's name for the type, such as "float32".
VOXNEAR_API std::string_view name_of(DType dtype);

/// The inverse of `name_of`.
VOXNEAR_API DType parse_dtype(std::string_view name);

/// A C++ type that has a `DType`.
template <class T>
concept Element = std::is_arithmetic_v<T> && sizeof(T) <= 8;

template <Element T>
constexpr DType dtype_of() {
  using enum DType;
  if (std::is_same_v<std::remove_cv_t<T>, bool>) return boolean;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? float32 : float64;
  constexpr bool is_signed = std::is_signed_v<T>;
  if (sizeof(T) == 1) return is_signed ? int8 : uint8;
  if (sizeof(T) == 2) return is_signed ? int16 : uint16;
  if (sizeof(T) == 4) return is_signed ? int32 : uint32;
  return is_signed ? int64 : uint64;
}

/// The extents of a contiguous row-major array.
class VOXNEAR_API Shape {
 public:
  static constexpr int kMaxRank = 8;

  /// Rank 0: a single element.
  Shape() = default;
  Shape(std::int64_t rows) : Shape({rows}) {}
  Shape(std::initializer_list<std::int64_t> extents)
      : Shape(std::span(extents.begin(), extents.size())) {}
  explicit Shape(std::span<const std::int64_t> extents);

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] std::int64_t operator[](int axis) const { return extents_[axis]; }
  [[nodiscard]] std::span<const std::int64_t> extents() const {
    return {extents_.data(), static_cast<std::size_t>(rank_)};
  }

  /// The number of elements.
  [[nodiscard]] std::int64_t size() const { return rows() * row_size_; }
  /// The first extent.
  [[nodiscard]] std::int64_t rows() const { return rank_ == 0 ? 1 : extents_[0]; }
  /// The product of the other extents.
  [[nodiscard]] std::int64_t row_size() const { return row_size_; }
  /// The same shape with another first extent.
  [[nodiscard]] Shape with_rows(std::int64_t rows) const;
  /// Such as "[10, 3]".
  [[nodiscard]] std::string to_string() const;

  friend bool operator==(const Shape&, const Shape&) = default;

 private:
  std::array<std::int64_t, kMaxRank> extents_{};
  std::int64_t row_size_ = 1;
  int rank_ = 0;
};

/// The shape and device that views and arrays share.
class Layout {
 public:
  Layout() = default;
  Layout(const Shape& shape, Device device) : shape_(shape), device_(device) {}

  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] Device device() const { return device_; }
  [[nodiscard]] std::int64_t size() const { return shape_.size(); }
  [[nodiscard]] std::int64_t rows() const { return shape_.rows(); }
  [[nodiscard]] bool empty() const { return size() == 0; }

 private:
  Shape shape_{0};
  Device device_;
};

/// A typed view of contiguous row-major memory that someone else owns.
template <class T>
class View : public Layout {
 public:
  View() = default;
  View(T* data, const Shape& shape, Device device = Device::cpu())
      : Layout(shape, device), data_(data) {}

  [[nodiscard]] T* data() const { return data_; }

 private:
  T* data_ = nullptr;
};

/// A view whose element type is known at run time. Functions that accept several element types take
/// this, and a `View`, `Array`, `AnyArray` or `std::vector` converts to it.
class VOXNEAR_API AnyView : public Layout {
 public:
  AnyView() = default;
  AnyView(const void* data, DType dtype, const Shape& shape, Device device, bool writable = false)
      : Layout(shape, device), data_(data), dtype_(dtype), writable_(writable) {}

  template <Element T>
  AnyView(const View<T>& view)
      : AnyView(view.data(), dtype_of<T>(), view.shape(), view.device(), !std::is_const_v<T>) {}

  template <Element T>
  AnyView(const std::vector<T>& values)
      : AnyView(values.data(), dtype_of<T>(), std::ssize(values), Device::cpu()) {}

  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] bool writable() const { return writable_; }
  [[nodiscard]] const void* data() const { return data_; }
  [[nodiscard]] std::size_t bytes() const {
    return static_cast<std::size_t>(size()) * size_of(dtype_);
  }

  /// The elements as `T`. Throws `TypeError` if they are of another type.
  template <Element T>
  [[nodiscard]] const T* data_as() const {
    expect(dtype_of<T>());
    return static_cast<const T*>(data_);
  }

  /// The memory for writing. Throws `ValueError` if the view is read-only.
  [[nodiscard]] void* mutable_data() const;

 protected:
  void expect(DType dtype) const;

 private:
  const void* data_ = nullptr;
  DType dtype_ = DType::uint8;
  bool writable_ = false;
};

/// `[B + 1]` int32 or int64 offsets from 0 to N that never fall, on the host or the device. Member
/// g of a batch is rows `splits[g]` up to `splits[g + 1]`. No value means one member.
using RowSplits = std::optional<AnyView>;

}  // namespace voxnear
