// What NeighborIndex promises beside right neighbours: waits, memory, errors and sharing.

#include <algorithm>
#include <thread>

#include "core/backend.h"
#include "search/fixture.h"

namespace voxnear::testing {
namespace {

using ::testing::ElementsAre;

class Index : public SearchTest {
 protected:
  [[nodiscard]] AnyArray points(std::int64_t rows = 200, std::int64_t dimension = 3,
                                unsigned seed = 1) const {
    return coordinates(uniform_points(rows, dimension, DType::float32, seed));
  }

  [[nodiscard]] static std::vector<std::int64_t> even_splits(std::int64_t rows,
                                                             std::int64_t members) {
    std::vector<std::int64_t> splits;
    for (std::int64_t g = 0; g <= members; ++g) splits.push_back(g * rows / members);
    return splits;
  }

  [[nodiscard]] static IndexOptions by(SearchMethod method) {
    return {.method = method, .radius = 0.2};
  }
};
ON_EVERY_DEVICE(Index);

TEST_P(Index, OnlyARadiusSearchWaits) {
  const AnyArray cloud = points();
  const AnyArray splits = to_device(even_splits(200, 4));
  const AnyArray radii = to_device(std::vector(200, 0.1F));
  for (const SearchMethod method : kEveryMethod) {
    SCOPED_TRACE(name_of(method));
    const SearchOptions unchecked{.check = false};
    std::optional<NeighborIndex> index;
    const auto work = count_work([&] {
      index.emplace(cloud, splits, IndexOptions{.method = method, .radius = 0.1, .check = false},
                    stream());
      index->knn({}, 4, {}, {}, stream());
      index->knn(cloud, 50, even_splits(200, 4), {}, stream());
      index->hybrid(cloud, radii, 4, splits, unchecked, stream());
      index->count(cloud, 0.1, splits, unchecked, stream());
    });
    EXPECT_EQ(work.waits, 0);
    EXPECT_EQ(count_work([&] { std::ignore = index->radius({}, 0.1, {}, {}, stream()); }).waits, 1);
  }
}

TEST_P(Index, LaunchesDoNotGrowWithTheBatch) {
  const AnyArray cloud = points(2000);
  for (const SearchMethod method : {SearchMethod::tree, SearchMethod::brute, SearchMethod::gemm}) {
    const auto launches = [&](std::int64_t members) {
      return count_work([&] {
               const NeighborIndex index(cloud, even_splits(2000, members), by(method), stream());
               index.knn({}, 2, {}, {}, stream());
             })
          .launches;
    };
    EXPECT_LE(launches(2000), launches(sized(2, 20))) << name_of(method);
  }
}

TEST_P(Index, SurvivesEveryAllocationFailure) {
  const AnyArray cloud = points(70);
  const std::vector<std::int64_t> splits{0, 30, 70};
  const AnyArray radii = to_device(std::vector(70, 0.3F));
  for (const SearchMethod method : kEveryMethod) {
    SCOPED_TRACE(name_of(method));
    const NeighborIndex index(cloud, splits, by(method), stream());
    const auto nearest = [&] { return integers_of(index.knn({}, 3, {}, {}, stream()).indices); };
    const auto before = nearest();
    const std::vector<std::function<void(const Stream&)>> calls{
        [&](const Stream& s) { NeighborIndex(cloud, splits, by(method), s); },
        [&](const Stream& s) { index.knn(cloud, 40, splits, {}, s); },
        [&](const Stream& s) { index.hybrid({}, radii, 4, {}, {}, s); },
        [&](const Stream& s) { index.count({}, 0.2, {}, {}, s); },
        [&](const Stream& s) { std::ignore = index.radius({}, 0.2, {}, {}, s); },
        [&](const Stream& s) {
          std::ignore = index.radius_chunks(cloud, 0.2, 50, splits, {}, s).next(s);
        }};
    for (const auto& call : calls) expect_survives_every_allocation_failure(stream(), call);
    EXPECT_EQ(nearest(), before);
  }
}

TEST_P(Index, ScratchBytesBoundsTheTiles) {
  const std::int64_t rows = sized(20'000, 2000);
  const std::int64_t asked = sized(1000, 100);
  const AnyArray queries = points(asked, 8, 2);
  for (const SearchMethod method : {SearchMethod::brute, SearchMethod::gemm}) {
    const NeighborIndex index(points(rows, 8), {}, by(method), stream());
    for (const std::int64_t k : {4, 100}) {
      constexpr std::int64_t kBound = 16'000;
      constexpr std::int64_t kPaddingOfSketches = 4096;
      resource->reset_peak();
      const KnnResult result = index.knn(queries, k, {}, {.scratch_bytes = kBound}, watched());
      EXPECT_LE(resource->peak_bytes(), 8 * asked * k + kBound + kPaddingOfSketches);
    }
  }
}

TEST_P(Index, ResultsComeBackInTheMemoryOfTheQueries) {
  const std::vector<float> line{0, 1, 3};
  const View on_host(line.data(), {3, 1});
  const NeighborIndex index(on_host, {}, {.device = device()}, stream());
  EXPECT_EQ(index.device(), device());
  EXPECT_EQ(index.knn({}, 1, {}, {}, stream()).indices.device(), Device::cpu());
  EXPECT_EQ(index.radius(on_host, 1.0, {}, {}, stream()).row_splits.device(), Device::cpu());
  const auto counts = index.count(to_device(line, 1), std::vector{1.0, 2.0, 0.0}, {}, {}, stream());
  EXPECT_EQ(counts.device(), device());
  EXPECT_THAT(counts.to_vector(), ElementsAre(2, 3, 1));
}

TEST_P(Index, WritesToTheCallersArraysWhereverTheyAre) {
  const NeighborIndex index(coordinates({{0, 1, 3}, 1}), {}, {}, stream());
  const auto indices = to_device(std::vector<std::int64_t>(6, 9), 2);
  std::vector<float> distances(6);
  const SearchOptions options{.index_dtype = DType::int64,
                              .out = {indices, View(distances.data(), {3, 2})}};
  EXPECT_EQ(index.hybrid({}, 1.5, 2, {}, options, stream()).indices.data(), indices.data());
  EXPECT_THAT(indices.to_vector(), ElementsAre(0, 1, 1, 0, 2, -1));
  EXPECT_THAT(distances, ElementsAre(0, 1, 0, 1, 0, kInfinity));

  EXPECT_ERROR(index.knn({}, 3, {}, options, stream()), ValueError,
               "out.indices must have shape [3, 3]");
  EXPECT_ERROR(index.radius({}, 1.0, {}, options, stream()), ValueError, "out cannot be given");
  EXPECT_ERROR(index.count({}, 1.0, {}, options, stream()), ValueError, "only counts");
  EXPECT_ERROR(index.knn({}, 1, {}, {.out = {.distances = index.points()}}, stream()), ValueError,
               "overlap");
}

TEST_P(Index, ChecksSplitsAndRadiiOnTheDevice) {
  const AnyArray cloud = points(4);
  const NeighborIndex index(cloud, std::vector{0, 2, 4}, {}, stream());
  EXPECT_ERROR(index.knn(cloud, 1, to_device(std::vector{0, 5, 4}), {}, stream()), ValueError,
               "must never fall");
  EXPECT_ERROR(index.knn(cloud, 1, to_device(std::vector{0, 2, 3}), {}, stream()), ValueError,
               "must end at");
  EXPECT_ERROR(index.count({}, to_device(std::vector{1.0F, 1.0F, -2.0F, -3.0F}), {}, {}, stream()),
               ValueError, "is -2 at position 2");
}

TEST_P(Index, StaysInBoundsWithBadValuesThatGoUnchecked) {
  if (device().is_cpu()) GTEST_SKIP() << "the CPU checks without waiting";
  const AnyArray cloud = points(4);
  const AnyArray splits = to_device(std::vector{7, -100'000, 100'000});
  const AnyArray radii = to_device(std::vector{9.0, kNaN, -1.0, 0.0});
  for (const SearchMethod method : kEveryMethod) {
    SCOPED_TRACE(name_of(method));
    const NeighborIndex index(cloud, splits, {.method = method, .radius = 1, .check = false},
                              watched());
    const SearchOptions unchecked{.check = false};
    EXPECT_THAT(index.count(cloud, radii, splits, unchecked, watched()).to_vector(),
                ElementsAre(4, 0, 0, 1));
    EXPECT_THAT(index.hybrid({}, radii, 2, {}, unchecked, watched()).counts.to_vector(),
                ElementsAre(2, 0, 0, 1));
    EXPECT_EQ(index.radius({}, radii, {}, unchecked, watched()).indices.size(), 5);
    EXPECT_EQ(index.radius_chunks({}, radii, 9, {}, unchecked, watched()).next(watched())->end, 4);
  }
}

TEST_P(Index, ChunksJoinToTheWholeSearch) {
  const std::vector<std::int64_t> splits{0, 40, 40, 90};
  std::vector<float> radii(90, 0.3F);
  radii[50] = 9;  // more than one chunk holds
  constexpr std::int64_t kMostPairs = 45;
  for (const SearchMethod method : kEveryMethod) {
    SCOPED_TRACE(name_of(method));
    std::optional<NeighborIndex> index(std::in_place, points(90), splits, by(method), stream());
    const SearchOptions options{.exclude_self = true};
    const RadiusResult whole = index->radius({}, radii, {}, options, stream());
    RadiusChunks chunks = index->radius_chunks({}, radii, kMostPairs, {}, options, stream());
    index.reset();
    EXPECT_EQ(chunks.num_pairs(), whole.indices.size());
    std::vector<std::int64_t> indices;
    std::vector<std::int64_t> row_splits{0};
    while (const auto chunk = chunks.next(stream())) {
      EXPECT_EQ(chunk->begin + 1, std::ssize(row_splits));
      EXPECT_TRUE(chunk->indices.size() <= kMostPairs || chunk->end == chunk->begin + 1);
      for (const auto end : chunk->row_splits.slice(1, chunk->row_splits.size()).to_vector()) {
        row_splits.push_back(std::ssize(indices) + end);
      }
      std::ranges::copy(integers_of(chunk->indices), std::back_inserter(indices));
    }
    EXPECT_EQ(indices, integers_of(whole.indices));
    EXPECT_EQ(row_splits, whole.row_splits.to_vector());
  }
}

TEST_P(Index, ChunksOwnTheirQueries) {
  std::vector<float> queries{0, 3};
  const NeighborIndex index(coordinates({{0, 1, 3}, 1}), {}, {}, stream());
  RadiusChunks chunks = index.radius_chunks(View(queries.data(), {2, 1}), 1.0, 9, {}, {}, stream());
  queries = {50, 50};
  EXPECT_THAT(integers_of(chunks.next(stream())->indices), ElementsAre(0, 1, 2));
  EXPECT_FALSE(chunks.next(stream()));
}

TEST_P(Index, MovesBetweenDevices) {
  const NeighborIndex index(points(), std::vector{0, 80, 200}, {.metric = Metric::l1}, stream());
  const NeighborIndex on_host = index.to(Device::cpu(), stream());
  const NeighborIndex back = on_host.to(device(), stream());
  EXPECT_EQ(on_host.device(), Device::cpu());
  EXPECT_THAT(back.row_splits(stream()).to_vector(), ElementsAre(0, 80, 200));
  const auto expected = reals_of(index.knn({}, 3, {}, {}, stream()).distances);
  EXPECT_EQ(reals_of(on_host.knn({}, 3).distances), expected);
  EXPECT_EQ(reals_of(back.knn({}, 3, {}, {}, stream()).distances), expected);
}

/// The CPU's stream, claiming to be recorded into a graph.
class CapturingStream final : public detail::StreamImpl {
 public:
  [[nodiscard]] bool capturing() const override { return true; }
  [[nodiscard]] Device device() const override { return Device::cpu(); }
  [[nodiscard]] std::uint64_t id() const override { return 0; }
  void* native_handle() override { return nullptr; }
  Stream service_stream() override { return cpu_; }
  detail::KeptResource& pool() override { return cpu_.impl()->pool(); }
  detail::KeptResource& staging() override { return pool(); }
  void copy(void* to, const void* from, std::size_t bytes) override {
    cpu_.impl()->copy(to, from, bytes);
  }
  void fill_bytes(void* to, std::uint8_t value, std::size_t bytes) override {
    cpu_.impl()->fill_bytes(to, value, bytes);
  }
  Event record() override { return {}; }
  void wait(void* /*native_event*/) override {}
  void synchronize() override {}

 private:
  Stream cpu_ = Stream::of(Device::cpu());
};

TEST(LateMethod, IsKeptUnlessItWasBuiltDuringCapture) {
  const Batch cloud = uniform_points(100, 3, DType::float64, 1);
  // A grid cannot answer kNN, so the first such search builds another method.
  const NeighborIndex index(View(cloud.values.data(), {100, 3}), {},
                            {.method = SearchMethod::grid, .radius = 0.1});
  const auto resource = std::make_shared<WatchedResource>();
  const auto bytes_kept_after_knn = [&](const Stream& stream) {
    index.knn({}, 2, {}, {}, stream.with_resource(resource));
    return resource->live_bytes();
  };
  EXPECT_EQ(bytes_kept_after_knn(Stream(std::make_shared<CapturingStream>())), 0);
  const std::size_t kept = bytes_kept_after_knn({});
  EXPECT_GT(kept, 0);
  EXPECT_EQ(bytes_kept_after_knn({}), kept);
}

TEST_P(Index, EightThreadsOnFourStreamsShareOneIndex) {
  const Batch cloud = uniform_points(sized(600, 100), 3, DType::float32, 3);
  const Batch asked = uniform_points(sized(30'000, 40), 3, DType::float32, 4);
  const AnyArray queries = coordinates(asked);
  const auto expected =
      integers_of(NeighborIndex(coordinates(cloud), {}, by(SearchMethod::brute), stream())
                      .knn(queries, 5, {}, {}, stream())
                      .indices);
  std::vector<Stream> streams(4);
  for (Stream& each : streams) each = Stream::create(device(), GetParam().ordering);
  for (const SearchMethod method : kEveryMethod) {
    const AnyArray source = coordinates(cloud);
    stream().synchronize();
    // The stream that builds it is gone before the first search, and nobody waits for it.
    const NeighborIndex index(source, {}, by(method),
                              Stream::create(device(), GetParam().ordering));
    std::vector<std::vector<std::int64_t>> found(8);
    std::vector<std::jthread> threads;
    threads.reserve(found.size());
    for (std::size_t t = 0; t < found.size(); ++t) {
      threads.emplace_back([&, t] {
        found[t] = integers_of(index.knn(queries, 5, {}, {}, streams[t % streams.size()]).indices);
      });
    }
    threads.clear();
    EXPECT_EQ(std::ranges::count(found, expected), 8) << name_of(method);
  }
}

}  // namespace
}  // namespace voxnear::testing
