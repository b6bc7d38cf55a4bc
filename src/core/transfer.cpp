// The members of Context that move data between devices. Pageable memory never enters an
// asynchronous copy: it passes through pinned blocks, which stay out of reuse until the copy is
// done. If no memory can be pinned, the copy is direct and waited for. So a transfer never fails
// for lack of memory, and a call may still download after it has changed an object.

#include <algorithm>
#include <array>
#include <optional>

#include "core/context.h"
#include "core/counters.h"
#include "voxnear/error.h"

namespace voxnear::detail {
namespace {

// Large transfers go in pieces of this size, so the host's copy overlaps the device's and pinned
// memory stays small.
constexpr std::size_t kPieceBytes = std::size_t{16} << 20;

class Pinned {
 public:
  Pinned(std::size_t bytes, const Stream& stream)
      : stream_(stream), bytes_(bytes), data_(stream.impl()->staging().allocate(bytes, stream)) {}
  Pinned(const Pinned&) = delete;
  Pinned& operator=(const Pinned&) = delete;
  ~Pinned() {
    if (data_ == nullptr) return;
    stream_.impl()->staging().deallocate(data_, bytes_, idle_ ? Stream() : stream_);
  }

  /// Once the stream has been waited for, the block needs no event.
  void mark_idle() { idle_ = true; }

  /// Null if there was no memory.
  [[nodiscard]] void* data() const { return data_; }

 private:
  const Stream& stream_;
  std::size_t bytes_;
  void* data_;
  bool idle_ = false;
};

void host_copy(void* destination, const void* source, std::size_t bytes) {
  cpu_backend().default_stream(0).impl()->copy(destination, source, bytes);
}

void copy_and_wait(StreamImpl& stream, void* destination, const void* source, std::size_t bytes) {
  stream.copy(destination, source, bytes);
  stream.synchronize();
}

}  // namespace

void Context::upload(void* destination, const void* host, std::size_t bytes) {
  if (bytes == 0) return;
  ++counters().launches;
  StreamImpl& stream = *stream_.impl();
  if (stream.upload_directly(destination, host, bytes)) return;
  for (std::size_t done = 0; done < bytes; done += kPieceBytes) {
    const std::size_t piece = std::min(kPieceBytes, bytes - done);
    const Pinned pinned(piece, stream_);
    void* to = static_cast<std::byte*>(destination) + done;
    const void* from = static_cast<const std::byte*>(host) + done;
    if (pinned.data() == nullptr) return copy_and_wait(stream, to, from, bytes - done);
    host_copy(pinned.data(), from, piece);
    stream.copy(to, pinned.data(), piece);
  }
}

void Context::download(void* host, const void* source, std::size_t bytes,
                       const std::function<void()>& meanwhile) {
  if (meanwhile && (bytes == 0 || bytes > kPieceBytes || device_.is_cpu())) {
    meanwhile();
    return download(host, source, bytes);
  }
  if (bytes == 0) return;
  ++counters().launches;
  ++counters().waits;
  StreamImpl& stream = *stream_.impl();
  if (device_.is_cpu()) {
    stream.copy(host, source, bytes);
    return;
  }
  if (stream.capturing()) {
    throw ValueError(
        "this call waits for the device, so it cannot be captured in a graph; keep its arrays on "
        "the device, and pass check=False if it takes row splits");
  }
  // The device fills one block while the host empties the other.
  std::array<std::optional<Pinned>, 2> blocks;
  const auto piece_size = [&](std::size_t piece) {
    return std::min(kPieceBytes, bytes - piece * kPieceBytes);
  };
  const std::size_t pieces = (bytes + kPieceBytes - 1) / kPieceBytes;
  for (std::size_t piece = 0; piece < std::min(pieces, blocks.size()); ++piece) {
    if (blocks[piece].emplace(piece_size(piece), stream_).data() == nullptr) {
      if (meanwhile) meanwhile();
      return copy_and_wait(stream, host, source, bytes);
    }
  }
  const auto start = [&](std::size_t piece) {
    void* block = blocks[piece % 2]->data();
    stream.fetch(block, static_cast<const std::byte*>(source) + piece * kPieceBytes,
                 piece_size(piece));
    return block;
  };
  void* next = start(0);
  for (std::size_t piece = 0; piece < pieces; ++piece) {
    if (meanwhile) {
      const Event fetched = stream.record();
      meanwhile();
      if (fetched.impl() != nullptr) fetched.impl()->synchronize();
    } else {
      stream.synchronize();
    }
    const void* arrived = next;
    if (piece + 1 < pieces) next = start(piece + 1);
    host_copy(static_cast<std::byte*>(host) + piece * kPieceBytes, arrived, piece_size(piece));
  }
  for (std::optional<Pinned>& block : blocks) {
    if (block) block->mark_idle();
  }
}

AnyArray Context::input(const AnyView& view) {
  if (view.device() == device_) return {view, nullptr};
  AnyArray copy = allocate(view.dtype(), view.shape());
  if (view.device().is_cpu()) {
    upload(copy.mutable_data(), view.data(), view.bytes());
  } else if (device_.is_cpu()) {
    Context(view.device(), {}).deliver_into(view, copy);
  } else {
    const AnyArray host = Context(view.device(), {}).deliver({view, nullptr}, Device::cpu());
    upload(copy.mutable_data(), host.data(), host.bytes());
  }
  return copy;
}

AnyArray Context::deliver(const AnyArray& result, Device destination) {
  if (destination == device_) return result;
  AnyArray copy = Context(destination, {}).allocate(result.dtype(), result.shape());
  deliver_into(result, copy);
  return copy;
}

AnyArray Context::on_host(const AnyView& view) {
  if (view.device().is_cpu()) return {view, nullptr};
  if (view.device() == device_) return deliver({view, nullptr}, Device::cpu());
  return AnyArray::copy_of(view, Device::cpu());
}

void Context::deliver_into(const AnyView& result, const AnyView& destination) {
  void* target = destination.mutable_data();
  if (destination.device() == device_) {
    if (target != result.data()) copy_bytes(target, result.data(), result.bytes());
  } else if (destination.device().is_cpu()) {
    download(target, result.data(), result.bytes());
  } else {
    // The caller's stream on that device is not known here, so the copy is finished before return.
    const AnyArray host = deliver({result, nullptr}, Device::cpu());
    Context other(destination.device(), {});
    other.upload(target, host.data(), host.bytes());
    other.stream().synchronize();
  }
}

}  // namespace voxnear::detail
