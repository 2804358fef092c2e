#pragma once

#include <string_view>

namespace feedbench::pipeline {

// How the text starts that a clone holds in place of a file that Git LFS has not fetched.
inline constexpr std::string_view kLfsPointer = "version https://git-lfs";

}  // namespace feedbench::pipeline
