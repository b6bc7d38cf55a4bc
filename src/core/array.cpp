#include "voxnear/array.h"

#include <cstring>

#include "core/context.h"
#include "core/storage.h"
#include "core/text.h"
#include "voxnear/error.h"

namespace voxnear {

using detail::Context;
using detail::text;

void detail::read_storage(void* destination, const void* data, std::size_t bytes,
                          const std::shared_ptr<Storage>& storage, Device device) {
  if (bytes == 0) return;
  Context context(device, storage ? storage->usable_stream() : Stream());
  if (storage) storage->before_read(context.stream());
  context.download(destination, data, bytes);
}

void detail::check_slice(const Shape& shape, std::int64_t begin, std::int64_t end) {
  if (begin < 0 || begin > end || end > shape.rows()) {
    throw ValueError(text("rows ", begin, " to ", end, " are not within an array of ", shape));
  }
}

AnyArray AnyArray::uninitialized(DType dtype, const Shape& shape, Device device,
                                 const Stream& stream) {
  return Context(device, stream).allocate(dtype, shape);
}

AnyArray AnyArray::copy_of(const AnyView& source, Device device, const Stream& stream) {
  if (device.is_cpu() && !source.device().is_cpu()) {
    return Context(source.device(), stream).deliver({source, nullptr}, device);
  }
  Context context(device, stream);
  if (source.device() != device) return context.input(source);
  AnyArray copy = context.allocate(source.dtype(), source.shape());
  context.deliver_into(source, copy);
  return copy;
}

AnyArray AnyArray::slice(std::int64_t begin, std::int64_t end) const {
  detail::check_slice(shape(), begin, end);
  const auto offset = static_cast<std::size_t>(begin * shape().row_size()) * size_of(dtype());
  return {{static_cast<const std::byte*>(data()) + offset, dtype(), shape().with_rows(end - begin),
           device(), writable()},
          storage_};
}

AnyArray AnyArray::reshape(const Shape& shape) const {
  if (shape.size() != size()) {
    throw ValueError(text("an array of ", this->shape(), " cannot take the shape ", shape));
  }
  return {{data(), dtype(), shape, device(), writable()}, storage_};
}

void AnyArray::make_ready_on(const Stream& stream) const {
  if (!storage_ || device().is_cpu()) return;
  storage_->before_read(stream.impl() != nullptr ? stream : Stream::of(device()));
}

void AnyArray::record_use(const Stream& stream) const { Context(device(), stream).reads(*this); }

}  // namespace voxnear
