// Any bytes are a .nvdb file whose channels fit its voxels, or a clear refusal.

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <string>
#include <utility>

#include "fuzz/capped_memory.h"
#include "fuzz/sparse_mutator.h"
#include "voxnear/voxnear.h"

namespace {

template <class Read>
void allow_refusal(const Read& read) {
  try {
    read();
  } catch (const voxnear::ValueError&) {   // NOLINT(bugprone-empty-catch)
  } catch (const voxnear::MemoryError&) {  // NOLINT(bugprone-empty-catch)
  }
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace voxnear;
  testing::CappedMemory::install();
  static const int file = memfd_create("input", 0);
  if (ftruncate(file, 0) != 0 || std::cmp_not_equal(pwrite(file, data, size, 0), size))
    std::abort();
  const std::string path = "/proc/self/fd/" + std::to_string(file);
  allow_refusal([&] { static_cast<void>(inspect_nvdb(path)); });
  allow_refusal([&] {
    const NvdbContents contents = load_nvdb(path);
    for (const Channel& channel : contents.channels) {
      if (channel.values.rows() != contents.grid.num_voxels()) std::abort();
    }
  });
  return 0;
}
