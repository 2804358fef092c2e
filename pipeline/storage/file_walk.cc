#include "pipeline/storage/file_walk.h"

#include <dirent.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <set>
#include <utility>

#include "common/parallel.h"
#include "common/text.h"

namespace feedbench {
namespace {

// Files are looked at so many at a time, so that a listing that ends early has looked at few more.
constexpr size_t kRunFiles = 4096;
constexpr size_t kFilesPerThread = 64;

// When the contents changed, and then when anything did: the first can be set back, as `cp -p`
// does.
using Times = std::array<int64_t, 2>;

Times TimesOf(const struct stat& info) {
  const auto nanos = [](const timespec& time) {
    return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
  };
  return {nanos(info.st_mtim), nanos(info.st_ctim)};
}

struct File {
  // It ends with a null, which is not part of the view.
  std::string_view name;
  // From errno.
  int error = 0;
  bool regular = false;
  uint64_t size = 0;
  Times times{};
};

class Walk {
 public:
  Walk(const std::string& root, const Query& query, size_t threads, const Store::Visitor& visit)
      : root_(root), query_(query), threads_(threads), visit_(visit) {}

  Status Enter(const std::string& folder) {
    const std::unique_ptr<DIR, int (*)(DIR*)> entries(opendir((root_ + folder).c_str()), closedir);
    struct stat info {};
    if (!entries || fstat(dirfd(entries.get()), &info) != 0) return Failed(folder);
    const auto [self, fresh] = ancestors_.emplace(info.st_dev, info.st_ino);
    if (!fresh) return {};
    ASSIGN_OR_RETURN(const StringTable table, Names(entries.get(), folder));
    std::vector<std::string_view> names(table.size());
    for (size_t i = 0; i < names.size(); ++i) names[i] = table[i].substr(0, table[i].size() - 1);
    std::ranges::sort(names);

    for (auto name = names.begin(); name != names.end() && !stopped_;) {
      if (name->ends_with('/')) {
        RETURN_IF_ERROR(VisitFolder(folder, *name++));
        continue;
      }
      std::vector<File> run;
      while (name != names.end() && !name->ends_with('/') && run.size() < kRunFiles) {
        run.push_back({*name++});
      }
      RETURN_IF_ERROR(VisitFiles(dirfd(entries.get()), folder, run));
    }
    ancestors_.erase(self);
    return {};
  }

 private:
  // The wanted ones, each with a null after it, and a folder's with its slash.
  StatusOr<StringTable> Names(DIR* entries, const std::string& folder) const {
    StringTable names;
    std::string path = folder;
    for (const dirent* entry = nullptr; errno = 0, (entry = readdir(entries)) != nullptr;) {
      const std::string_view name = entry->d_name;
      if (name == "." || name == "..") continue;
      struct stat info {};
      const bool is_folder =
          entry->d_type == DT_DIR ||
          ((entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN) &&
           fstatat(dirfd(entries), entry->d_name, &info, 0) == 0 && S_ISDIR(info.st_mode));
      path.resize(folder.size());
      path.append(name).append(is_folder ? "/" : "");
      const bool within =
          path.starts_with(query_.prefix) || (is_folder && query_.prefix.starts_with(path));
      if (within && (!query_.admits || query_.admits(path))) {
        names.Add({path.c_str() + folder.size(), path.size() - folder.size() + 1});
      }
    }
    if (errno != 0) return Failed(folder);
    return names;
  }

  Status VisitFolder(const std::string& parent, std::string_view name) {
    const std::string path = parent + std::string(name);
    // Such as .git, .snapshot or another user's .Trash: large or unreadable, and never data.
    if (!name.starts_with('.') && name != "lost+found/") return Enter(path);
    stopped_ = !visit_({.key = path});
    return {};
  }

  Status VisitFiles(int folder_fd, const std::string& folder, std::vector<File>& files) {
    const size_t threads = std::min(threads_, files.size() / kFilesPerThread);
    RETURN_IF_ERROR(InParallel(files.size(), threads, [&](size_t item) {
      File& file = files[item];
      struct stat info {};
      const int error = fstatat(folder_fd, file.name.data(), &info, 0) == 0 ? 0 : errno;
      file = {file.name, error, S_ISREG(info.st_mode), static_cast<uint64_t>(info.st_size),
              TimesOf(info)};
      return Status();
    }));
    std::string key = folder;
    for (const File& file : files) {
      key.replace(folder.size(), std::string::npos, file.name);
      // If a broken link is named like a sample, reading it will say what is wrong.
      const bool broken = file.error == ENOENT || file.error == ELOOP;
      if (file.error != 0 && !broken) return Failed(key, file.error);
      if (!file.regular && !broken) continue;
      stopped_ =
          !visit_({key, file.size, {reinterpret_cast<const char*>(&file.times), sizeof(Times)}});
      if (stopped_) break;
    }
    return {};
  }

  Status Failed(const std::string& key, int number = errno) const {
    return SystemError(number, "listing " + Printable(root_ + key));
  }

  const std::string& root_;
  const Query& query_;
  const size_t threads_;
  const Store::Visitor& visit_;
  std::set<std::pair<dev_t, ino_t>> ancestors_;
  bool stopped_ = false;
};

}  // namespace

Status WalkFolder(const std::string& root, const Query& query, size_t threads,
                  const Store::Visitor& visit) {
  return Walk(root, query, threads, visit).Enter("");
}

bool IsAsListed(const struct stat& info, const Object& object) {
  return static_cast<uint64_t>(info.st_size) == object.size &&
         (object.version.empty() || Load<int64_t>(AsBytes(object.version)) == TimesOf(info)[0]);
}

}  // namespace feedbench
