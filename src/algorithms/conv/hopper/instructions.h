#pragma once

// Hopper's asynchronous instructions: wgmma, which four warps (a *warpgroup*) issue together,
// barriers in shared memory, and copies to it.

#include <cstdint>

#include "algorithms/conv/cuda/fragments.h"

namespace voxnear::detail::conv {

inline constexpr int kWarpgroupThreads = 128;

/// A multiprocessor's 227 KB of shared memory, less what alignment and barriers take.
inline constexpr int kStagesBytes = 224 << 10;

// Gathered rows lie in shared memory in *panels* of 64 channels. Under wgmma's 128-byte swizzle,
// the eight vectors of a row are shuffled in a pattern that repeats every eight rows.
inline constexpr int kPanel = 64;
inline constexpr int kPanelRowBytes = 128;
inline constexpr int kSwizzleBytes = 8 * kPanelRowBytes;

/// The offset of a vector of 8 channels in a panel.
__device__ inline std::uint32_t place_in_panel(int row, int vector) {
  return row * kPanelRowBytes + (vector ^ row % 8) * 16;
}

/// A lane's sums for 32 columns, in four groups of 8. Of each it has columns 2t and 2t + 1, first
/// of its warp's row g and then of row g + 8.
struct PatchSums {
  float at[16];
};

__device__ inline std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

/// The first address in `memory` at which a panel may start.
__device__ inline std::uint32_t first_panel(const void* memory) {
  return ceil_div(shared_address(memory), kSwizzleBytes) * kSwizzleBytes;
}

/// A matrix in shared memory, as wgmma takes it. The PTX manual defines the two offsets.
__device__ inline std::uint64_t describe(std::uint32_t address, std::uint32_t leading_offset,
                                         std::uint32_t stride_offset, bool swizzled) {
  const std::uint64_t high = stride_offset >> 4 | (swizzled ? 1U << 30 : 0U);
  return high << 32 | (address >> 4) + (leading_offset >> 4 << 16);
}

/// Orders this thread's earlier writes to registers before the wgmmas that follow.
__device__ inline void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

__device__ inline void wgmma_commit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// Waits until at most `kPending` committed batches still run.
template <int kPending>
__device__ void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

/// Leaves each thread of this warpgroup `kCount` registers, so that another may take the rest.
template <int kCount>
__device__ void keep_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount));
}

/// Waits until each thread of this warpgroup can have `kCount` registers.
template <int kCount>
__device__ void take_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount));
}

/// Keeps the compiler from moving a use of the sums across a fence or a wait.
template <int kPatches>
__device__ void pin(PatchSums (&sums)[kPatches]) {
  VOXNEAR_UNROLL
  for (int i = 0; i < 16 * kPatches; ++i)
    asm volatile("" : "+f"(sums[i / 16].at[i % 16])::"memory");
}

// An instruction names each of its registers, so its text is put together for each width.
// NOLINTBEGIN(bugprone-branch-clone): the branches differ in that text.
// clang-format off
#define VOXNEAR_FOUR(p, i) "+f"(sums[p].at[i]), "+f"(sums[p].at[(i) + 1]), "+f"(sums[p].at[(i) + 2]), "+f"(sums[p].at[(i) + 3])
#define VOXNEAR_PATCH(p) VOXNEAR_FOUR(p, 0), VOXNEAR_FOUR(p, 4), VOXNEAR_FOUR(p, 8), VOXNEAR_FOUR(p, 12)
#define VOXNEAR_SUMS_32 VOXNEAR_PATCH(0)
#define VOXNEAR_SUMS_64 VOXNEAR_SUMS_32, VOXNEAR_PATCH(1)
#define VOXNEAR_SUMS_96 VOXNEAR_SUMS_64, VOXNEAR_PATCH(2)
#define VOXNEAR_SUMS_128 VOXNEAR_SUMS_96, VOXNEAR_PATCH(3)
#define VOXNEAR_SUMS_256 VOXNEAR_SUMS_128, VOXNEAR_PATCH(4), VOXNEAR_PATCH(5), VOXNEAR_PATCH(6), VOXNEAR_PATCH(7)
#define VOXNEAR_NAMES_32 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15"
#define VOXNEAR_NAMES_64 VOXNEAR_NAMES_32 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define VOXNEAR_NAMES_96 VOXNEAR_NAMES_64 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47"
#define VOXNEAR_NAMES_128 VOXNEAR_NAMES_96 ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define VOXNEAR_NAMES_256 VOXNEAR_NAMES_128 \
  ",%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79" \
  ",%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95" \
  ",%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111" \
  ",%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127"
#define VOXNEAR_WGMMA_OF(type, width, operands)                                           \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #width "k16.f32." type "." type " {"   \
               VOXNEAR_NAMES_##width "}, " operands ";" : VOXNEAR_SUMS_##width : "l"(a), "l"(b))
#define VOXNEAR_WGMMA(width, operands)                                                    \
  if constexpr (kPatches * kPatch == (width) && std::is_same_v<T, Float16>) {             \
    VOXNEAR_WGMMA_OF("f16", width, operands);                                             \
  } else if constexpr (kPatches * kPatch == (width)) {                                    \
    VOXNEAR_WGMMA_OF("bf16", width, operands);                                            \
  }

