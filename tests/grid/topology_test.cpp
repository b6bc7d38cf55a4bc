#include <algorithm>
#include <map>

#include "grid/reference.h"

namespace voxnear::testing {
namespace {

using ::testing::ElementsAre;

using Topology = GridTest;
ON_EVERY_DEVICE(Topology);

struct Kernel {
  Ijk size;
  Ijk stride;
  Ijk pad = {(size[0] - 1) / 2, (size[1] - 1) / 2, (size[2] - 1) / 2};

  [[nodiscard]] PerAxis sizes() const { return {size[0], size[1], size[2]}; }
  [[nodiscard]] PerAxis strides() const { return {stride[0], stride[1], stride[2]}; }

  [[nodiscard]] std::vector<Ijk> fine_of(const Ijk& coarse) const {
    std::vector<Ijk> fine = block({0, 0, 0}, {size[0] - 1, size[1] - 1, size[2] - 1});
    for (Ijk& tap : fine) {
      for (int axis = 0; axis < 3; ++axis) tap[axis] += stride[axis] * coarse[axis] - pad[axis];
    }
    return fine;
  }

  [[nodiscard]] std::vector<Ijk> coarse_of(const Ijk& fine) const {
    std::vector<Ijk> coarse;
    for (Ijk v : fine_of({0, 0, 0})) {
      bool whole = true;
      for (int axis = 0; axis < 3; ++axis) {
        whole = whole && (fine[axis] - v[axis]) % stride[axis] == 0;
        v[axis] = (fine[axis] - v[axis]) / stride[axis];
      }
      if (whole) coarse.push_back(v);
    }
    return coarse;
  }

