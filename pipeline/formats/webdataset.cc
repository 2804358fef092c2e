// WebDataset: tar members named KEY.FIELD, where the key ends at the first dot of the last part.
//
// Members are paired wherever in the shard they lie. They are gathered by their names up to the
// last dot, so that `img.1.jpg` and `img.2.jpg` stay two images. An image with nothing beside it
// under that name then joins its key's other fields, or is a sample by itself if there are none.
//
// A tar of an image folder is read too, and labelled by its folders.

#include <algorithm>
#include <array>
#include <unordered_map>

#include "common/text.h"
#include "pipeline/formats/shards.h"
#include "pipeline/formats/splits.h"
#include "pipeline/formats/tar.h"

namespace feedbench::pipeline {
namespace {

constexpr std::array<std::string_view, 3> kLabelFields = {"cls", "label", "class"};
constexpr size_t kMaxLabelBytes = 64;
constexpr size_t kMostFieldsKept = 64;

bool IsNamedLikeTar(const FileName& file) {
  return file.extension == "tar" || file.extension == "tgz";
}

bool IsTar(Bytes head) { return head.size() >= 512 && AsText(head).substr(257, 5) == "ustar"; }

std::string_view KeyOf(std::string_view name) {
  return name.substr(0, name.find('.', name.rfind('/') + 1));
}

struct Group {
  std::string stem;
  // The image, if its name is not empty.
  TarMember image;
  std::optional<int32_t> label;
  // Has fields that are not images.
  bool annotated = false;
  std::vector<std::string> extensions;
};

class Pairing {
 public:
  Pairing(const DataSettings& settings, ShardScan& scan)
      : image_field_(Lowercase(settings.image_field())),
        label_field_(Lowercase(settings.label_field())),
        scan_(scan),
        quota_(scan.quota) {}

  Status Read(TarReader& tar) {
    while (true) {
      ASSIGN_OR_RETURN(const std::optional<TarMember> member, tar.Next());
      if (!member) break;
      // The last sample may have more fields to come, until the next begins.
      if (!groups_.empty() && KeyOf(member->name) != KeyOf(groups_.back().stem) && Met()) break;
      if (const Status status = Take(*member, tar); !status.ok())
        return Annotate(status, Printable(member->name));
    }
    return Finish();
  }

 private:
  // What a later member with the same bytes needs to know of one.
  struct Original {
    uint64_t offset = 0;
    uint64_t size = 0;
    std::optional<int32_t> label;
  };

  // Not while any image may have a label still to come, or one from folders that are not yet seen.
  bool Met() {
    for (; counted_ < groups_.size(); ++counted_) {
      const Group& group = groups_[counted_];
      if (group.image.name.empty() || (!group.label && (labelled_ || !group.annotated)))
        return false;
      quota_.Count(group.label.value_or(kNoLabel));
    }
    return quota_.left == 0;
  }

  Status Take(const TarMember& member, TarReader& tar) {
    const auto linked = originals_.find(member.same_as);
    const FileKind kind = KindOf({member.name});
    const std::string extension = Extension(member.name);
    const bool readable = member.regular || linked != originals_.end();
    if (!readable || kind == FileKind::kClutter || extension.empty()) {
      scan_.ignored.Add(member.name);
      return {};
    }
    Original original = member.regular ? Original{member.offset, member.size} : linked->second;
    const std::string_view key = KeyOf(member.name);
    const std::string field = Lowercase(member.name.substr(key.size() + 1));
    if (fields_.size() < kMostFieldsKept) fields_.insert(field);

    const bool whole_field = field == image_field_ || field == label_field_;
    Group& group =
        whole_field
            ? GroupFor(key, field)
            : GroupFor(std::string_view(member.name).substr(0, member.name.rfind('.')), extension);
    if (image_field_.empty() ? kind == FileKind::kImage : field == image_field_) {
      Offer({member.name, true, original.offset, original.size}, group);
    } else {
      group.annotated = true;
    }
    if (FieldRank(whole_field ? field : extension, label_field_, kLabelFields)) {
      if (member.regular) {
        ASSIGN_OR_RETURN(const std::string digits, tar.Contents(kMaxLabelBytes));
        ASSIGN_OR_RETURN(original.label, ToLabel(digits));
      }
      labelled_ = true;
      if (!group.label || extension == kLabelFields.front()) group.label = original.label;
    }
    originals_[member.name] = original;
    return {};
  }

  // A field that comes a second time starts another sample.
  Group& GroupFor(std::string_view stem, const std::string& extension) {
    const auto [entry, fresh] = latest_.try_emplace(std::string(stem), groups_.size());
    if (fresh || std::ranges::count(groups_[entry->second].extensions, extension) > 0) {
      entry->second = groups_.size();
      groups_.push_back({.stem = std::string(stem)});
    }
    Group& group = groups_[entry->second];
    if (group.extensions.size() < kMostFieldsKept) group.extensions.push_back(extension);
    return group;
  }

  // Beside a photograph, a PNG is most often its mask or its depth.
  void Offer(TarMember image, Group& group) {
    const auto jpeg = [](const TarMember& member) {
      return Extension(member.name).starts_with('j');
    };
    if (group.image.name.empty() || (jpeg(image) && !jpeg(group.image)))
      std::swap(image, group.image);
    if (!image.name.empty()) scan_.ignored.Add(image.name);
  }

