// The visitor's contract, with visitors of the test's own. Those can be compiled only for the CPU.
// GPUs run the same visitors as the CPU in `count` and in DBSCAN, whose tests cover their walks.

#include <algorithm>
#include <numeric>

#include "search/fixture.h"
#include "search/kernels/visit.h"
#include "search/request.h"

namespace voxnear::testing {
namespace {

using detail::search::Span;
using ::testing::Each;
using ::testing::Le;

using Lists = std::vector<std::vector<int>>;

/// Lists each query's neighbours by position, up to `most`, wanting only positions below `end`.
struct Record {
  struct State {
    std::vector<int>* list;
  };

  [[nodiscard]] State start(int /*position*/, std::uint32_t row) const { return {&(*lists)[row]}; }
  void visit(State& query, int position) const { query.list->push_back(position); }
  [[nodiscard]] bool done(const State& query) const { return std::ssize(*query.list) >= most; }
  bool wants(State& /*query*/, Span positions) const { return positions.begin < end; }

  Lists* lists;
  int most;
  int end;
};

/// Counts neighbours, and the calls that bring them.
struct CountCalls {
  struct State {
    std::uint32_t row;
  };

  [[nodiscard]] State start(int /*position*/, std::uint32_t row) const { return {row}; }
  [[nodiscard]] bool done(const State& /*query*/) const { return false; }

  void tally(State& query, int found) const {
    neighbors[query.row] += found;
    ++calls[query.row];
  }

  int* neighbors;
  int* calls;
};

class Visitor : public SearchTest {
 protected:
  /// Visits the neighbours of the points themselves, and returns the row at each position.
  template <class V>
  std::vector<int> visit(const Batch& points, SearchMethod method, double radius,
                         const V& visitor) const {
    const NeighborIndex index(coordinates(points),
                              points.splits.empty() ? RowSplits() : RowSplits(points.splits),
                              {.method = method, .radius = radius});
    detail::Context context(device(), {});
    detail::Request request(context, detail::IndexState::of(index), {}, {}, {});
    request.set_radius(context, radius);
    std::vector<int> rows(points.rows());
    std::iota(rows.begin(), rows.end(), 0);
    request.with_walk(context, [&](const detail::search::Walk& walk) {
      detail::search::visit_neighbors<float>(context, "test", walk, visitor);
      if (walk.order() != nullptr) std::copy_n(walk.order(), rows.size(), rows.begin());
    });
    return rows;
  }

  static Batch cloud(std::int64_t dimension) {
    Batch points = uniform_points(1500, dimension, DType::float32, 1);
    points.values[100] = kNaN;
    points.splits = {0, 50, 50, 1500};
    return points;
  }
};

INSTANTIATE_TEST_SUITE_P(, Visitor, ::testing::Values(all_targets()[0]),
                         ::testing::PrintToStringParamName());

TEST_P(Visitor, SeesEachNeighbourOnceAndStopsWhenDoneByEveryMethod) {
  for (const std::int64_t dimension : {2, 5}) {
    const Batch points = cloud(dimension);
    const Answer expected = expected_answer(rank_all_pairs(points, points, Metric::l2, false), 0,
                                            std::vector(points.rows(), 0.3), DType::float32, false);
    for (const SearchMethod method : kEveryMethod) {
      SCOPED_TRACE(name_of(method));
      Lists all(points.rows());
      Lists few(points.rows());
      const std::vector<int> rows = visit(points, method, 0.3, Record{&all, INT32_MAX, INT32_MAX});
      visit(points, method, 0.3, Record{&few, 3, INT32_MAX});
      auto next = expected.indices.begin();
      for (std::int64_t q = 0; q < points.rows(); next += expected.counts[q++]) {
        for (int& position : all[q]) position = rows[position];
        ASSERT_TRUE(
            std::is_permutation(all[q].begin(), all[q].end(), next, next + expected.counts[q]))
            << q;
        ASSERT_EQ(std::ssize(few[q]), std::min<std::int64_t>(3, expected.counts[q])) << q;
      }
    }
  }
  expect_ran({.cpu = {"bvh", "k-d tree", "brute", "gemm"}});
}

TEST_P(Visitor, IsSparedTheSubtreesThatItDoesNotWant) {
  const Batch points = uniform_points(3000, 3, DType::float32, 2);
  Lists found(points.rows());
  visit(points, SearchMethod::tree, kInfinity, Record{&found, INT32_MAX, 64});
  EXPECT_THAT(found, Each(::testing::SizeIs(64)));
}

TEST_P(Visitor, IsGivenWholeSubtreesIfItOnlyTallies) {
  constexpr int kRows = 40'000;
  const Batch equal{std::vector(3 * kRows, 0.5)};
  Batch spread = uniform_points(kRows, 3, DType::float32, 3);
  spread.values[7] = kNaN;
  for (const auto& [points, radius, finite] :
       {std::tuple(equal, 0.0, kRows), std::tuple(spread, 2.0, kRows - 1)}) {
    std::vector<int> neighbors(kRows);
    std::vector<int> calls(kRows);
    visit(points, SearchMethod::tree, radius, CountCalls{neighbors.data(), calls.data()});
    EXPECT_EQ(std::ranges::count(neighbors, finite), finite);
    EXPECT_THAT(calls, Each(Le(2)));  // one for each child of the root
  }
}

}  // namespace
}  // namespace voxnear::testing