  [[nodiscard]] Sets fine(const Sets& sets) const {
    return expand(sets, [&](const Ijk& v) { return fine_of(v); });
  }
  [[nodiscard]] Sets coarse(const Sets& sets) const {
    return expand(sets, [&](const Ijk& v) { return coarse_of(v); });
  }
};

// The shifts, the matrices, gaps between taps, long strides, and one axis at a time.
const std::vector<Kernel> kKernels = {
    {{1, 1, 1}, {1, 1, 1}}, {{2, 2, 2}, {2, 2, 2}},   {{3, 3, 3}, {1, 1, 1}},
    {{3, 3, 3}, {2, 2, 2}}, {{3, 3, 3}, {3, 3, 3}},   {{1, 1, 1}, {2, 2, 2}},
    {{2, 5, 1}, {1, 2, 3}}, {{2, 1, 3}, {31, 1, 20}}, {{1, 20, 2}, {9, 1, 11}},
};

TEST_P(Topology, RefinesAndCoarsensWithFloorDivision) {
  for (const Sets& sets : scenes()) {
    const GridBatch grid = make(sets);
    for (const Ijk& factor :
         {Ijk{2, 2, 2}, Ijk{3, 3, 3}, Ijk{4, 4, 4}, Ijk{2, 3, 4}, Ijk{2, 6, 4}, Ijk{1, 19, 1}}) {
      const Kernel blocks{factor, factor, {}};
      EXPECT_TRUE(holds(grid.refine(blocks.sizes(), stream()), blocks.fine(sets), stream()));
      EXPECT_TRUE(holds(grid.coarsen(blocks.sizes(), stream()), blocks.coarse(sets), stream()));
    }
  }
}

TEST_P(Topology, TakesHugeFactors) {
  const GridBatch ends = make({{{INT32_MIN, -1, 0}, {INT32_MAX, 0, INT32_MAX - 1}}});
  EXPECT_TRUE(holds(ends.coarsen(INT32_MAX, stream()), {{{-2, -1, 0}, {1, 0, 0}}}, stream()));
  const GridBatch one = make({{{-1, 0, 1}}});
  EXPECT_EQ(one.refine(50, stream()).num_voxels(), 50 * 50 * 50);
  EXPECT_TRUE(
      holds(one.conv_transpose_grid(1, 1 << 30, stream()), {{{-(1 << 30), 0, 1 << 30}}}, stream()));
  EXPECT_ERROR(one.refine(1 << 20, stream()), MemoryError, "would take at least");
  EXPECT_ERROR(one.dilate(1 << 20, 6, stream()), MemoryError, "would take at least");
}

TEST_P(Topology, DilatesAndErodes) {
  for (const int connectivity : {6, 18, 26}) {
    const auto dilated = [&](const Sets& sets) {
      return expand(sets, [&](const Ijk& v) { return neighbourhood(v, connectivity); });
    };
    const auto eroded = [&](const Sets& sets) {
      return filter(sets, [&](std::size_t member, const Ijk& v) {
        return std::ranges::all_of(neighbourhood(v, connectivity),
                                   [&](const Ijk& n) { return sets[member].contains(n); });
      });
    };
    for (const Sets& sets : scenes()) {
      const Sets once = dilated(sets);
      const GridBatch grid = make(sets).dilate(1, connectivity, stream());
      EXPECT_TRUE(holds(grid, once, stream())) << connectivity;
      EXPECT_TRUE(holds(grid.erode(1, connectivity, stream()), eroded(once), stream()))
          << connectivity;
    }
    const Sets few{clumps(5, 40, 9), {}};
    const Sets thrice = dilated(dilated(dilated(few)));
    EXPECT_TRUE(holds(make(few).dilate(3, connectivity, stream()), thrice, stream()));
    EXPECT_TRUE(
        holds(make(thrice).erode(2, connectivity, stream()), eroded(eroded(thrice)), stream()));
    EXPECT_TRUE(holds(make(few).dilate(0, connectivity, stream()), few, stream()));
    EXPECT_TRUE(holds(make(few).erode(INT32_MAX, connectivity, stream()), Sets(2), stream()));
  }
}

TEST_P(Topology, DilatesFarOneAxisAtATime) {
  const std::vector<Ijk> cube = block({-19, -17, -11}, {17, 19, 25});
  EXPECT_TRUE(
      holds(make({{{-1, 1, 7}}}).dilate(18, 26, stream()), {{cube.begin(), cube.end()}}, stream()));
}

TEST_P(Topology, NeverWrapsAroundInt32) {
  EXPECT_ERROR(make({{{0, 1 << 30, 0}}}).refine(2, stream()), ValueError, "y = 2147483649");
  EXPECT_ERROR(make({{{INT32_MAX, 0, 0}}}).dilate(1, 26, stream()), ValueError, "x = 2147483648");
  EXPECT_ERROR(make({{{0, 0, INT32_MIN + 1}}}).dilate(2, 6, stream()), ValueError,
               "z = -2147483649");
  EXPECT_ERROR(make({{{INT32_MAX, 0, 0}}}).conv_grid(5, 1, stream()), ValueError, "outside int32");

  const Sets inside{{{(1 << 30) - 1, -(1 << 30), 0}}};
  EXPECT_TRUE(
      holds(make(inside).refine(2, stream()), Kernel{{2, 2, 2}, {2, 2, 2}}.fine(inside), stream()));
  // Both ends are full, so a wrap would find neighbours.
  const Sets near_ends{{{INT32_MAX - 1, 0, 0}, {INT32_MIN + 1, 0, 0}}};
  const GridBatch ends = make(near_ends).dilate(1, 26, stream());
  EXPECT_TRUE(holds(ends.erode(1, 26, stream()), near_ends, stream()));
  const auto rows = rows_of(ends.kernel_map(ends, {3, 1, 1}, 1, {}, stream()));
  EXPECT_EQ(std::ranges::count(rows, -1), 4 * 9);
}

TEST_P(Topology, CombinesMemberWithMember) {
  for (const Sets& left : scenes()) {
    Sets right =
        expand(left, [](const Ijk& v) { return std::vector<Ijk>{{v[0] + 1, v[1], v[2] - 1}}; });
    right[0] = clumps(9, 50, 30);
    const auto in_right = [&](std::size_t member, const Ijk& v) {
      return right[member].contains(v);
    };
    Sets both = left;
    for (std::size_t g = 0; g < both.size(); ++g) both[g].insert(right[g].begin(), right[g].end());

    const GridBatch a = make(left);
    const GridBatch b = make(right);
    EXPECT_TRUE(holds(a.merge(b, stream()), both, stream()));
    EXPECT_TRUE(holds(a.intersect(b, stream()), filter(left, in_right), stream()));
    EXPECT_TRUE(holds(a.subtract(b, stream()), filter(left, std::not_fn(in_right)), stream()));
    EXPECT_TRUE(holds(a.subtract(a, stream()), Sets(left.size()), stream()));
    EXPECT_EQ(rows_of(a.rows_in(b, {DType::int64}, stream())),
              rows_of(b.lookup(a.coords(stream()), a.row_splits(), {}, stream())));
  }
}

TEST_P(Topology, PrunesByRow) {
  const auto keep = [](std::size_t member, const Ijk& v) {
    return member != 2 && (v[0] + v[2]) % 3 == 0;
  };
  for (const Sets& sets : scenes()) {
    std::vector<std::uint8_t> flags;
    for (std::size_t member = 0; member < sets.size(); ++member) {
      for (const Ijk& v : in_order(sets[member])) flags.push_back(keep(member, v) ? 1 : 0);
    }
    const AnyView view(flags.data(), DType::boolean, std::ssize(flags), Device::cpu());
    EXPECT_TRUE(holds(make(sets).prune(view, stream()), filter(sets, keep), stream()));
  }
}

TEST_P(Topology, KeepsTheObjectInPlace) {
  const GridBatch grid = make({{{1, 2, 3}}}, {{1, 2, 4}, {10, 20, 30}}).with_names({"a"});
  const auto expect = [](const GridBatch& result, const Vec3& voxel_size, const Vec3& origin) {
    EXPECT_THAT(result.voxel_size(), ElementsAre(voxel_size));
    EXPECT_THAT(result.origin(), ElementsAre(origin));
    EXPECT_THAT(result.names(), ElementsAre("a"));
  };
  expect(grid.coarsen({2, 3, 1}, stream()), {2, 6, 4}, {10.5, 22, 30});
  expect(grid.refine({2, 4, 1}, stream()), {0.5, 0.5, 4}, {9.75, 19.25, 30});
  expect(grid.conv_grid(3, 2, stream()), {2, 4, 8}, {10, 20, 30});
  expect(grid.conv_transpose_grid(3, 2, stream()), {0.5, 1, 2}, {10, 20, 30});

  const GridBatch awkward = grid.with_transform(0.1, {5e6 + 0.3, 0, -0.7});
  EXPECT_EQ(awkward.merge(awkward.refine(7, stream()).coarsen(7, stream()), stream()).num_voxels(),
            1);
  EXPECT_ERROR(grid.merge(grid.with_transform({1, 2, 4}, {10, 20.001, 30}), stream()), ValueError,
               "origin[0, 1] is 20.001, not 20");
}

TEST_P(Topology, ConvolutionGridsFollowTheRelation) {
  for (const Sets& sets : {scenes()[0], scenes()[3]}) {
    const GridBatch grid = make(sets);
    for (const Kernel& k : kKernels) {
      SCOPED_TRACE(::testing::PrintToString(k.size) + ::testing::PrintToString(k.stride));
      EXPECT_TRUE(
          holds(grid.conv_grid(k.sizes(), k.strides(), stream()), k.coarse(sets), stream()));
      EXPECT_TRUE(holds(grid.conv_transpose_grid(k.sizes(), k.strides(), stream()), k.fine(sets),
                        stream()));
    }
  }
}

TEST_P(Topology, ConvolutionLosesNoBorderVoxel) {
  const std::vector<Ijk> cube = block({0, 0, 0}, {15, 15, 15});
  EXPECT_EQ(make({{cube.begin(), cube.end()}}).conv_grid(4, 4, stream()).num_voxels(), 5 * 5 * 5);
  Sets planes;
  for (std::int64_t y = -9; y < 9; ++y) {
    const std::vector<Ijk> plane = block({-3, y, -3}, {9, y, 9});
    planes.emplace_back(plane.begin(), plane.end());
  }
  EXPECT_TRUE(holds(make(planes).conv_grid(2, 2, stream()), kKernels[1].coarse(planes), stream()));
}

TEST_P(Topology, KernelMapsFollowTheRelation) {
  const Sets fine{clumps(1, 200, 12), {}, clumps(2, 60, 6000)};
  std::vector<std::map<Ijk, std::int64_t>> row_of(fine.size());
  for (std::int64_t row = 0, member = 0; member < std::ssize(fine); ++member) {
    for (const Ijk& v : in_order(fine[member])) row_of[member][v] = row++;
  }
  const GridBatch grid = make(fine);
  for (const Kernel& k : kKernels) {
    SCOPED_TRACE(::testing::PrintToString(k.size) + ::testing::PrintToString(k.stride));
    Sets coarse = k.coarse(fine);
    coarse[1] = {{0, 0, 0}};
    std::vector<std::int64_t> table;
    for (std::size_t member = 0; member < coarse.size(); ++member) {
      for (const Ijk& v : in_order(coarse[member])) {
        for (const Ijk& tap : k.fine_of(v))
          table.push_back(row_of[member].contains(tap) ? row_of[member][tap] : -1);
      }
    }
    const GridBatch other = make(coarse);
    EXPECT_EQ(rows_of(grid.kernel_map(other, k.sizes(), k.strides(), {}, stream())), table);

    std::vector<std::int64_t> pairs;
    std::vector<std::int64_t> splits{0};
    const std::int64_t taps = k.size[0] * k.size[1] * k.size[2];
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      for (std::int64_t row = 0; row < other.num_voxels(); ++row) {
        if (table[row * taps + tap] >= 0) pairs.insert(pairs.end(), {table[row * taps + tap], row});
      }
      splits.push_back(std::ssize(pairs) / 2);
    }
    const KernelPairs found =
        grid.kernel_pairs(other, k.sizes(), k.strides(), {DType::int64}, stream());
    EXPECT_EQ(rows_of(found.pairs), pairs);
    EXPECT_EQ(found.tap_splits.to_vector(), splits);
  }
}

}  // namespace
}  // namespace voxnear::testing
