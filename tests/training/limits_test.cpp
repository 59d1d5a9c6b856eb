#include <gtest/gtest.h>

#include <filesystem>
#include <optional>
#include <string>

#include "workspace.hpp"

import snug.os;

namespace snug {
namespace {

class Limits : public testing::Test {
 protected:
  Limits() { root.write("proc/meminfo", "MemTotal: 9999 kB\nMemAvailable: 1000 kB\n"); }
  Workspace root;
};

TEST_F(Limits, TheLeastOfAllAncestorsHoldsInCgroupV2) {
  root.write("proc/self/cgroup", "0::/a/b\n");
  root.write("sys/fs/cgroup/a/b/memory.max", "max\n");
  EXPECT_EQ(available_bytes(root / ""), 1000 * kib);
  root.write("sys/fs/cgroup/a/memory.max", "5000\n");
  root.write("sys/fs/cgroup/a/memory.current", "3000\n");
  root.write("sys/fs/cgroup/a/memory.stat", "anon 1500\ninactive_file 1000\nactive_file 500\n");
  EXPECT_EQ(available_bytes(root / ""), 3500);
  root.write("sys/fs/cgroup/a/b/memory.high", "2000\n");
  EXPECT_EQ(available_bytes(root / ""), 2000);
}

TEST_F(Limits, TheLeastOfAllAncestorsHoldsInCgroupV1) {
  root.write("proc/self/cgroup", "4:memory:/a\n2:cpu,cpuacct:/\n0::/\n");
  root.write("sys/fs/cgroup/memory/a/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(available_bytes(root / ""), 1000 * kib);
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "4096\n");
  EXPECT_EQ(available_bytes(root / ""), 4096);
}

TEST_F(Limits, AQuotaLimitsTheCores) {
  root.write("proc/self/cgroup", "0::/\n");
  root.write("sys/fs/cgroup/cpu.max", "max 100000\n");
  EXPECT_EQ(usable_cores(root / ""), usable_cores(root / "absent"));
  root.write("sys/fs/cgroup/cpu.max", "50000 100000\n");
  EXPECT_EQ(usable_cores(root / ""), 1);
}

class Disks : public testing::Test {
 protected:
  /// Each line of `mounts` has "@" for the workspace.
  std::optional<std::string> memory_behind_data(std::string mounts) const {
    const auto top =
        std::filesystem::canonical(root.write("a b/data/file", "").parent_path() / "../..");
    root.write("upper/file", "");
    for (std::size_t at = 0; (at = mounts.find('@')) != std::string::npos;)
      mounts.replace(at, 1, top.string());
    return memory_behind(root / "a b/data",
                         root.write("mounts", "/dev/sda1 / ext4 rw 0 0\n" + mounts));
  }
  Workspace root;
};

TEST_F(Disks, TheNearestAndLatestMountDecides) {
  EXPECT_EQ(memory_behind_data("none @/a tmpfs rw 0 0\n"), std::nullopt);
  EXPECT_EQ(memory_behind_data("none @/a\\040b tmpfs rw 0 0\n"), "tmpfs");
  EXPECT_EQ(memory_behind_data("/dev/sdb @/a\\040b xfs rw 0 0\nnone @ ramfs rw 0 0\n"),
            std::nullopt);
  EXPECT_EQ(memory_behind_data("/dev/sdb @ xfs rw 0 0\nnone @ ramfs rw 0 0\n"), "ramfs");
}

TEST_F(Disks, ADeviceMayBeMemory) {
  EXPECT_EQ(memory_behind_data("/dev/zram1 @ ext4 rw 0 0\n"), "zram");
  EXPECT_EQ(memory_behind_data("/dev/ram0 @ ext2 rw 0 0\n"), "a RAM disk");
}

TEST_F(Disks, AnOverlayIsWhereItsUpperLayerIs) {
  const std::string overlay = "none @/a\\040b overlay rw,lowerdir=/usr,upperdir=@/upper,x=y 0 0\n";
  EXPECT_EQ(memory_behind_data(overlay), std::nullopt);
  EXPECT_EQ(memory_behind_data(overlay + "none @/upper tmpfs rw 0 0\n"), "an overlay on tmpfs");
}

}  // namespace
}  // namespace snug
