#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "common/status.h"

namespace feedbench {

inline std::span<const uint8_t> AsBytes(std::string_view text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

inline std::string_view AsText(std::span<const uint8_t> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Owns a file descriptor, or none.
class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_;
};

// Refuses a file of more than `max_bytes`.
StatusOr<std::string> ReadFile(const std::filesystem::path& path, size_t max_bytes);

// A file that appears whole, at Commit, or not at all. A device or a pipe, such as /dev/stdout, is
// written in place.
class AtomicFile {
 public:
  static StatusOr<AtomicFile> Create(const std::filesystem::path& path);
  AtomicFile(AtomicFile&&) = default;
  ~AtomicFile();

  Status Append(std::span<const uint8_t> bytes);
  // Replaces the first bytes, for a header that is known only at the end.
  Status RewriteStart(std::span<const uint8_t> bytes);
  Status Commit();

 private:
  AtomicFile() = default;

  std::filesystem::path path_;
  // Empty if the file is written in place.
  std::filesystem::path temporary_;
  Descriptor file_;
};

Status WriteFile(const std::filesystem::path& path, std::span<const uint8_t> bytes);

// Makes the folder and its parents, and refuses one that already holds anything.
Status CreateEmptyFolder(const std::filesystem::path& path);

}  // namespace feedbench
