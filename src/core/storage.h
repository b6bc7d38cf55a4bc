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

  void after_read(const Stream& stream, const Event& event);
  void after_write(const Stream& stream, const Event& event);

 private:
  struct Use {
    std::uint64_t stream_id;
    Event event;
  };

  void* data_ = nullptr;
  std::size_t bytes_;
  Stream home_;
  std::shared_ptr<MemoryResource> resource_;
  bool in_graph_;

  mutable std::mutex mutex_;
  std::optional<Use> write_;  // set once the memory is shared
  std::vector<Use> reads_;    // the latest of each stream
};

}  // namespace voxnear::detail
