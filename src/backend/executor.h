#pragma once

// The one header that kernel files include. They are compiled once for each back end, whose folder
// on the include path supplies the two headers below, so nothing here or in them needs an #ifdef.
//
// Each back end defines:
//
//   VOXNEAR_DEVICE         marks kernel lambdas and the functions that they call
//   VOXNEAR_UNROLL         before a loop with a constant trip count
//   kDeviceKind
//   popcount, lowest_bit, highest_bit (of a non-zero word), bit_cast<To>, multiply_high
//   fused_multiply_add, square_root (both correctly rounded), absolute, minimum, maximum (these two
//   ignore a NaN), round_down
//   positive_less          GPUs only: a < b for 64-bit words, where b has the bits of a finite,
//                          positive double, and a has no sign bit
//   atomic_add, _min, _max, _or, _and, _exchange, _cas (each returns the old value), atomic_load
//                          relaxed, on 32- and 64-bit integers in device or shared memory
//   load_cached            like atomic_load in device memory, but it may give an older value
//   prefetch               a hint that an address in device memory is read soon
//   Group                  lanes that run together: 32 on GPUs, 1 on the CPU
//   Block                  groups that share memory and a barrier; one thread on the CPU
//   Launcher               the base of Executor: `launch_each` and `launch_blocks`
//
// Every lane of a Group must reach each of its collectives, and every thread of a Block each
// `sync`. A lane must never spin on another: SYCL lanes do not progress independently.

#include <cstdint>
#include <type_traits>

#include "core/context.h"
#include "core/counters.h"
#include "core/op.h"
#include "core/phase.h"
#include "intrinsics.h"
#include "launcher.h"
#include "voxnear/kernel/qualifiers.h"

namespace voxnear::detail {

/// Stands for "no shared memory".
struct NoShared {};

/// Launches work on a context's stream, in order. `name` labels the launch in profilers.
class Executor : public Launcher {
 public:
  static constexpr bool kIsGpu = kDeviceKind != DeviceKind::cpu;

  explicit Executor(Context& context) : Launcher(context), context_(context) {}

  [[nodiscard]] Context& context() const { return context_; }

  /// Calls `body(i)` for each i below `count`.
  template <class Body>
  void for_each(const char* name, std::int64_t count, Body body) {
    if (count <= 0) return;
    ++counters().launches;
    launch_each(name, count, body);
  }

  /// Calls `body(block, shared)` on `count` blocks of `Threads` threads, each block with its own
  /// uninitialised `Shared`. `MinBlocks` asks CUDA to fit that many on a multiprocessor.
  template <int Threads, class Shared, int MinBlocks = 1, class Body>
  void for_each_block(const char* name, std::int64_t count, Body body) {
    static_assert(Threads % 32 == 0 && std::is_trivially_destructible_v<Shared>);
    if (count <= 0) return;
    ++counters().launches;
    launch_blocks<Threads, Shared, MinBlocks>(name, count, body);
  }

  /// Calls `body(group, i)` on one group for each i below `count`, or `body(group, i, shared)` with
  /// the group's own uninitialised `Shared`.
  template <class Shared = NoShared, int MinBlocks = 1, class Body>
  void for_each_group(const char* name, std::int64_t count, Body body) {
    using Kernel = GroupKernel<Shared, Body>;
    for_each_block<kGroupsPerBlock * 32, typename Kernel::BlockShared, MinBlocks>(
        name, (count + kGroupsPerBlock - 1) / kGroupsPerBlock, Kernel{body, count});
  }

  /// Writes `count + 1` running sums: `out[0]` is 0 and `out[count]` the total. The arrays must not
  /// overlap. (In, Out) is (uint8, int32), (int32, int32), (int32, int64) or (int64, int64).
  template <class In, class Out>
  void exclusive_scan(const In* in, Out* out, std::int64_t count);

  /// Sorts stably by bits `begin_bit` up to `end_bit` of uint32 or uint64 keys. The arrays may be
  /// exchanged for others of the same size, so pointers taken before are stale.
  template <class Key>
  void sort_pairs(Array<Key>& keys, Array<std::uint32_t>& values, int end_bit, int begin_bit = 0);

  template <class Key>
  void sort_keys(Array<Key>& keys, int end_bit, int begin_bit = 0);

  // The rest is public only because CUDA kernels cannot take private types.

  /// Blocks of four groups fill a GPU as well as larger ones, and retire sooner. The CPU runs the
  /// groups of a block in turn.
  static constexpr int kGroupsPerBlock = 4;

  template <class Shared, class Body>
  struct GroupKernel {
    struct BlockShared {
      Shared of_group[kIsGpu ? kGroupsPerBlock : 1];
    };

    VOXNEAR_DEVICE void operator()(const Block& block, BlockShared& shared) const {
      VOXNEAR_UNROLL
      for (int turn = 0; turn < (kIsGpu ? 1 : kGroupsPerBlock); ++turn) {
        const std::int64_t i = block.index() * kGroupsPerBlock + block.group_index() + turn;
        if (i >= count) return;
        if constexpr (std::is_same_v<Shared, NoShared>) {
          body(block.group(), i);
        } else {
          body(block.group(), i, shared.of_group[block.group_index()]);
        }
      }
    }

    Body body;
    std::int64_t count;
  };

 private:
  Context& context_;
};

/// At namespace scope in a kernel file, makes `function` this back end's implementation of `op`.
struct Implements {
  template <class Signature>
  Implements(Op<Signature>& op, typename Op<Signature>::Function function) noexcept {
    op.set(kDeviceKind, function);
  }
};

}  // namespace voxnear::detail

// Scans and sorts are slow to compile, so each back end instantiates them once.
#define VOXNEAR_INSTANTIATE_SCANS                                                           \
  template void Executor::exclusive_scan(const std::uint8_t*, std::int32_t*, std::int64_t); \
  template void Executor::exclusive_scan(const std::int32_t*, std::int32_t*, std::int64_t); \
  template void Executor::exclusive_scan(const std::int32_t*, std::int64_t*, std::int64_t); \
  template void Executor::exclusive_scan(const std::int64_t*, std::int64_t*, std::int64_t);
#define VOXNEAR_INSTANTIATE_SORTS                                                             \
  template void Executor::sort_pairs(Array<std::uint32_t>&, Array<std::uint32_t>&, int, int); \
  template void Executor::sort_pairs(Array<std::uint64_t>&, Array<std::uint32_t>&, int, int); \
  template void Executor::sort_keys(Array<std::uint32_t>&, int, int);                         \
  template void Executor::sort_keys(Array<std::uint64_t>&, int, int);
