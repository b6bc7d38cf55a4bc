#include <algorithm>
#include <span>

#include "core/checks.h"
#include "grid/builder/kernels/condensed_rows.h"

namespace voxnear::detail {
namespace {

using Stretch = CondensedRows::Stretch;
constexpr int kRunsPerStretch = CondensedRows::kRunsPerStretch;
constexpr int kLeavesPerRun = CondensedRows::kLeavesPerRun;

/// A stretch's leaves, with a hash table over them.
class Condenser {
 public:
  Condenser(Leaf* leaves, LeafMask* masks, int room)
      : leaves_(leaves), masks_(masks), room_(room) {}

  /// Returns whether there was room for the voxel.
  bool add(std::int32_t member, std::int32_t x, std::int32_t y, std::int32_t z) {
    const Leaf leaf = Leaf::holding(member, x, y, z);
    std::uint32_t slot = home_of(leaf);
    for (int probes = 1; slots_[slot] != 0 && !leaves_[slots_[slot] - 1].same_as(leaf); ++probes) {
      if (probes == kMostProbes) return false;
      slot = (slot + 1) % kSlots;
    }
    if (slots_[slot] == 0) {
      if (count_ == room_) return false;
      leaves_[count_] = leaf;
      masks_[count_] = {};
      slots_[slot] = static_cast<std::uint16_t>(++count_);
    }
    masks_[slots_[slot] - 1].words[x & 7] |= std::uint64_t{1} << ((y & 7) * 8 + (z & 7));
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
  static std::uint32_t home_of(const Leaf& leaf) {
    const auto term = [](std::int32_t value, std::uint32_t factor) {
      return static_cast<std::uint32_t>(value) * factor;
    };
    return (term(leaf.x >> 3, 0xDB4F0B91) + term(leaf.y >> 3, 0xBBE05633) +
            term(leaf.z >> 3, 0xA0F2EC75) + term(leaf.member, 0x89E18285)) >>
           (32 - kSlotBits);
  }

  Leaf* leaves_;
  LeafMask* masks_;
  int room_;
  int count_ = 0;
  std::uint16_t slots_[kSlots] = {};  // a leaf's number plus one
};

// A run that fails half way is read again later. Its voxels may be added twice, which is harmless.
template <class T>
Stretch condense_stretch(const VoxelReader<T> reader, std::int64_t first, Leaf* leaves,
                         LeafMask* masks) {
  const std::int64_t end = std::min(reader.runs(), first + kRunsPerStretch);
  Condenser condenser(leaves + first * kLeavesPerRun, masks + first * kLeavesPerRun,
                      static_cast<int>(end - first) * kLeavesPerRun);
  std::int64_t run = first;
  for (; run < end; ++run) {
    // Rows over as few leaves as fit would have had about 16 repeats by now, even in random order.
    if (run == first + 4 && condenser.count() > 4 * VoxelReader<T>::kRunRows - 4) break;
    bool whole = true;
    reader.read(run, [&](std::int64_t /*row*/, std::int32_t member, const Voxel& voxel) {
      whole &= voxel.valid() ? condenser.add(member, voxel.at[0], voxel.at[1], voxel.at[2])
                             : voxel.state == Voxel::State::not_finite;
    });
    if (!whole) break;
  }
  Stretch stretch{run, first * kLeavesPerRun + condenser.count(), {condenser.box()}};
  for (; run < end; ++run) stretch.bounds = stretch.bounds + bound_run(reader, run, 0);
  return stretch;
}

}  // namespace

CondensedRows condense(Context& context, const Positions& positions) {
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

}  // namespace voxnear::detail
