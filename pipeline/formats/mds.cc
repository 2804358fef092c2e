// MosaicML's MDS. index.json names the shards and their columns. A shard is a count, count + 1
// offsets, a copy of its description, and the samples: each is the sizes of its variable columns,
// and then its values. Every number is 32 bits.

#include <algorithm>
#include <array>

#include "common/json.h"
#include "common/text.h"
#include "pipeline/formats/shards.h"

namespace feedbench::pipeline {
namespace {

constexpr size_t kMaxDescriptionBytes = 256 << 20;
constexpr uint32_t kMaxShardSamples = 1 << 26;
constexpr std::array<std::string_view, 6> kImageColumns = {"image", "img", "jpg",
                                                           "jpeg",  "png", "x"};
constexpr std::array<std::string_view, 5> kLabelColumns = {"label", "class", "cls", "target", "y"};

struct Column {
  bool HoldsImages() const {
    return encoding == "pil" || encoding == "png" || encoding.starts_with("jpeg");
  }
  bool HoldsIntegers() const {
    return (encoding.starts_with("int") || encoding.starts_with("uint")) && size > 0U && size <= 8U;
  }

  std::string name;
  std::string encoding;
  // Empty if it varies.
  std::optional<uint64_t> size;
};

struct Layout {
  std::vector<Column> columns;
  size_t image = 0;
  std::optional<size_t> label;
  uint64_t samples = 0;
  bool compressed = false;
};

std::optional<size_t> Choose(const std::vector<Column>& columns, const std::string& chosen,
                             std::span<const std::string_view> usual) {
  const auto rank = [&](const Column& column) {
    return FieldRank(column.name, chosen, usual).value_or(SIZE_MAX);
  };
  const auto best = std::ranges::min_element(columns, {}, rank);
  if (best == columns.end() || rank(*best) == SIZE_MAX) return std::nullopt;
  return best - columns.begin();
}

Status Unusable(const Column& column, std::string_view as, std::string_view option) {
  return Error(StatusCode::kUnimplemented, "its column '{}' is {}\nName another with {}.",
               Printable(column.name),
               column.encoding == "pkl"
                   ? "pkl, and a pickle is never opened"
                   : fmt::format("{}, which is not {}", Printable(column.encoding), as),
               option);
}

Status ChooseColumns(const DataSettings& settings, Layout& layout) {
  const std::vector<Column>& columns = layout.columns;
  std::set<std::string> seen;
  for (const Column& column : columns)
    seen.insert(fmt::format("{} ({})", column.name, column.encoding));

  std::optional<size_t> image = Choose(columns, settings.image_field(), kImageColumns);
  if (const auto any = std::ranges::find_if(columns, &Column::HoldsImages);
      !image && !settings.has_image_field() && any != columns.end()) {
    image = any - columns.begin();
  }
  if (!image) return LacksField("images", "--image-field", settings.image_field(), seen);
  if (!columns[*image].HoldsImages() && columns[*image].encoding != "bytes") {
    return Unusable(columns[*image], "an image", "--image-field");
  }
  layout.image = *image;

  layout.label = Choose(columns, settings.label_field(), kLabelColumns);
  if (!layout.label && settings.has_label_field() && settings.label_field() != "none") {
    return LacksField("labels", "--label-field", settings.label_field(), seen);
  }
  if (!layout.label || columns[*layout.label].HoldsIntegers() ||
      columns[*layout.label].encoding.starts_with("str"))
    return {};
  return Unusable(columns[*layout.label], "a whole number", "--label-field, or none");
}

StatusOr<Layout> ParseLayout(const Json& shard, const DataSettings& settings) {
  const std::vector<Json>& names = shard["column_names"].items;
  const std::vector<Json>& encodings = shard["column_encodings"].items;
  const std::vector<Json>& sizes = shard["column_sizes"].items;
  if (shard["format"].text != "mds" || encodings.size() != names.size() ||
      sizes.size() != names.size() || !shard["samples"].count) {
    return Error(StatusCode::kDataLoss, "it does not describe MDS shards");
  }
  Layout layout{.samples = *shard["samples"].count};
  for (size_t i = 0; i < names.size(); ++i)
    layout.columns.push_back({names[i].text, encodings[i].text, sizes[i].count});
  RETURN_IF_ERROR(ChooseColumns(settings, layout));
  return layout;
}

// Adds the shards that one index.json names, by their objects.
Status ParseDescription(const Survey& survey, const Object& description,
                        std::map<uint32_t, Layout>& layouts) {
  ASSIGN_OR_RETURN(const std::string text,
                   ReadWhole(*survey.store, description, kMaxDescriptionBytes));
  ASSIGN_OR_RETURN(const Json json, Json::Parse(text));
  const std::string folder(FoldersOf(description.key));
  for (const Json& shard : json["shards"].items) {
    ASSIGN_OR_RETURN(Layout layout, ParseLayout(shard, survey.settings));
    const std::string& name = shard["raw_data"]["basename"].text;
    std::optional<uint32_t> object = survey.objects.Find(folder + name);
    layout.compressed = !object;
    if (!object) object = survey.objects.Find(folder + shard["zip_data"]["basename"].text);
    if (object) {
      layouts[*object] = std::move(layout);
    } else if (survey.choice.empty()) {
      return Error(StatusCode::kNotFound, "its shard {} is missing", Printable(name));
    }
  }
  return {};
}

StatusOr<int32_t> ReadLabel(ObjectStream& stream, const Column& column, uint64_t size) {
  ASSIGN_OR_RETURN(const Bytes bytes, stream.Peek(std::min<uint64_t>(size, 32)));
  if (!column.HoldsIntegers()) return ToLabel(AsText(bytes));
  const bool negative =
      column.encoding.starts_with("int") && !bytes.empty() && bytes.back() >= 0x80;
  std::array<uint8_t, 8> widened{};
  widened.fill(negative ? 0xff : 0);
  std::ranges::copy(bytes, widened.begin());
  return ToLabel(Load<int64_t>(widened));
}

Status ScanSample(ObjectStream& stream, const Layout& layout, uint64_t end, ShardScan& scan) {
  std::vector<uint64_t> sizes;
  for (const Column& column : layout.columns) {
    ASSIGN_OR_RETURN(const Bytes stored, stream.Take(column.size ? 0 : sizeof(uint32_t)));
    sizes.push_back(column.size.value_or(Load<uint32_t>(stored)));
  }
  uint64_t image_offset = 0;
  int32_t label = kNoLabel;
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (stream.position() > end || sizes[i] > end - stream.position()) {
      return Error(StatusCode::kDataLoss, "its columns do not fit it");
    }
    if (i == layout.image) image_offset = stream.position();
    if (i == layout.label) {
      ASSIGN_OR_RETURN(label, ReadLabel(stream, layout.columns[i], sizes[i]));
    }
    RETURN_IF_ERROR(stream.Skip(sizes[i]));
  }
  return scan.Add(image_offset, sizes[layout.image], label);
}

Status ScanShard(ObjectStream& stream, const Layout& layout, ShardScan& scan) {
  if (layout.compressed) RETURN_IF_ERROR(stream.Unpack([](Bytes) { return false; }));
  scan.compressed = stream.compressed();
  if (layout.compressed && !scan.compressed) {
    return Error(StatusCode::kUnimplemented,
                 "it is compressed, and not with gzip or zstd\nUnpack it.");
  }
  ASSIGN_OR_RETURN(const Bytes head, stream.Take(sizeof(uint32_t)));
  const auto count = Load<uint32_t>(head);
  if (count != layout.samples || count > kMaxShardSamples) {
    return Error(StatusCode::kDataLoss, "it claims {} samples, and index.json {}", count,
                 layout.samples);
  }
  ASSIGN_OR_RETURN(const Bytes table, stream.Take((count + size_t{1}) * sizeof(uint32_t)));
  const std::vector<uint8_t> offsets(table.begin(), table.end());
  for (size_t sample = 0; sample < count && scan.quota.left > 0; ++sample) {
    const auto begin = Load<uint32_t>(offsets, sample * sizeof(uint32_t));
    Status status = begin < stream.position()
                        ? Error(StatusCode::kDataLoss, "it overlaps what precedes it")
                        : stream.Skip(begin - stream.position());
    if (status.ok())
      status = ScanSample(stream, layout, Load<uint32_t>(offsets, (sample + 1) * sizeof(uint32_t)),
                          scan);
    if (!status.ok()) return Annotate(status, fmt::format("sample {} at byte {}", sample, begin));
  }
  return {};
}

StatusOr<Index> IndexMds(Survey& survey) {
  // One at the root has merged those in the folders.
  const bool merged = survey.objects.Find("index.json").has_value();
  std::map<uint32_t, Layout> layouts;
  for (const uint32_t id : survey.objects.ids()) {
    const Object object = survey.objects[id];
    if (LastPart(object.key) != "index.json") continue;
    survey.consulted.push_back(id);
    if (merged && object.key != "index.json") continue;
    RETURN_IF_ERROR(Annotate(ParseDescription(survey, object, layouts), Printable(object.key)));
  }
  if (survey.consulted.empty()) {
    return Error(StatusCode::kNotFound,
                 "MDS shards need their index.json\nPoint --data at the folder that holds it.");
  }

  std::vector<uint32_t> shards;
  std::set<Encoding> encodings;
  for (const auto& [object, layout] : layouts) {
    shards.push_back(object);
    encodings.insert(layout.columns[layout.image].encoding == "pil" ? PILLOW_PIXELS : IMAGE_FILE);
  }
  if (encodings.size() > 1)
    return Error(StatusCode::kUnimplemented, "some shards hold pil images, and some image files");
  ASSIGN_OR_RETURN(Index index, IndexShards(
                                    survey, shards, [](Bytes) { return true; },
                                    [&](ObjectStream& stream, ShardScan& scan) {
                                      return ScanShard(stream, layouts.at(scan.object), scan);
                                    }));
  if (encodings.contains(PILLOW_PIXELS)) index.encoding = PILLOW_PIXELS;
  return index;
}

bool IsNamedLikeMds(const FileName& file) { return file.extension == "mds"; }

StatusOr<bool> AcceptsMds(const Survey& survey, Clue clue) {
  return clue == Clue::kDescription && survey.description == "index.json";
}

}  // namespace

DatasetFormat MdsFormat() {
  return {.name = "mds",
          .index = IndexMds,
          .is_shard_name = IsNamedLikeMds,
          .accepts = AcceptsMds,
          .has_image_field = true,
          .has_label_field = true};
}

}  // namespace feedbench::pipeline
