#include "pipeline/dataset/image_folder.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <tuple>

#include "common/text.h"
#include "common/units.h"

namespace feedbench {
namespace {

constexpr std::array<std::string_view, 9> kExtensions = {"jpg", "jpeg", "png",  "ppm", "bmp",
                                                         "pgm", "tif",  "tiff", "webp"};
constexpr std::array<std::string_view, 6> kSplits = {"train", "training",   "val",
                                                     "valid", "validation", "test"};

bool IsImage(std::string_view key) {
  const bool hidden = std::ranges::any_of(Split(key, '/'), [](std::string_view part) {
    return part.starts_with('.') || part == "__MACOSX";
  });
  const size_t dot = key.rfind('.');
  return !hidden && dot != std::string_view::npos &&
         std::ranges::count(kExtensions, Lowercase(key.substr(dot + 1))) > 0;
}

bool InFolder(const Object& object) { return object.key.find('/') != std::string::npos; }

// Class, then folder, then file name: not the order of whole keys, where "a-b/x" precedes "a/x".
std::tuple<std::string_view, std::string_view, std::string_view> Place(const Object& object) {
  const std::string_view key = object.key;
  return {key.substr(0, key.find('/')), key.substr(0, key.rfind('/')), key};
}

Status RefuseSplits(const std::vector<std::string>& classes) {
  const bool splits = !classes.empty() && std::ranges::all_of(classes, [](const std::string& name) {
    return std::ranges::count(kSplits, Lowercase(name)) > 0;
  });
  if (!splits) return {};
  return Error(StatusCode::kFailedPrecondition,
               "it holds splits, not classes: {}\nPoint --data at one of them.",
               JoinWords(classes, "and"));
}

}  // namespace

StatusOr<Index> IndexImageFolder(std::vector<Object> listing) {
  if (listing.empty()) return Error(StatusCode::kNotFound, "it is empty");
  Index index{.format = "image-folder", .objects = std::move(listing)};
  const std::string example = Printable(index.objects.front().key);
  index.ignored_files =
      std::erase_if(index.objects, [](const Object& object) { return !IsImage(object.key); });
  if (index.objects.empty()) {
    return Error(StatusCode::kNotFound,
                 "it holds no images, only {} such as {}\n"
                 "The layout to use is CLASS/NAME.jpg or CLASS/NAME.png.",
                 Counted(static_cast<double>(index.ignored_files), "other file"), example);
  }
  const bool labelled = std::ranges::any_of(index.objects, InFolder);
  if (labelled) index.ignored_files += std::erase_if(index.objects, std::not_fn(InFolder));
  std::ranges::sort(index.objects, {}, Place);

  index.samples.reserve(index.objects.size());
  for (const Object& object : index.objects) {
    if (object.size > kMaxSampleBytes) {
      return Error(StatusCode::kOutOfRange, "{} is larger than the limit of 2 GiB a sample",
                   Printable(object.key));
    }
    const std::string_view folder = std::get<0>(Place(object));
    if (labelled && (index.classes.empty() || index.classes.back() != folder)) {
      index.classes.emplace_back(folder);
    }
    index.samples.push_back({.length = static_cast<uint32_t>(object.size),
                             .object = static_cast<uint32_t>(index.samples.size()),
                             .label = static_cast<int32_t>(index.classes.size()) - 1});
  }
  RETURN_IF_ERROR(RefuseSplits(index.classes));
  return index;
}

}  // namespace feedbench
