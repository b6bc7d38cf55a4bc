#include "backend/cpu/quota.h"

#include <unistd.h>

#include <fstream>
#include <map>

#include "support/targets.h"

namespace voxnear::testing {
namespace {

std::optional<int> quota_with(const std::map<std::string, std::string>& files) {
  const auto root = std::filesystem::temp_directory_path() / ("quota" + std::to_string(getpid()));
  for (const auto& [name, contents] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << contents;
  }
  const std::optional<int> quota = detail::cpu_quota(root);
  std::filesystem::remove_all(root);
  return quota;
}

TEST(CpuQuota, IsTheLeastOfAGroupAndItsAncestorsRoundedUp) {
  EXPECT_EQ(
      quota_with({{"proc/self/cgroup", "0::/\n"}, {"sys/fs/cgroup/cpu.max", "200000 100000\n"}}),
      2);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "0::/pod/job:1/task\n"},
                        {"sys/fs/cgroup/pod/job:1/task/cpu.max", "max 100000\n"},
                        {"sys/fs/cgroup/pod/job:1/cpu.max", "800000 100000\n"},
                        {"sys/fs/cgroup/pod/cpu.max", "250000 100000\n"}}),
            3);
}

TEST(CpuQuota, IsFoundInAContainerOfVersionOneThatSeesOnlyItsOwnGroup) {
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "4:cpuset:/other\n3:cpu,cpuacct:/docker/7f\n0::/\n"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}),
            1);
}

TEST(CpuQuota, IsAbsentWithoutALimit) {
  EXPECT_EQ(quota_with({}), std::nullopt);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "1:cpu:/\n0::/\n"},
                        {"sys/fs/cgroup/cpu.max", "max 100000\n"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}),
            std::nullopt);
}

}  // namespace
}  // namespace voxnear::testing
