// Queues, events and memory that the caller hands in.

#include <voxnear/sycl.h>
#include <voxnear/voxnear.h>

#include <atomic>
#include <chrono>
#include <future>
#include <numeric>

#include "support/targets.h"

namespace voxnear::testing {
namespace {

constexpr std::int32_t kRows = 3000;

// Each queue is in a context of its own, which no default stream shares.
class CallersQueue : public ::testing::TestWithParam<Ordering> {
 protected:
  void TearDown() override {
    queue_.wait();
    ::sycl::free(points_, queue_);
  }

  // Writes the points (i * i, 0, 0) once `gate_` opens. Before that they are all zero.
  ::sycl::event produce_late() {
    queue_.memset(points_, 0, 3 * kRows * sizeof(float)).wait();
    const ::sycl::event opened = queue_.submit([&](::sycl::handler& handler) {
      handler.host_task([this, open = gate_.get_future().share()] {
        timed_out_ = open.wait_for(std::chrono::seconds(120)) != std::future_status::ready;
      });
    });
    return queue_.parallel_for(
        ::sycl::range<1>(kRows), opened,
        [points = points_](::sycl::id<1> i) { points[3 * i] = static_cast<float>(i * i); });
  }

  ::sycl::device device_{::sycl::default_selector_v};
  ::sycl::queue queue_{::sycl::context(device_), device_,
                       GetParam() == Ordering::in_order
                           ? ::sycl::property_list(::sycl::property::queue::in_order())
                           : ::sycl::property_list()};
  float* points_ = ::sycl::malloc_device<float>(3 * kRows, queue_);
  std::promise<void> gate_;
  std::atomic<bool> timed_out_{false};
};

INSTANTIATE_TEST_SUITE_P(, CallersQueue,
                         ::testing::Values(Ordering::in_order, Ordering::out_of_order));

// The producer cannot start until the calls have returned and dropped their scratch, their index
// and their stream. So any of those that blocked would run into the time-out.
TEST_P(CallersQueue, CallsFollowTheProducerWithoutBlockingAndGiveTheLastEvent) {
  KnnResult found;
  ::sycl::event last;
  {
    const Stream stream = make_stream(queue_, {produce_late()});
    const NeighborIndex index(View(points_, {kRows, 3}, stream.device()), {},
                              {.method = SearchMethod::tree}, stream);
    found = index.knn(std::nullopt, 1, {}, {.exclude_self = true}, stream);
    last = last_event(stream);
  }
  std::vector<std::int32_t> nearest(kRows);
  ::sycl::event copied =
      queue_.copy(found.indices.data_as<std::int32_t>(), nearest.data(), kRows, last);
  gate_.set_value();
  copied.wait();

  EXPECT_FALSE(timed_out_);
  std::vector<std::int32_t> expected(kRows);
  std::iota(expected.begin(), expected.end(), -1);
  expected[0] = 1;
  EXPECT_TRUE(nearest == expected);
}

TEST_P(CallersQueue, MemoryIsDeviceMemoryOfItsContext) {
  const Stream stream = make_stream(queue_);
  const AnyArray array = AnyArray::uninitialized(DType::int32, 10, stream.device(), stream);
  EXPECT_EQ(::sycl::get_pointer_type(array.data(), queue_.get_context()),
            ::sycl::usm::alloc::device);
  EXPECT_EQ(::sycl::get_pointer_type(array.data(), ::sycl::queue(device_).get_context()),
            ::sycl::usm::alloc::unknown);
}

TEST_P(CallersQueue, AnObjectOutlivesItAndIsRefusedInAnotherContext) {
  const std::vector<std::int32_t> ijk{1, 2, 3};
  const GridBatch grid =
      GridBatch::from_coords(View(ijk.data(), {1, 3}), {}, {.device = Device::sycl()},
                             make_stream(::sycl::queue(queue_.get_context(), device_)));
  EXPECT_EQ(grid.coords(make_stream(queue_)).to_vector(), ijk);
  EXPECT_ERROR(grid.coords(), ValueError, "another SYCL context");
}

}  // namespace
}  // namespace voxnear::testing