/// Starts to add the product of 64 rows of 16 channels and their weights, both in shared memory.
template <class T, int kPatches>
__device__ void wgmma(PatchSums (&sums)[kPatches], std::uint64_t a, std::uint64_t b) {
  VOXNEAR_WGMMA(32, "%16, %17, 1, 1, 1, 0, 0")
  VOXNEAR_WGMMA(64, "%32, %33, 1, 1, 1, 0, 0")
  VOXNEAR_WGMMA(96, "%48, %49, 1, 1, 1, 0, 0")
  VOXNEAR_WGMMA(128, "%64, %65, 1, 1, 1, 0, 0")
  VOXNEAR_WGMMA(256, "%128, %129, 1, 1, 1, 0, 0")
}

/// Starts to add the outer products of 16 pairs of rows, both in shared memory.
template <class T, int kPatches>
__device__ void wgmma_outer(PatchSums (&sums)[kPatches], std::uint64_t a, std::uint64_t b) {
  VOXNEAR_WGMMA(64, "%32, %33, 1, 1, 1, 1, 1")
  VOXNEAR_WGMMA(128, "%64, %65, 1, 1, 1, 1, 1")
  VOXNEAR_WGMMA(256, "%128, %129, 1, 1, 1, 1, 1")
}  // clang-format on
// NOLINTEND(bugprone-branch-clone)

/// An mbarrier, by its address in shared memory. Its phase ends when enough threads have arrived,
/// and all the bytes that it expects.
struct Barrier {
  __device__ void init(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals)
                 : "memory");
  }

  __device__ void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }

  /// Arrives once this thread's copies of rows so far are done.
  __device__ void arrive_after_copies() const {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(address) : "memory");
  }

  /// Starts a bulk copy to shared memory, which the phase then waits for.
  __device__ void expect_copy(std::uint32_t to, const void* from, int bytes) const {
    asm volatile(
        "mbarrier.expect_tx.shared::cta.b64 [%0], %3;"
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%1], [%2], %3, [%0];" ::
            "r"(address),
        "r"(to), "l"(from), "r"(bytes)
        : "memory");
  }

  /// Waits for the end of the latest phase whose number has this parity.
  __device__ void wait(std::uint32_t parity) const {
    asm volatile(
        "{.reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
        "@!done bra again;}" ::"r"(address),
        "r"(parity)
        : "memory");
  }

  std::uint32_t address;
};

/// Starts to copy 16 bytes of a row to shared memory, or to write zeros there if `row` is negative.
__device__ inline void copy_of_row(std::uint32_t to, const void* from, std::int32_t row) {
  asm volatile(
      "{.reg .pred skip; setp.lt.s32 skip, %2, 0; cp.async.cg.shared.global.L2::128B [%0], [%1], "
      "16, skip;}" ::"r"(to),
      "l"(from), "r"(row)
      : "memory");
}

__device__ inline void wait_for_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

/// Makes this thread's writes to shared memory visible to wgmma and to bulk copies.
__device__ inline void publish_shared() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// A place in a ring of stages in shared memory. A stage is *full* once its copies have come, and
/// *free* once it is used.
template <int kStages, int kStageBytes>
struct RingPosition {
  static constexpr int kBytes = kSwizzleBytes + kStages * (kStageBytes + 32);

  [[nodiscard]] __device__ std::uint32_t stage() const { return start + index * kStageBytes; }
  [[nodiscard]] __device__ Barrier full() const {
    return {start + kStages * kStageBytes + index * 32};
  }
  [[nodiscard]] __device__ Barrier free() const { return {full().address + 8}; }

  /// A word that goes with the stage. The thread that writes it must then `arrive` at `full`.
  __device__ void write_note(std::uint32_t note) const {
    asm volatile("st.shared.b32 [%0+16], %1;" ::"r"(full().address), "r"(note) : "memory");
  }
  [[nodiscard]] __device__ std::uint32_t note() const {
    std::uint32_t note = 0;
    asm volatile("ld.shared.b32 %0, [%1+16];" : "=r"(note) : "r"(full().address) : "memory");
    return note;
  }

  __device__ void advance() {
    if (++index < kStages) return;
    index = 0;
    parity ^= 1;
  }

  /// One thread calls it, before a barrier.
  __device__ void init(int arrivals_when_full, int multiplying_warps) const {
    for (RingPosition at = *this; at.parity == 0; at.advance()) {
      at.full().init(arrivals_when_full);
      at.free().init(multiplying_warps);
    }
    publish_shared();
  }

  std::uint32_t start;
  std::uint32_t index = 0;
  std::uint32_t parity = 0;
};

/// A load that the compiler may not move down to its first use, so that its latency is hidden.
__device__ inline std::int32_t load_now(const std::int32_t* from) {
  std::int32_t value = 0;
  asm volatile("ld.global.b32 %0, [%1];" : "=r"(value) : "l"(from) : "memory");
  return value;
}

/// The rows of `kCount` adjacent slots.
template <int kCount>
struct Rows {
  __device__ void load(const std::int32_t* from) {
    VOXNEAR_UNROLL
    for (int i = 0; i < kCount; i += 4) {
      const int4 quad = __ldg(reinterpret_cast<const int4*>(from + i));
      at[i] = quad.x;
      at[i + 1] = quad.y;
      at[i + 2] = quad.z;
      at[i + 3] = quad.w;
    }
  }

  std::int32_t at[kCount];
};

}  // namespace voxnear::detail::conv
