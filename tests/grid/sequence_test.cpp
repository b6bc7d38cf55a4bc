// Seeded random chains of operations, against sets.

#include <algorithm>
#include <random>

#include "grid/reference.h"

namespace voxnear::testing {
namespace {

/// A batch, and the sets that it must equal.
class Chain {
 public:
  Chain(const GridTest& test, Sets sets, unsigned seed)
      : sets(std::move(sets)), grid(test.make(this->sets)), test_(test), random_(seed) {}

  /// Applies one operation to both, and names it. Large sets only shrink, and small ones only grow.
  std::string step() {
    constexpr std::int64_t kFewVoxels = 50;
    constexpr std::int64_t kManyVoxels = 3000;
    const std::int64_t voxels = grid.num_voxels();
    const bool grow = voxels < kFewVoxels || (voxels < kManyVoxels && below(2) == 0);
    constexpr std::string (Chain::* kSteps[])() = {
        &Chain::dilate, &Chain::refine,  &Chain::merge, &Chain::through_nanovdb,
        &Chain::erode,  &Chain::coarsen, &Chain::prune, &Chain::split_by_other};
    return (this->*kSteps[below(4) + (grow ? 0 : 4)])();
  }

  Sets sets;
  GridBatch grid;

 private:
  int below(int end) { return static_cast<int>(random_() % end); }
  int connectivity() { return std::array{6, 18, 26}[below(3)]; }
  Ijk factors() { return below(2) == 0 ? Ijk{2, 2, 2} : Ijk{1 + below(3), 1 + below(3), 2}; }

  std::string dilate() {
    const int neighbours = connectivity();
    grid = grid.dilate(1, neighbours, test_.stream());
    sets = expand(sets, [&](const Ijk& v) { return neighbourhood(v, neighbours); });
    return "dilate";
  }

  std::string erode() {
    const int neighbours = connectivity();
    grid = grid.erode(1, neighbours, test_.stream());
    sets = filter(sets, [&](std::size_t member, const Ijk& v) {
      return std::ranges::all_of(neighbourhood(v, neighbours),
                                 [&](const Ijk& near) { return sets[member].contains(near); });
    });
    return "erode";
  }

  std::string refine() {
    constexpr std::int64_t kFarthest = 1 << 28;
    const auto is_far = [](std::size_t, const Ijk& v) {
      return std::ranges::any_of(v, [](std::int64_t at) { return std::abs(at) > kFarthest; });
    };
    if (filter(sets, is_far) != Sets(sets.size())) return coarsen();
    const auto [x, y, z] = factors();
    grid = grid.refine({x, y, z}, test_.stream());
    sets = expand(sets, [f = Ijk{x, y, z}](const Ijk& v) {
      return block({f[0] * v[0], f[1] * v[1], f[2] * v[2]},
                   {f[0] * (v[0] + 1) - 1, f[1] * (v[1] + 1) - 1, f[2] * (v[2] + 1) - 1});
    });
    return "refine";
  }

  std::string coarsen() {
    const Ijk f = factors();
    grid = grid.coarsen({f[0], f[1], f[2]}, test_.stream());
    sets = expand(sets, [&](Ijk v) {
      for (int axis = 0; axis < 3; ++axis) v[axis] = v[axis] / f[axis] - (v[axis] % f[axis] < 0);
      return std::vector{v};
    });
    return "coarsen";
  }

  std::string prune() {
    std::vector<std::uint8_t> keep;
    for (VoxelSet& voxels : sets) {
      for (const Ijk& voxel : in_order(voxels)) {
        keep.push_back(below(3) == 0);
        if (keep.back() == 0) voxels.erase(voxel);
      }
    }
    grid =
        grid.prune({keep.data(), DType::boolean, std::ssize(keep), Device::cpu()}, test_.stream());
    return "prune";
  }

  /// Sets that overlap these in part, and their batch on the same lattice.
  std::pair<Sets, GridBatch> other() {
    const Ijk by{below(3), below(2), -below(10)};
    Sets moved = expand(sets, [&](const Ijk& v) {
      return std::vector{Ijk{v[0] + by[0], v[1] + by[1], v[2] + by[2]}};
    });
    moved[random_() % moved.size()].merge(clumps(random_(), 60, 40));
    GridBatch batch = test_.make(moved, {grid.voxel_size(), grid.origin()});
    return {std::move(moved), std::move(batch)};
  }

  std::string merge() {
    auto [theirs, batch] = other();
    grid = grid.merge(batch, test_.stream());
    for (std::size_t member = 0; member < sets.size(); ++member) sets[member].merge(theirs[member]);
    return "merge";
  }

  std::string split_by_other() {
    const std::pair theirs = other();
    const bool shared = below(2) == 0;
    grid = shared ? grid.intersect(theirs.second, test_.stream())
                  : grid.subtract(theirs.second, test_.stream());
    sets = filter(sets, [&](std::size_t member, const Ijk& v) {
      return theirs.first[member].contains(v) == shared;
    });
    return shared ? "intersect" : "subtract";
  }

  std::string through_nanovdb() {
    grid = GridBatch::from_nanovdb(grid.to_nanovdb(test_.stream()), {}, test_.stream());
    return "to and from NanoVDB";
  }

  const GridTest& test_;
  std::mt19937 random_;
};

using GridSequence = GridTest;
ON_EVERY_DEVICE(GridSequence);

TEST_P(GridSequence, MatchesSetsAfterEveryStep) {
  for (unsigned seed = 0; seed < 3; ++seed) {
    for (Sets& sets : scenes(seed)) {
      Chain chain(*this, std::move(sets), seed);
      std::string steps = "seed " + std::to_string(seed);
      for (int step = 0; step < 12; ++step) {
        steps += ", " + chain.step();
        ASSERT_TRUE(holds(chain.grid, chain.sets, stream())) << steps;
      }
    }
  }
}

}  // namespace
}  // namespace voxnear::testing
