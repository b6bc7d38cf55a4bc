// Joins a CPU's rows into whole leaves (condensed_rows.h).

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>

#include "backend/cpu/targets.h"
#include "core/checks.h"
#include "grid/builder/kernels/condensed_rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "grid/builder/cpu/condense.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace voxnear::detail::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Stretch = CondensedRows::Stretch;
constexpr int kRunsPerStretch = CondensedRows::kRunsPerStretch;
constexpr int kLeavesPerRun = CondensedRows::kLeavesPerRun;

constexpr int kRunRows = VoxelReader<int>::kRunRows;

using Tag = hn::CappedTag<std::uint32_t, 16>;
using Vector = hn::Vec<Tag>;

/// The voxels of a run, axis by axis. Vectors also read the entries past `count`.
struct Voxels {
  std::uint32_t x[kRunRows] = {};
  std::uint32_t y[kRunRows] = {};
  std::uint32_t z[kRunRows] = {};
  std::uint32_t members[kRunRows] = {};
  int count = 0;

  /// Leaves out the rows that are not finite, and returns whether all others were valid.
  template <class T>
  HWY_FLATTEN bool read(const VoxelReader<T>& reader, std::int64_t run) {
    std::int64_t kept = 0;
    bool valid = true;
    reader.read(run, [&](std::int64_t /*row*/, std::int32_t member, const Voxel& voxel) HWY_ATTR {
      valid &= voxel.state != Voxel::State::out_of_range;
      if (!voxel.valid()) return;
      x[kept] = voxel.at[0];
      y[kept] = voxel.at[1];
      z[kept] = voxel.at[2];
      members[kept++] = member;
    });
    count = static_cast<int>(kept);
    return valid;
  }
};

/// A stretch's leaves, with a hash table over them.
class Condenser {
 public:
  Condenser(Leaf* leaves, LeafMask* masks, int room)
      : leaves_(leaves), masks_(masks), room_(room) {}

  /// Returns whether there was room for them all. Each step is a loop of its own, so that the
  /// arithmetic runs in vectors and many look-ups are in flight.
  bool add(const Voxels& voxels) {
    const int count = voxels.count;
    alignas(64) Leaf wanted[kRunRows];
    alignas(64) std::uint32_t homes[kRunRows];
    alignas(64) std::uint32_t bytes[kRunRows];  // where each voxel's bit lies among the masks
    alignas(64) std::uint32_t bits[kRunRows];
    const Tag d;
    const auto seven = hn::Set(d, 7);
    for (std::size_t i = 0; i < kRunRows; i += hn::Lanes(d)) {
      const auto x = hn::LoadU(d, voxels.x + i);
      const auto y = hn::LoadU(d, voxels.y + i);
      const auto z = hn::LoadU(d, voxels.z + i);
      const auto members = hn::LoadU(d, voxels.members + i);
      hn::StoreInterleaved4(hn::AndNot(seven, x), hn::AndNot(seven, y), hn::AndNot(seven, z),
                            members, d, reinterpret_cast<std::uint32_t*>(wanted + i));
      hn::Store(homes_of(x, y, z, members), d, homes + i);
      hn::Store(hn::Or(hn::ShiftLeft<3>(hn::And(x, seven)), hn::And(y, seven)), d, bytes + i);
      hn::Store(hn::Shl(hn::Set(d, 1), hn::And(z, seven)), d, bits + i);
    }
    const Leaf* leaves = leaves_;
    for (int i = 0; i < count; ++i) {
      std::size_t number = slots_[homes[i]];
      if (HWY_UNLIKELY(number == 0 ||
                       std::memcmp(leaves + number - 1, wanted + i, sizeof(Leaf)) != 0)) {
        number = find_or_insert(wanted[i], homes[i]);
        if (number == 0) return false;
      }
      bytes[i] += static_cast<std::uint32_t>((number - 1) * sizeof(LeafMask));
    }
    static_assert(std::endian::native == std::endian::little);
    auto* masks = reinterpret_cast<std::uint8_t*>(masks_);
    for (int i = 0; i < count; ++i) masks[bytes[i]] |= static_cast<std::uint8_t>(bits[i]);
    return true;
  }

  [[nodiscard]] int count() const { return count_; }

  [[nodiscard]] Box box() const {
    Box box;
    for (const Leaf& at : std::span(leaves_, count_))
      box = box + Box{{at.x, at.y, at.z}, {at.x, at.y, at.z}};
    return box;
  }

