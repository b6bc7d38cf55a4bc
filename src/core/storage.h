#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "core/backend.h"

namespace voxnear::detail {

/// One allocation, and the work that must finish before it is read or freed.
///
/// Scratch and results belong to the stream that allocated them and need no events. An object's
/// memory is *shared*: each call leaves its last event here, so any stream may use it, and it is
/// freed after all of them even if the first stream is gone.
class Storage {
 public:
  /// The end of a call's work on a stream.
  struct Use {
    [[nodiscard]] static Use ending_now(const Stream& stream);

    std::uint64_t stream_id;
    /// Drawn between the work and its event. So of two uses of a stream, whichever threads made
    /// them, the event with the higher number follows the work of both.
    std::uint64_t number;
    Event event;
  };

  /// Throws a `MemoryError` that names the size.
  Storage(std::size_t bytes, const Stream& stream, std::shared_ptr<MemoryResource> resource);
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage();

  [[nodiscard]] void* data() const { return data_; }

  /// A stream that is safe to submit to now and that can reach this memory.
  [[nodiscard]] Stream usable_stream() const;

  /// Orders `stream` after the last write.
  void before_read(const Stream& stream);
  /// Orders `stream` after the last write and every read since.
  void before_write(const Stream& stream);

  /// Notes a read that needs no event, and returns whether this is one. CUDA's default stream is
  /// never destroyed or captured, so for its own memory the event can wait until a writer needs it.
  [[nodiscard]] bool defer_read(const Stream& stream);

  void after_read(const Use& use);
  void after_write(const Use& use);

 private:
  void* data_ = nullptr;
  std::size_t bytes_;
  Stream home_;
  std::shared_ptr<MemoryResource> resource_;
  bool in_graph_;

  mutable std::mutex mutex_;
  std::optional<Use> write_;  // set once the memory is shared
  std::vector<Use> reads_;    // the latest of each stream
  bool read_deferred_ = false;
};

}  // namespace voxnear::detail
