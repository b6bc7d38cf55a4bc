#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>

#include "core/backend.h"
#include "core/fork_safe_mutex.h"

namespace voxnear::detail {

/// A stream-ordered cache of blocks over a slow system allocator. A freed block carries an event,
/// and whoever takes it next is ordered after that event. A pool lives until the process ends.
class VOXNEAR_API Pool final : public KeptResource {
 public:
  /// Who touches a block first. The host cannot be ordered after an event without waiting, so it
  /// only gets blocks whose work is done.
  enum class FirstUser : std::uint8_t { stream, host };

  /// `acquire` returns null when the system has no more memory.
  Pool(std::function<void*(std::size_t)> acquire, std::function<void(void*)> give_back,
       FirstUser first_user);

  void* allocate(std::size_t bytes, const Stream& stream) override;
  void deallocate(void* data, std::size_t bytes, const Stream& stream) noexcept override;
  void release() override;

 private:
  struct Block {
    void* data;
    std::size_t bytes;
    Event freed;
    std::uint64_t stream_id;
  };

  std::list<Block> take(std::size_t bytes, std::uint64_t stream_id);
  void shrink_to(std::size_t bytes, bool may_wait);

  std::function<void*(std::size_t)> acquire_;
  std::function<void(void*)> give_back_;
  FirstUser first_user_;

  ForkSafeMutex mutex_;
  std::list<Block> kept_;  // most recently freed first
  std::size_t kept_bytes_ = 0;
  std::size_t live_bytes_ = 0;
  std::size_t peak_bytes_ = 0;
};

}  // namespace voxnear::detail