 private:
  static constexpr int kSlotBits = 14;
  static constexpr std::uint32_t kSlots = 1U << kSlotBits;
  static_assert(kSlots >= 4 * kRunsPerStretch * kLeavesPerRun);
  // The hash is quick rather than good: with `Leaf::home_slot`, a build takes a sixth longer. Rows
  // that defeat it are left as they are.
  static constexpr int kMostProbes = 32;

  /// The factors are 2^32 over the powers of the root of x^5 = x + 1, which spread a compact set of
  /// lattice points more evenly than chance would. Each collision costs a mispredicted branch.
  static HWY_INLINE Vector homes_of(Vector x, Vector y, Vector z, Vector members) {
    const Tag d;
    const auto term = [d](Vector value, std::uint32_t factor) HWY_ATTR {
      const auto leaf = hn::ShiftRight<3>(hn::BitCast(hn::RebindToSigned<Tag>(), value));
      return hn::Mul(hn::BitCast(d, leaf), hn::Set(d, factor));
    };
    const Vector of_members = hn::Mul(members, hn::Set(d, 0x89E18285));
    return hn::ShiftRight<32 - kSlotBits>(hn::Add(hn::Add(term(x, 0xDB4F0B91), term(y, 0xBBE05633)),
                                                  hn::Add(term(z, 0xA0F2EC75), of_members)));
  }

  /// The leaf's number plus one, or 0 if there is no room for it.
  std::size_t find_or_insert(const Leaf& leaf, std::uint32_t slot) {
    for (int probes = 1; slots_[slot] != 0; ++probes) {
      if (leaves_[slots_[slot] - 1].same_as(leaf)) return slots_[slot];
      if (probes == kMostProbes) return 0;
      slot = (slot + 1) % kSlots;
    }
    if (count_ == room_) return 0;
    leaves_[count_] = leaf;
    masks_[count_] = {};
    return slots_[slot] = static_cast<std::uint16_t>(++count_);
  }

  Leaf* leaves_;
  LeafMask* masks_;
  int room_;
  int count_ = 0;
  std::uint16_t slots_[kSlots] = {};  // a leaf's number plus one
};

// A run that fails half way is read again later, and fills the leaves that it left empty.
template <class T>
Stretch condense_stretch(const VoxelReader<T> reader, std::int64_t first, Leaf* leaves,
                         LeafMask* masks) {
  const std::int64_t end = std::min(reader.runs(), first + kRunsPerStretch);
  Condenser condenser(leaves + first * kLeavesPerRun, masks + first * kLeavesPerRun,
                      static_cast<int>(end - first) * kLeavesPerRun);
  Voxels voxels;
  std::int64_t run = first;
  for (; run < end; ++run) {
    // Rows over as few leaves as fit would have had about 16 repeats by now, even in random order.
    if (run == first + 4 && condenser.count() > 4 * kRunRows - 4) break;
    if (!voxels.read(reader, run) || !condenser.add(voxels)) break;
  }
  Stretch stretch{run, first * kLeavesPerRun + condenser.count(), {condenser.box()}};
  for (; run < end; ++run) stretch.bounds = stretch.bounds + bound_run(reader, run, 0);
  return stretch;
}

}  // namespace

CondensedRows condense_rows(Context& context, const Positions& positions) {
  return visit_dtype<std::int32_t, std::int64_t, float, double>(
      positions.array.dtype(), [&]<class T>(T) {
        const VoxelReader<T> reader(positions);
        const std::int64_t count = (reader.runs() + kRunsPerStretch - 1) / kRunsPerStretch;
        CondensedRows rows{context.allocate<Stretch>(count),
                           context.allocate<Leaf>(reader.runs() * kLeavesPerRun),
                           context.allocate<LeafMask>(reader.runs() * kLeavesPerRun),
                           {}};
        ++counters().launches;
        parallel_ranges(count, 1, [&](std::int64_t begin, std::int64_t end) {
          for (std::int64_t i = begin; i < end; ++i) {
            rows.stretches.data()[i] = condense_stretch(reader, i * kRunsPerStretch,
                                                        rows.leaves.data(), rows.masks.data());
          }
        });
        for (const Stretch& stretch : context.download(rows.stretches.data(), count)) {
          rows.bounds = rows.bounds + stretch.bounds;
        }
        return rows;
      });
}

}  // namespace voxnear::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace voxnear::detail {

HWY_EXPORT(condense_rows);

CondensedRows condense(Context& context, const Positions& positions) {
  return HWY_DYNAMIC_DISPATCH(condense_rows)(context, positions);
}

}  // namespace voxnear::detail
#endif
