#include "pipeline/storage/file_store.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>
#include <utility>

#include "common/file.h"
#include "common/text.h"
#include "pipeline/storage/readers.h"

namespace feedbench {
namespace {

// FUSE, NFS, CIFS, SMB2, Ceph, Lustre, GPFS, BeeGFS and 9P, by the types that statfs gives.
bool IsMount(const Descriptor& folder) {
  constexpr std::array<uint32_t, 9> kTypes = {0x65735546, 0x6969,     0xff534d42,
                                              0xfe534d42, 0x00c36400, 0x0bd00bd0,
                                              0x47504653, 0x19830326, 0x01021997};
  struct statfs system {};
  return fstatfs(folder.get(), &system) == 0 &&
         std::ranges::count(kTypes, static_cast<uint32_t>(system.f_type)) > 0;
}

std::string WithSlash(std::string_view path) {
  return fmt::format("{}{}", path, path.ends_with('/') ? "" : "/");
}

// Lists a tree depth first, following links except those back to a folder that it is inside.
class Walk {
 public:
  explicit Walk(std::string root) : root_(std::move(root)) {}

  Status Enter(const std::string& folder) {
    const std::unique_ptr<DIR, int (*)(DIR*)> entries(opendir((root_ + folder).c_str()), closedir);
    struct stat info {};
    if (!entries || fstat(dirfd(entries.get()), &info) != 0) return Failed(folder);
    const auto [self, fresh] = ancestors_.emplace(info.st_dev, info.st_ino);
    if (!fresh) return {};
    for (const dirent* entry = nullptr; errno = 0, (entry = readdir(entries.get())) != nullptr;) {
      RETURN_IF_ERROR(Visit(dirfd(entries.get()), folder, entry->d_name));
    }
    if (errno != 0) return Failed(folder);
    ancestors_.erase(self);
    return {};
  }

  std::vector<Object> objects;

 private:
  Status Visit(int folder_fd, const std::string& folder, const std::string& name) {
    if (name == "." || name == "..") return {};
    struct stat info {};
    if (fstatat(folder_fd, name.c_str(), &info, 0) != 0) {
      if (errno != ENOENT && errno != ELOOP) return Failed(folder + name);
      // A broken link. If it is named like a sample, reading it will say what is wrong.
      objects.push_back({.key = folder + name});
    } else if (S_ISDIR(info.st_mode)) {
      // Such as .git, .snapshot or another user's .Trash: large or unreadable, and never data.
      if (!name.starts_with('.') && name != "lost+found") return Enter(folder + name + "/");
      objects.push_back({.key = folder + name + "/"});
    } else if (S_ISREG(info.st_mode)) {
      objects.push_back({.key = folder + name, .size = static_cast<uint64_t>(info.st_size)});
    }
    return {};
  }

  Status Failed(const std::string& key, int number = errno) const {
    return SystemError(number, "listing " + Printable(root_ + key));
  }

  const std::string root_;
  std::set<std::pair<dev_t, ino_t>> ancestors_;
};

class FileStore final : public Store {
 public:
  FileStore(std::string root, Descriptor folder)
      : root_(std::move(root)), folder_(std::move(folder)) {}

  std::string_view kind() const override { return IsMount(folder_) ? "mount" : "file"; }

  StatusOr<std::vector<Object>> List() const override {
    Walk walk(root_);
    RETURN_IF_ERROR(walk.Enter(""));
    return std::move(walk.objects);
  }

  std::unique_ptr<Reader> NewReader(size_t reads_in_flight) const override {
    return NewThreadedReader(reads_in_flight, [this](const Read& read) {
      return WhileReading(ReadRange(read), root_, read);
    });
  }

 private:
  Status ReadRange(const Read& read) const {
    const Descriptor file(openat(folder_.get(), read.object->key.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file) return SystemError(errno, "cannot open it");
    for (size_t filled = 0; filled < read.into.size();) {
      const ssize_t got = pread(file.get(), &read.into[filled], read.into.size() - filled,
                                static_cast<off_t>(read.offset + filled));
      if (got < 0) return SystemError(errno, "cannot read it");
      if (got == 0) return EndsEarly(read);
      filled += got;
    }
    return {};
  }

  const std::string root_;
  const Descriptor folder_;
};

class FileWriter final : public Writer {
 public:
  explicit FileWriter(std::filesystem::path root) : root_(std::move(root)) {}

  Status Write(const std::string& key, std::span<const uint8_t> bytes) override {
    const std::filesystem::path path = root_ / key;
    std::error_code error;
    std::filesystem::create_directories(path.parent_path(), error);
    if (error) return SystemError(error.value(), "writing " + Printable(path.native()));
    return WriteFile(path, bytes);
  }

 private:
  const std::filesystem::path root_;
};

}  // namespace

StatusOr<std::unique_ptr<Store>> OpenFileStore(std::string_view path) {
  Descriptor folder(open(std::string(path).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder) {
    const int number = errno;
    return SystemError(number, "opening the folder " + Printable(path));
  }
  return std::make_unique<FileStore>(WithSlash(path), std::move(folder));
}

StatusOr<std::unique_ptr<Writer>> OpenFileWriter(std::string_view path) {
  RETURN_IF_ERROR(CreateEmptyFolder(path));
  return std::make_unique<FileWriter>(path);
}

}  // namespace feedbench
