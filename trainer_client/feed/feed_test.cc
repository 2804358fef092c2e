// The feed's test, which needs only libtorch: feedbench-feed-test cpu|cuda|cuda:N
// Exit status: 0 passed, 1 failed, 77 skipped because there is no GPU.

#include "trainer_client/feed/feed.h"

#include <exception>
#include <iostream>

#include "trainer_client/feed/self_test.h"

int main(int argc, char** argv) try {
  const std::string device = argc > 1 ? argv[1] : "cuda";
  if (device.starts_with("cuda") && feedbench::trainer_client::CudaDevices() == 0) {
    std::cout << "skipped: no CUDA device\n";
    return 77;
  }
  int status = 0;
  for (const auto& [name, holds] : feedbench::trainer_client::TestFeed(device)) {
    std::cout << (holds ? "passed " : "FAILED ") << name << ", on " << device << '\n';
    if (!holds) status = 1;
  }
  return status;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
