// The files are as the kernel's documentation of powercap has them.

#include "common/energy_meter.h"

#include "common/file.h"
#include "tests/fixtures.h"

namespace feedbench {
namespace {

Files Powercap() {
  Files files = {{"intel-rapl/enabled", "1\n"}};
  for (const auto& [zone, name] : Files{{"intel-rapl:0", "package-0"},
                                        {"intel-rapl:0:0", "core"},
                                        {"intel-rapl:0:1", "dram"},
                                        {"intel-rapl:1", "package-1"},
                                        {"intel-rapl:2", "psys"},
                                        {"intel-rapl-mmio:0", "package-0"}}) {
    files[zone + "/name"] = name + "\n";
    files[zone + "/energy_uj"] = "90000000\n";
    files[zone + "/max_energy_range_uj"] = "100000000\n";
  }
  return files;
}

TEST(EnergyMeterTest, AddsPackagesAndMemoryOnceEachAndAcrossAWrap) {
  const TempFolder folder(Powercap());
  EnergyMeter meter({}, folder.path());
  const auto set_all = [&](const char* microjoules) {
    for (const auto& zone : std::filesystem::directory_iterator(folder.path()))
      ASSERT_EQ(WriteFile(zone.path() / "energy_uj", AsBytes(std::string(microjoules))), Status());
  };
  set_all("95000000\n");
  EXPECT_EQ(meter.Read().cpu_joules(), 3 * 5);
  set_all("2000000\n");
  EXPECT_EQ(meter.Read().cpu_joules(), 3 * 12);
  EXPECT_FALSE(meter.Read().has_gpu_joules());
}

TEST(EnergyMeterTest, APartThatCannotBeReadLeavesNoSum) {
  Files files = Powercap();
  files.erase("intel-rapl:1/energy_uj");
  EXPECT_FALSE(EnergyMeter({}, TempFolder(files).path()).Read().has_cpu_joules());
  EXPECT_FALSE(EnergyMeter({}, TempFolder().path() / "none").Read().has_cpu_joules());

  ASSERT_TRUE(SharedLibrary(FEEDBENCH_FAKE_NVIDIA "/libnvidia-ml.so.1"));
  EXPECT_GT(EnergyMeter({"ffff:a0:00.0"}).Read().gpu_joules(), 0);
  EXPECT_FALSE(EnergyMeter({"ffff:a0:00.0", "ffff:a1:00.0"}).Read().has_gpu_joules());
  EXPECT_FALSE(EnergyMeter({"ffff:a0:00.0", "ffff:b0:00.0"}).Read().has_gpu_joules());
}

}  // namespace
}  // namespace feedbench
