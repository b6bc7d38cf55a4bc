#include "core/context.h"

#include <limits>

#include "core/counters.h"
#include "core/storage.h"
#include "core/text.h"
#include "voxnear/error.h"

namespace voxnear::detail {
namespace {

Stream resolve(Device device, const Stream& stream) {
  if (stream.impl() == nullptr) return Stream::of(device).with_resource(stream.resource());
  if (stream.device() != device) {
    throw ValueError(text("stream is on ", stream.device(), ", but the call runs on ", device));
  }
  return stream;
}

}  // namespace

Context::Context(Device device, const Stream& stream)
    : device_(device),
      stream_(resolve(device, stream)),
      scope_(*stream_.impl()),
      resource_(resource_for(stream_)) {}

Context::~Context() {
  if (tracked_.empty() && thread_bound_.empty()) return;
  try {
    const auto end = Storage::Use::ending_now(stream_);
    for (const auto& [storage, write] : tracked_) {
      write ? storage->after_write(end) : storage->after_read(end);
    }
    for (const std::weak_ptr<Storage>& made : thread_bound_) {
      if (const auto storage = made.lock()) storage->after_write(end);
    }
  } catch (...) {  // NOLINT(bugprone-empty-catch): the next call reports the device's fault.
  }
}

void Context::require_float64(std::string_view operation) const {
  if (!stream_.impl()->has_float64()) {
    throw DeviceError(text(operation, " needs float64, which ", device_, " lacks"));
  }
}

Context::Allocation Context::allocate_elements(std::int64_t count, std::size_t element_size) {
  if (count == 0) return {};
  // Far above any real memory, and low enough that a resource can round it up without overflow.
  constexpr std::size_t kLargest = std::size_t{1} << 60;
  if (static_cast<std::size_t>(count) > kLargest / element_size) {
    const double bytes = static_cast<double>(count) * static_cast<double>(element_size);
    throw MemoryError(
        text("out of memory on ", device_, ": cannot allocate ", describe_bytes(bytes)));
  }
  auto storage =
      std::make_shared<Storage>(static_cast<std::size_t>(count) * element_size, stream_, resource_);
  if (stream_.impl()->per_thread()) thread_bound_.push_back(storage);
  return {storage->data(), std::move(storage)};
}

AnyArray Context::allocate(DType dtype, const Shape& shape) {
  auto [data, storage] = allocate_elements(shape.size(), size_of(dtype));
  return {{data, dtype, shape, device_, /*writable=*/true}, std::move(storage)};
}

void Context::track(const std::shared_ptr<Storage>& storage, bool write) {
  if (!storage || device_.is_cpu()) return;
  write ? storage->before_write(stream_) : storage->before_read(stream_);
  if (write || !storage->defer_read(stream_)) tracked_.push_back({storage, write});
}

void Context::copy_bytes(void* destination, const void* source, std::size_t bytes) {
  if (bytes == 0) return;
  ++counters().launches;
  stream_.impl()->copy(destination, source, bytes);
}

void Context::fill_bytes(void* destination, std::uint8_t value, std::size_t bytes) {
  if (bytes == 0) return;
  ++counters().launches;
  stream_.impl()->fill_bytes(destination, value, bytes);
}

}  // namespace voxnear::detail
