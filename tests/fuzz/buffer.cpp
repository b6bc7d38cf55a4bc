// Any bytes are a batch that survives another round trip, or a clear refusal.

#include <cstdint>
#include <cstdlib>

#include "fuzz/capped_memory.h"
#include "fuzz/sparse_mutator.h"
#include "voxnear/voxnear.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace voxnear;
  testing::CappedMemory::install();
  try {
    const auto grid = GridBatch::from_nanovdb(View(data, static_cast<std::int64_t>(size)));
    const auto again = GridBatch::from_nanovdb(grid.to_nanovdb());
    if (again.row_splits() != grid.row_splits()) std::abort();
  } catch (const FormatError&) {  // NOLINT(bugprone-empty-catch)
  } catch (const MemoryError&) {  // NOLINT(bugprone-empty-catch)
  }
  return 0;
}
