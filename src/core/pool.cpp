#include "core/pool.h"

#include <algorithm>
#include <bit>

namespace voxnear::detail {
namespace {

// Four sizes to each doubling: at most a quarter is wasted, and similar calls share blocks.
std::size_t block_size(std::size_t bytes) {
#ifdef VOXNEAR_SANITIZE
  return bytes;  // spare room would hide overruns
#else
  const std::size_t step = std::max<std::size_t>(std::bit_floor(bytes) / 4, 512);
  return (bytes + step - 1) / step * step;
#endif
}

std::uint64_t id_of(const Stream& stream) {
  return stream.impl() != nullptr ? stream.impl()->id() : 0;
}

}  // namespace

Pool::Pool(std::function<void*(std::size_t)> acquire, std::function<void(void*)> give_back,
           FirstUser first_user)
    : acquire_(std::move(acquire)), give_back_(std::move(give_back)), first_user_(first_user) {}

// Never takes a block that another stream is still using: that would chain the two streams.
std::list<Pool::Block> Pool::take(std::size_t bytes, std::uint64_t stream_id) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(kept_, [&](const Block& block) {
    const bool ordered = first_user_ == FirstUser::stream && block.stream_id == stream_id;
    return block.bytes == bytes && (ordered || block.freed.done());
  });
  std::list<Block> taken;
  if (found != kept_.end()) {
    taken.splice(taken.end(), kept_, found);
    kept_bytes_ -= bytes;
    live_bytes_ += bytes;
  }
  return taken;
}

void Pool::shrink_to(std::size_t bytes, bool may_wait) {
  std::list<Block> evicted;
  {
    const std::scoped_lock lock(mutex_);
    for (auto next = kept_.end(); next != kept_.begin() && kept_bytes_ > bytes;) {
      const auto block = std::prev(next);
      if (may_wait || block->freed.done()) {
        kept_bytes_ -= block->bytes;
        evicted.splice(evicted.end(), kept_, block);
      } else {
        next = block;
      }
    }
  }
  for (const Block& block : evicted) {
    if (!block.freed.done()) block.freed.synchronize();
    give_back_(block.data);
  }
}

void* Pool::allocate(std::size_t bytes, const Stream& stream) {
  bytes = block_size(bytes);
  if (const auto taken = take(bytes, id_of(stream)); !taken.empty()) return taken.front().data;

  void* data = acquire_(bytes);
  if (data == nullptr) {
    shrink_to(0, /*may_wait=*/true);
    data = acquire_(bytes);
    if (data == nullptr) return nullptr;
  }
  std::size_t peak = 0;
  {
    const std::scoped_lock lock(mutex_);
    live_bytes_ += bytes;
    peak = peak_bytes_ = std::max(peak_bytes_, live_bytes_);
  }
  // Calls of ever-changing sizes must not grow the pool for ever. Twice the peak leaves room for
  // the blocks of a call whose phases use different sizes.
  shrink_to(2 * peak, /*may_wait=*/false);
  return data;
}

void Pool::deallocate(void* data, std::size_t bytes, const Stream& stream) noexcept {
  bytes = block_size(bytes);
  try {
    std::list<Block> block{{data, bytes, stream.record(), id_of(stream)}};
    const std::scoped_lock lock(mutex_);
    kept_.splice(kept_.begin(), block);
    kept_bytes_ += bytes;
    live_bytes_ -= bytes;
  } catch (...) {  // NOLINT(bugprone-empty-catch): with no event, leaking is the safe choice.
  }
}

void Pool::release() {
  shrink_to(0, /*may_wait=*/true);
  const std::scoped_lock lock(mutex_);
  peak_bytes_ = live_bytes_;
}

}  // namespace voxnear::detail