  // Brings `x.rgb.jpg` and `x.output.cls` together under `x`. A bare image such as `cat.12.jpg`,
  // which only a number sets apart, stays a sample.
  void JoinKeys() {
    for (size_t i = 0; i < groups_.size(); ++i) {
      if (groups_[i].image.name.empty())
        latest_.try_emplace(std::string(KeyOf(groups_[i].stem)), i);
    }
    for (Group& group : groups_) {
      const std::string key(KeyOf(group.stem));
      const auto found = latest_.find(key);
      if (found == latest_.end() || key == group.stem || &groups_[found->second] == &group)
        continue;
      Group& keyed = groups_[found->second];
      if (!group.image.name.empty() &&
          (group.annotated || ParseInteger<uint64_t>(group.stem.substr(key.size() + 1)))) {
        if (!group.label) group.label = keyed.label;
        continue;
      }
      if (!group.image.name.empty()) Offer(group.image, keyed);
      if (!keyed.label) keyed.label = group.label;
      group = {};
    }
  }

  Status Finish() {
    JoinKeys();
    for (const Group& group : groups_) {
      if (!group.image.name.empty()) continue;
      for (const std::string& extension : group.extensions)
        scan_.ignored.Add(group.stem + "." + extension);
    }
    std::erase_if(groups_, [](const Group& group) { return group.image.name.empty(); });
    if (groups_.empty() && fields_.contains("tar")) {
      return Error(StatusCode::kUnimplemented, "it holds other tar files\nUnpack it once.");
    }
    if (groups_.empty() && !fields_.empty())
      return LacksField("images", "--image-field", image_field_, fields_);
    if (!label_field_.empty() && label_field_ != "none" && !groups_.empty() &&
        std::ranges::none_of(groups_, [](const Group& group) { return group.label.has_value(); })) {
      return LacksField("labels", "--label-field", label_field_, fields_);
    }
    std::ranges::stable_sort(groups_, {}, [](const Group& group) { return group.image.offset; });
    for (const Group& group : groups_) {
      RETURN_IF_ERROR(scan_.Add(group.image.offset, group.image.size,
                                group.label.value_or(kNoLabel), group.image.name));
    }
    return {};
  }

  const std::string image_field_;
  const std::string label_field_;
  ShardScan& scan_;
  Quota quota_;
  size_t counted_ = 0;
  bool labelled_ = false;
  std::vector<Group> groups_;
  std::unordered_map<std::string, size_t> latest_;
  std::unordered_map<std::string, Original> originals_;
  std::set<std::string> fields_;
};

// Whether some samples are in folders, and none has a label.
bool HasOnlyFolders(const Index& index) {
  bool folders = false;
  for (size_t i = 0; i < index.names.size(); ++i) {
    if (index.samples[i].label != kNoLabel) return false;
    folders |= !TopFolder(index.names[i]).empty();
  }
  return folders;
}

// For a tar of an image folder: the classes are the first folders in which the names differ.
Status LabelByFolder(Index& index) {
  std::string_view shared = index.names[0];
  for (size_t i = 0; i < index.names.size(); ++i) {
    shared = shared.substr(0, std::ranges::mismatch(shared, index.names[i]).in1 - shared.begin());
  }
  const auto folder = [&, start = shared.rfind('/') + 1](size_t i) {
    return TopFolder(index.names[i].substr(start));
  };
  std::map<std::string_view, int32_t> labels;
  for (size_t i = 0; i < index.names.size(); ++i) labels[folder(i)] = kNoLabel;
  std::vector<std::string> classes;
  for (auto& [name, label] : labels) {
    if (name.empty()) continue;
    label = static_cast<int32_t>(classes.size());
    index.classes[label] = classes.emplace_back(name);
  }
  for (size_t i = 0; i < index.names.size(); ++i) index.samples[i].label = labels[folder(i)];
  if (RefuseSplits(classes).ok()) return {};
  return Error(
      StatusCode::kFailedPrecondition,
      "its archives hold splits, not classes: {}\nUnpack one of them, or pass --label-field none.",
      JoinWords(classes, "and"));
}

StatusOr<Index> IndexWebDataset(Survey& survey) {
  ASSIGN_OR_RETURN(const std::vector<uint32_t> shards, FindShards(survey, "webdataset"));
  const auto scanner = [&](ObjectStream& stream, ShardScan& scan) {
    TarReader tar(stream);
    return Pairing(survey.settings, scan).Read(tar);
  };
  ASSIGN_OR_RETURN(Index index, IndexShards(survey, shards, IsTar, scanner));
  if (survey.settings.has_label_field() || !HasOnlyFolders(index)) return index;
  if (survey.partial) {
    ASSIGN_OR_RETURN(index, IndexShards(survey, shards, IsTar, scanner, Quota()));
  }
  if (HasOnlyFolders(index)) RETURN_IF_ERROR(LabelByFolder(index));
  return index;
}

}  // namespace

DatasetFormat WebDatasetFormat() {
  return {.name = "webdataset",
          .index = IndexWebDataset,
          .is_shard_name = IsNamedLikeTar,
          .is_shard_head = IsTar,
          .has_image_field = true,
          .has_label_field = true};
}

}  // namespace feedbench::pipeline
