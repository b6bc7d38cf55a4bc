// CUDA streams that the caller hands in, and graphs captured on them.

#include <cuda_runtime.h>
#include <voxnear/voxnear.h>

#include <numeric>
#include <thread>

#include "support/targets.h"

namespace voxnear::testing {
namespace {

constexpr int kRows = 20'000;

__global__ void spin(long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {
  }
}

class CallersStream : public DeviceTest {
 protected:
  static cudaStream_t new_handle() {
    cudaStream_t handle = nullptr;
    EXPECT_EQ(cudaStreamCreateWithFlags(&handle, cudaStreamNonBlocking), cudaSuccess);
    return handle;
  }

  /// The points (i + shift, 0, 0), ready for any stream.
  template <class T>
  Array<T> line(T shift) const {
    std::vector<T> xyz(3 * kRows);
    for (int i = 0; i < kRows; ++i) xyz[3 * i] = static_cast<T>(i) + shift;
    Array<T> points = to_device(xyz, 3);
    stream().synchronize();
    return points;
  }

  /// Rows `shift`, `shift + 1` and so on, with `past_the_end` where those run out.
  static std::vector<std::int32_t> rows_from(int shift, std::int32_t past_the_end) {
    std::vector<std::int32_t> rows(kRows, past_the_end);
    std::iota(rows.begin(), rows.end() - shift, shift);
    return rows;
  }
};

INSTANTIATE_TEST_SUITE_P(, CallersStream, ::testing::Values(all_targets()[1]),
                         ::testing::PrintToStringParamName());

TEST_P(CallersStream, AnIndexOutlivesTheBusyStreamThatBuiltIt) {
  const auto points = line(0.0F);
  cudaStream_t handle = new_handle();
  spin<<<1, 1, 0, handle>>>(200'000'000);
  const NeighborIndex index(points, {}, {}, Stream::cuda(handle));
  ASSERT_EQ(cudaStreamDestroy(handle), cudaSuccess);
  const auto found = index.knn(points, 1, {}, {}, stream());
  EXPECT_TRUE(found.indices.as<std::int32_t>().to_vector() == rows_from(0, 0));
}

TEST_P(CallersStream, AnIndexIsNotReusedWhileAnotherStreamReadsIt) {
  const auto points = line(0.0F);
  const auto far_points = line(1e6F);
  const Stream side = Stream::create(device());
  KnnResult found;
  {
    const NeighborIndex index(points, {}, {}, stream());
    spin<<<1, 1, 0, static_cast<cudaStream_t>(side.native_handle())>>>(200'000'000);
    found = index.knn(points, 1, {}, {}, side);
  }
  const NeighborIndex in_the_same_memory(far_points, {}, {}, stream());
  EXPECT_TRUE(found.indices.as<std::int32_t>().to_vector() == rows_from(0, 0));
}

TEST_P(CallersStream, AResultOfAPerThreadStreamIsReadyOnAnotherThread) {
  const auto points = line(0.0F);
  const auto queries = line(7.0F);
  const NeighborIndex index(points, {}, {}, stream());
  const Stream per_thread = Stream::cuda(cudaStreamPerThread);
  index.knn(points, 1, {}, {}, per_thread);  // loading a kernel may wait for the device
  spin<<<1, 1, 0, cudaStreamPerThread>>>(200'000'000);
  const KnnResult found = index.knn(queries, 1, {}, {}, per_thread);
  std::thread([&] {
    EXPECT_TRUE(found.indices.as<std::int32_t>().to_vector() == rows_from(7, kRows - 1));
  }).join();
}

TEST_P(CallersStream, SearchesAndLookUpsReplayInAGraph) {
  const NeighborIndex index(line(0.0F), {}, {}, stream());
  const GridBatch grid = GridBatch::from_coords(line(0), {}, {}, stream());
  HashSet set({.device = device()}, stream());
  set.insert(line(0), stream());
  const auto queries = line(0.0F);
  const auto keys = line(0);
  std::array<AnyArray, 4> rows;
  for (AnyArray& out : rows)
    out = AnyArray::uninitialized(DType::int32, {kRows, 1}, device(), stream());
  const AnyArray counts = AnyArray::uninitialized(DType::int64, kRows, device(), stream());

  auto* handle = static_cast<cudaStream_t>(stream().native_handle());
  const auto copy = [&](const AnyView& to, const AnyView& from) {
    ASSERT_EQ(
        cudaMemcpyAsync(to.mutable_data(), from.data(), to.bytes(), cudaMemcpyDefault, handle),
        cudaSuccess);
  };
  ASSERT_EQ(cudaStreamBeginCapture(handle, cudaStreamCaptureModeGlobal), cudaSuccess);
  index.knn(queries, 1, {}, {.out = {.indices = rows[0]}}, stream());
  index.hybrid(queries, 0.5, 1, {}, {.out = {.indices = rows[1]}}, stream());
  index.count(queries, 0.5, {}, {.out = {.counts = counts}}, stream());
  copy(rows[2], grid.lookup(keys, {}, {}, stream()));
  copy(rows[3], set.find(keys, {}, stream()));
  cudaGraph_t graph = nullptr;
  ASSERT_EQ(cudaStreamEndCapture(handle, &graph), cudaSuccess);
  cudaGraphExec_t program = nullptr;
  ASSERT_EQ(cudaGraphInstantiate(&program, graph), cudaSuccess);

  for (const int shift : {3, 50}) {
    copy(queries, line(static_cast<float>(shift)));
    copy(keys, line(shift));
    ASSERT_EQ(cudaGraphLaunch(program, handle), cudaSuccess);
    EXPECT_TRUE(rows[0].as<std::int32_t>().to_vector() == rows_from(shift, kRows - 1));
    for (int i = 1; i < 4; ++i)
      EXPECT_TRUE(rows[i].as<std::int32_t>().to_vector() == rows_from(shift, -1)) << i;
    EXPECT_EQ(std::ranges::count(counts.as<std::int64_t>().to_vector(), 1), kRows - shift);
  }
  cudaGraphExecDestroy(program);
  cudaGraphDestroy(graph);
}

TEST_P(CallersStream, ACallThatWaitsIsRefusedDuringCapture) {
  const auto points = line(0.0F);
  const NeighborIndex index(points, {}, {}, stream());
  auto* handle = static_cast<cudaStream_t>(stream().native_handle());
  ASSERT_EQ(cudaStreamBeginCapture(handle, cudaStreamCaptureModeGlobal), cudaSuccess);
  EXPECT_ERROR(index.radius(points, 0.5, {}, {}, stream()), ValueError, "cannot be captured");
  cudaGraph_t graph = nullptr;
  ASSERT_EQ(cudaStreamEndCapture(handle, &graph), cudaSuccess);
  cudaGraphDestroy(graph);
  EXPECT_EQ(index.radius(points, 0.5, {}, {}, stream()).indices.size(), kRows);
}

}  // namespace
}  // namespace voxnear::testing
