#include "core/storage.h"

#include <algorithm>
#include <atomic>
#include <new>

#include "core/text.h"
#include "voxnear/error.h"

namespace voxnear::detail {
namespace {

// Finished reads are forgotten once there are this many, so short-lived streams do not pile up.
constexpr std::size_t kReadsBeforePruning = 16;

}  // namespace

Storage::Use Storage::Use::ending_now(const Stream& stream) {
  static std::atomic<std::uint64_t> next_number{0};
  const std::uint64_t number = next_number++;
  return {stream.impl()->id(), number, stream.record()};
}

Storage::Storage(std::size_t bytes, const Stream& stream, std::shared_ptr<MemoryResource> resource)
    : bytes_(bytes),
      home_(stream.with_resource(nullptr)),
      resource_(std::move(resource)),
      in_graph_(stream.impl()->capturing()) {
  try {
    data_ = resource_->allocate(bytes, home_);
  } catch (const std::bad_alloc&) {
    data_ = nullptr;
  }
  if (data_ == nullptr) {
    throw MemoryError(text("out of memory on ", stream.device(), ": cannot allocate ",
                           describe_bytes(static_cast<double>(bytes))));
  }
}

Storage::~Storage() {
  try {
    const DeviceScope scope(*home_.impl());
    const Stream stream = usable_stream();
    if (write_ || !reads_.empty()) before_write(stream);
    resource_->deallocate(data_, bytes_, stream);
  } catch (...) {  // NOLINT(bugprone-empty-catch): the device is lost, and the memory with it.
  }
}

Stream Storage::usable_stream() const {
  StreamImpl& home = *home_.impl();
  if (home.device().is_cpu()) return home_;  // without the lock, which a forked child may inherit
  const std::scoped_lock lock(mutex_);
  const bool may_be_gone = write_ && !home.durable();
  // Memory from before a capture must not be freed into the graph.
  return may_be_gone || (!in_graph_ && home.capturing()) ? home.service_stream() : home_;
}

void Storage::before_read(const Stream& stream) {
  if (home_.device().is_cpu()) return;
  if (stream.device() == home_.device() && &stream.impl()->pool() != &home_.impl()->pool()) {
    throw ValueError("stream is in another SYCL context than the one that holds the data");
  }
  const std::uint64_t id = stream.impl()->id();
  const std::scoped_lock lock(mutex_);
  if (write_) {
    if (write_->stream_id != id) stream.wait(write_->event);
  } else if (home_.impl()->id() != id && !home_.impl()->capturing()) {
    stream.wait(home_.record());
  }
}

void Storage::before_write(const Stream& stream) {
  before_read(stream);
  const std::uint64_t id = stream.impl()->id();
  const std::scoped_lock lock(mutex_);
  for (const Use& read : reads_) {
    if (read.stream_id != id) stream.wait(read.event);
  }
  if (read_deferred_ && home_.impl()->id() != id) stream.wait(home_.record());
}

bool Storage::defer_read(const Stream& stream) {
  if (stream.impl() != home_.impl() || home_.native_handle() != nullptr) return false;
  const std::scoped_lock lock(mutex_);
  read_deferred_ = true;
  return true;
}

void Storage::after_read(const Use& use) {
  if (use.event.impl() == nullptr) return;
  const std::scoped_lock lock(mutex_);
  const auto same_stream = std::ranges::find(reads_, use.stream_id, &Use::stream_id);
  if (same_stream != reads_.end()) {
    if (same_stream->number < use.number) *same_stream = use;
    return;
  }
  if (reads_.size() >= kReadsBeforePruning) {
    std::erase_if(reads_, [](const Use& read) { return read.event.done(); });
  }
  reads_.push_back(use);
}

void Storage::after_write(const Use& use) {
  if (use.event.impl() == nullptr) return;
  const std::scoped_lock lock(mutex_);
  write_ = use;
  reads_.clear();
  read_deferred_ = false;
}

}  // namespace voxnear::detail
