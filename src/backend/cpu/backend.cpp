// The CPU as a back end. Its one stream does everything at once.

#include "core/backend.h"

#include <malloc.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <fstream>

#include "backend/cpu/threads.h"
#include "core/pool.h"

namespace voxnear::detail {
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20;

// malloc hands larger blocks back to the system, and faulting them in again on every call costs
// more than most kernels. Smaller ones it keeps by itself.
#ifdef VOXNEAR_SANITIZE
constexpr std::size_t kSmallestPooled = SIZE_MAX;  // a pool would hide overruns
#else
constexpr std::size_t kSmallestPooled = std::size_t{64} << 10;
#endif

// One thread cannot saturate memory, but below this size it wins by not waking the others.
constexpr std::int64_t kCopyGrain = std::int64_t{1} << 20;

void* allocate_aligned(std::size_t bytes) {
  const bool huge = bytes >= 2 * kHugePage;
  void* data = nullptr;
  if (posix_memalign(&data, huge ? kHugePage : MemoryResource::kAlignment, bytes) != 0) {
    return nullptr;
  }
  if (huge) madvise(data, bytes, MADV_HUGEPAGE);  // sorts and probes are bound by the TLB otherwise
  return data;
}

void free_aligned(void* data) { std::free(data); }

class HostMemory final : public KeptResource {
 public:
  void* allocate(std::size_t bytes, const Stream& stream) override {
    return bytes < kSmallestPooled ? allocate_aligned(bytes) : pool_.allocate(bytes, stream);
  }

  void deallocate(void* data, std::size_t bytes, const Stream& stream) noexcept override {
    bytes < kSmallestPooled ? free_aligned(data) : pool_.deallocate(data, bytes, stream);
  }

  void release() override {
    pool_.release();
#ifdef __GLIBC__
    malloc_trim(0);  // by itself, glibc returns only the top of its heap
#endif
  }

 private:
  Pool pool_{allocate_aligned, free_aligned, Pool::FirstUser::host};
};

class CpuStream final : public StreamImpl {
 public:
  [[nodiscard]] Device device() const override { return Device::cpu(); }
  void* native_handle() override { return nullptr; }
  [[nodiscard]] std::uint64_t id() const override { return 0; }
  Stream service_stream() override { return cpu_backend().default_stream(0); }
  KeptResource& pool() override { return memory_; }
  KeptResource& staging() override { return memory_; }

  void copy(void* destination, const void* source, std::size_t bytes) override {
    parallel_ranges(static_cast<std::int64_t>(bytes), kCopyGrain,
                    [=](std::int64_t begin, std::int64_t end) {
                      std::memcpy(static_cast<std::byte*>(destination) + begin,
                                  static_cast<const std::byte*>(source) + begin, end - begin);
                    });
  }

  bool upload_directly(void* destination, const void* source, std::size_t bytes) override {
    copy(destination, source, bytes);
    return true;
  }

  void fill_bytes(void* destination, std::uint8_t value, std::size_t bytes) override {
    parallel_ranges(static_cast<std::int64_t>(bytes), kCopyGrain,
                    [=](std::int64_t begin, std::int64_t end) {
                      std::memset(static_cast<std::byte*>(destination) + begin, value, end - begin);
                    });
  }

  Event record() override { return {}; }
  void wait(void* /*native_event*/) override {}
  void synchronize() override {}

 private:
  HostMemory memory_;
};

class CpuBackend final : public Backend {
 public:
  [[nodiscard]] int device_count() const override { return 1; }

  [[nodiscard]] std::string describe(int /*index*/) const override {
    std::ifstream info("/proc/cpuinfo");
    for (std::string line; std::getline(info, line);) {
      const std::size_t colon = line.find(": ");
      if (line.starts_with("model name") && colon != std::string::npos) {
        return line.substr(colon + 2);
      }
    }
    return "CPU";
  }

  // An empty owner spares every call the reference count of a stream that never dies.
  Stream default_stream(int /*index*/) override {
    return Stream(std::shared_ptr<StreamImpl>(std::shared_ptr<void>(), &stream_));
  }

  Stream create_stream(int index, Ordering /*ordering*/) override { return default_stream(index); }

  Stream wrap_stream(int index, void* /*handle*/, std::shared_ptr<const void> /*owner*/) override {
    return default_stream(index);
  }

 private:
  CpuStream stream_;
};

}  // namespace

Backend& cpu_backend() {
  static auto& backend = *new CpuBackend();
  return backend;
}

}  // namespace voxnear::detail
