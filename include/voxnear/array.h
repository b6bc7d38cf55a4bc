#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "voxnear/device.h"
#include "voxnear/export.h"
#include "voxnear/stream.h"
#include "voxnear/view.h"

namespace voxnear {

namespace detail {
class Storage;

/// Copies `bytes` at `data`, which lie in `storage`, to the host, after the work that wrote them.
VOXNEAR_API void read_storage(void* destination, const void* data, std::size_t bytes,
                              const std::shared_ptr<Storage>& storage, Device device);

/// Throws a `ValueError` unless an array of this shape has rows `begin` up to `end`.
VOXNEAR_API void check_slice(const Shape& shape, std::int64_t begin, std::int64_t end);
}  // namespace detail

/// A typed array that shares ownership of its memory: copies are shallow. The contents are ready in
/// the order of the stream that made it, and it is freed in that order too.
template <class T>
class Array : public View<T> {
 public:
  Array() = default;
  Array(const View<T>& view, std::shared_ptr<detail::Storage> storage)
      : View<T>(view), storage_(std::move(storage)) {}

  /// Rows `begin` up to `end`, in the same memory. Throws a `ValueError` if it lacks any.
  [[nodiscard]] Array slice(std::int64_t begin, std::int64_t end) const {
    const Shape& shape = this->shape();
    detail::check_slice(shape, begin, end);
    return {{this->data() + begin * shape.row_size(), shape.with_rows(end - begin), this->device()},
            storage_};
  }

  /// The elements, copied to the host. Waits for the work that wrote them.
  [[nodiscard]] auto to_vector() const {
    using Value = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;
    std::vector<Value> values(static_cast<std::size_t>(this->size()));
    detail::read_storage(values.data(), this->data(), values.size() * sizeof(T), storage_,
                         this->device());
    return values;
  }

  [[nodiscard]] const std::shared_ptr<detail::Storage>& storage() const { return storage_; }

 private:
  std::shared_ptr<detail::Storage> storage_;
};

/// An `Array` whose element type is known at run time.
class VOXNEAR_API AnyArray : public AnyView {
 public:
  AnyArray() = default;
  AnyArray(const AnyView& view, std::shared_ptr<detail::Storage> storage)
      : AnyView(view), storage_(std::move(storage)) {}

  template <Element T>
  AnyArray(const Array<T>& array) : AnyArray(AnyView(array), array.storage()) {}

  /// Uninitialised memory on `device`.
  static AnyArray uninitialized(DType dtype, const Shape& shape, Device device,
                                const Stream& stream = {});

  /// A copy of `source` on `device`. The stream is that of whichever side is not the CPU, and the
  /// destination's if neither is. Waits if the source is on a GPU and the copy is not.
  static AnyArray copy_of(const AnyView& source, Device device, const Stream& stream = {});

  /// The same memory as a typed array. Throws `TypeError` if the elements are of another type.
  template <Element T>
  [[nodiscard]] Array<T> as() const {
    return {{const_cast<T*>(data_as<T>()), shape(), device()}, storage_};
  }

  /// Rows `begin` up to `end`, in the same memory. Throws a `ValueError` if it lacks any.
  [[nodiscard]] AnyArray slice(std::int64_t begin, std::int64_t end) const;

  /// The same elements under another shape of the same size.
  [[nodiscard]] AnyArray reshape(const Shape& shape) const;

  /// Orders the later work of `stream` after the work that wrote this array.
  void make_ready_on(const Stream& stream) const;

  /// Keeps the memory from reuse until the work that is now on `stream` is done. Needed only after
  /// the caller's own kernels have used the array on a stream other than the one that made it.
  void record_use(const Stream& stream) const;

  [[nodiscard]] const std::shared_ptr<detail::Storage>& storage() const { return storage_; }

 private:
  std::shared_ptr<detail::Storage> storage_;
};

}  // namespace voxnear
