#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "core/backend.h"
#include "core/float_mode.h"
#include "voxnear/array.h"

namespace voxnear::detail {

/// One public call's access to a device: its stream, memory and transfers. The checks of each
/// structure make one, and hand it to the device's kernels through an `Op`.
class VOXNEAR_API Context {
 public:
  /// Throws if the device is not usable, or if the stream is on another one.
  Context(Device device, const Stream& stream);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  [[nodiscard]] Device device() const { return device_; }
  [[nodiscard]] const Stream& stream() const { return stream_; }

  /// Refuses `operation` by name on a device that lacks float64.
  void require_float64(std::string_view operation) const;

  // Memory. It is uninitialised, and goes back in stream order, so dropping scratch while kernels
  // that use it are pending is safe.

  template <class T>
  [[nodiscard]] Array<T> allocate(const Shape& shape) {
    auto [data, storage] = allocate_elements(shape.size(), sizeof(T));
    return {{static_cast<T*>(data), shape, device_}, std::move(storage)};
  }

  [[nodiscard]] AnyArray allocate(DType dtype, const Shape& shape);

  /// Declares the arrays of an object that this call reads. The call is ordered after the one that
  /// wrote them, and they are not freed before it is done.
  template <class... Arrays>
  void reads(const Arrays&... arrays) {
    (track(arrays.storage(), /*write=*/false), ...);
  }

  /// Declares the arrays of an object that this call builds or changes. Every array that an object
  /// keeps must pass through here: that is what lets other streams use it.
  template <class... Arrays>
  void writes(const Arrays&... arrays) {
    (track(arrays.storage(), /*write=*/true), ...);
  }

  // Transfers. Host memory may be pageable, and may be reused as soon as these return.

  /// The caller's array on this device: the same memory if it is there already, else a copy.
  [[nodiscard]] AnyArray input(const AnyView& view);

  /// A result in the memory of `destination`: the same array if that is this device, else a copy,
  /// after one wait.
  [[nodiscard]] AnyArray deliver(const AnyArray& result, Device destination);

  /// An argument that the host is to read: the same memory if it is there, else a copy, after one
  /// wait.
  [[nodiscard]] AnyArray on_host(const AnyView& view);

  /// Copies a result into the caller's array of the same size, wherever that is.
  void deliver_into(const AnyView& result, const AnyView& destination);

  void upload(void* destination, const void* host, std::size_t bytes);

  template <class T>
  [[nodiscard]] Array<T> upload(std::span<const T> host) {
    Array<T> array = allocate<T>(std::ssize(host));
    upload(array.data(), host.data(), host.size_bytes());
    return array;
  }

  /// Copies to the host, with one wait. `meanwhile` may start work that the wait need not include.
  void download(void* host, const void* source, std::size_t bytes,
                const std::function<void()>& meanwhile = {});

  template <class T>
  [[nodiscard]] std::vector<T> download(const T* source, std::int64_t count) {
    std::vector<T> host(static_cast<std::size_t>(count));
    download(host.data(), source, host.size() * sizeof(T));
    return host;
  }

  /// One value from the device, with one wait.
  template <class T>
  [[nodiscard]] T read(const T* source) {
    T value{};
    download(&value, source, sizeof(T));
    return value;
  }

  /// Copies within the device.
  template <class T>
  void copy(T* destination, const T* source, std::int64_t count) {
    copy_bytes(destination, source, static_cast<std::size_t>(count) * sizeof(T));
  }

  void copy_bytes(void* destination, const void* source, std::size_t bytes);
  void fill_bytes(void* destination, std::uint8_t value, std::size_t bytes);

  template <class T>
  void zero(const Array<T>& array) {
    fill_bytes(array.data(), 0, static_cast<std::size_t>(array.size()) * sizeof(T));
  }

 private:
  struct Allocation {
    void* data;
    std::shared_ptr<Storage> storage;
  };

  struct Tracked {
    std::shared_ptr<Storage> storage;
    bool write;
  };

  Allocation allocate_elements(std::int64_t count, std::size_t element_size);
  void track(const std::shared_ptr<Storage>& storage, bool write);

  Device device_;
  Stream stream_;
  DeviceScope scope_;
  StandardFloats floats_;
  std::shared_ptr<MemoryResource> resource_;
  std::vector<Tracked> tracked_;
  // Allocated on a per-thread stream. No other thread can name that, so the results need an event.
  std::vector<std::weak_ptr<Storage>> thread_bound_;
};

}  // namespace voxnear::detail
