// Programs that end while voxnear has work or objects on the device. Each runs in a new process.

#include <sys/wait.h>
#include <unistd.h>
#include <voxnear/sycl.h>
#include <voxnear/voxnear.h>

#include <chrono>
#include <cstdlib>
#include <optional>
#include <thread>

#include "support/targets.h"

namespace voxnear::testing {
namespace {

using ::testing::ExitedWithCode;

constexpr int kFinished = 7;

// These are made before the SYCL runtime starts, and so destroyed after it has begun to shut down.
std::optional<::sycl::event> slow_work;
std::optional<GridBatch> global_grid;

void tell_whether_finished() {
  const auto status = slow_work->get_info<::sycl::info::event::command_execution_status>();
  std::_Exit(status == ::sycl::info::event_command_status::complete ? kFinished : 1);
}

class AtExit : public ::testing::TestWithParam<Ordering> {
 protected:
  AtExit() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }

  static ::sycl::queue new_queue() {
    return GetParam() == Ordering::in_order ? ::sycl::queue(::sycl::property::queue::in_order())
                                            : ::sycl::queue();
  }

  // A stream whose command is still waiting when the caller goes on. Handlers run in reverse order,
  // so `last_handler` follows voxnear's, and precedes the end of the runtime's host tasks.
  static Stream start_slow_work(void (*last_handler)()) {
    ::sycl::queue queue = new_queue();
    queue.submit([](::sycl::handler& handler) { handler.host_task([] {}); }).wait();
    queue.single_task([] {}).wait();
    EXPECT_EQ(std::atexit(last_handler), 0);
    Stream stream = make_stream(queue);
    depend_on(
        stream, {queue.submit([](::sycl::handler& handler) {
          handler.host_task([] { std::this_thread::sleep_for(std::chrono::milliseconds(300)); });
        })});
    slow_work = last_event(stream);
    return stream;
  }

  // Reads on a second stream, which the grid's own must follow when the grid is dropped.
  static GridBatch grid_that_is_being_read() {
    const std::vector<std::int32_t> ijk{1, 2, 3};
    GridBatch grid = GridBatch::from_coords(View(ijk.data(), {1, 3}), {},
                                            {.device = Device::sycl()}, make_stream(new_queue()));
    const Stream reader = make_stream(new_queue());
    for (int call = 0; call < 20; ++call) static_cast<void>(grid.coords(reader));
    return grid;
  }
};

INSTANTIATE_TEST_SUITE_P(, AtExit, ::testing::Values(Ordering::in_order, Ordering::out_of_order));

TEST_P(AtExit, TheWorkOfALiveStreamFinishes) {
  const auto program = [] {
    const Stream stream = start_slow_work(tell_whether_finished);
    std::exit(0);
  };
  EXPECT_EXIT(program(), ExitedWithCode(kFinished), "");
}

TEST_P(AtExit, TheWorkOfADroppedStreamFinishes) {
  const auto program = [] {
    start_slow_work(tell_whether_finished);
    std::exit(0);
  };
  EXPECT_EXIT(program(), ExitedWithCode(kFinished), "");
}

TEST_P(AtExit, AGlobalObjectMayHoldAGrid) {
  const auto program = [] {
    global_grid = grid_that_is_being_read();
    std::exit(0);
  };
  EXPECT_EXIT(program(), ExitedWithCode(0), "");
}

// The runtime's threads stay in the parent, so a child that waited would wait for ever.
TEST_P(AtExit, AForkedChildDoesNotWaitForItsParentsWork) {
  const auto program = [] {
    const Stream stream = start_slow_work([] { std::_Exit(0); });
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      std::exit(0);
    }
    int status = 0;
    std::_Exit(waitpid(child, &status, 0) == child && WIFEXITED(status) ? kFinished : 1);
  };
  EXPECT_EXIT(program(), ExitedWithCode(kFinished), "");
}

}  // namespace
}  // namespace voxnear::testing
