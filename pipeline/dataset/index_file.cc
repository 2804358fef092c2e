#include "pipeline/dataset/index_file.h"

#include <algorithm>
#include <cmath>

#include <xxhash.h>

#include "common/text.h"
#include "pipeline/storage/location.h"

namespace feedbench::pipeline {
namespace {

constexpr std::string_view kMagic = "feedbench index\n";
constexpr uint32_t kFormatVersion = 1;
constexpr size_t kRowsPerPart = 8192;
constexpr size_t kMaxFrameBytes = 1 << 30;

Status Damaged(std::string_view how) {
  return Error(StatusCode::kDataLoss, "the index is damaged: {}", how);
}

Status WriteFrame(const google::protobuf::MessageLite& message, const ByteSink& sink) {
  const std::string body = message.SerializeAsString();
  std::string head;
  Append(static_cast<uint32_t>(body.size()), head);
  Append(XXH3_64bits(body.data(), body.size()), head);
  RETURN_IF_ERROR(sink(AsBytes(head)));
  return sink(AsBytes(body));
}

Status ReadFrame(ObjectStream& file, google::protobuf::MessageLite& message) {
  ASSIGN_OR_RETURN(const Bytes head, file.Take(sizeof(uint32_t) + sizeof(uint64_t)));
  const auto length = Load<uint32_t>(head);
  const auto hash = Load<uint64_t>(head, sizeof length);
  if (length > kMaxFrameBytes) return Damaged("a frame is too long");
  ASSIGN_OR_RETURN(const Bytes body, file.Take(length));
  if (XXH3_64bits(body.data(), length) == hash &&
      message.ParseFromArray(body.data(), static_cast<int>(length))) {
    return {};
  }
  return Damaged(fmt::format("the frame before byte {} fails its checksum", file.position()));
}

void PutObject(const Index& index, uint32_t id, IndexPart& part) {
  const Object object = index.objects[id];
  part.add_keys(object.key.data(), object.key.size());
  part.add_sizes(object.size);
  part.add_versions(object.version.data(), object.version.size());
  part.add_compressed(index.IsCompressed(id));
}

void PutSample(const Index& index, uint32_t id, IndexPart& part) {
  const Sample& sample = index.samples[id];
  part.add_objects(sample.object);
  part.add_offsets(sample.offset);
  part.add_lengths(sample.length);
  part.add_labels(sample.label);
  part.add_ordinals(sample.ordinal);
  if (!index.names.empty()) part.add_names(index.names[id].data(), index.names[id].size());
  if (index.has_boxes()) part.add_box_counts(index.BoxesOf(id).size());
  for (const Box& box : index.BoxesOf(id)) {
    for (const float value : {box.x, box.y, box.width, box.height}) part.add_box_coordinates(value);
    part.add_box_labels(box.label);
    part.add_box_crowd(box.crowd);
  }
}

Status WriteRows(const Index& index, size_t rows, void (*put)(const Index&, uint32_t, IndexPart&),
                 const ByteSink& sink) {
  IndexPart part;
  for (uint32_t row = 1; row <= rows; ++row) {
    put(index, row - 1, part);
    if (row % kRowsPerPart != 0 && row != rows) continue;
    RETURN_IF_ERROR(WriteFrame(part, sink));
    part.Clear();
  }
  return {};
}

bool AllAre(int rows, std::initializer_list<int> sizes) {
  return std::ranges::all_of(sizes, [rows](int size) { return size == rows; });
}

// An index from elsewhere must not lead a server out of the folder that it was started with.
bool StaysInside(std::string_view key) {
  return !key.empty() && !key.starts_with('/') && !key.starts_with("../") &&
         key.find("/../") == std::string_view::npos && key.find('\0') == std::string_view::npos;
}

Status TakeObjects(const IndexPart& part, bool same_store, bool files, Index& index) {
  if (!AllAre(part.keys_size(),
              {part.sizes_size(), part.versions_size(), part.compressed_size()})) {
    return Damaged("its columns differ in length");
  }
  for (int row = 0; row < part.keys_size(); ++row) {
    if (files && !StaysInside(part.keys(row))) {
      return Error(StatusCode::kDataLoss, "its key {} leads out of the dataset",
                   Printable(part.keys(row)));
    }
    index.objects.Add(
        {part.keys(row), part.sizes(row), same_store ? std::string_view(part.versions(row)) : ""});
    index.compressed.push_back(part.compressed(row));
  }
  return {};
}

Status TakeSamples(const IndexPart& part, Index& index) {
  if (!AllAre(part.objects_size(), {part.offsets_size(), part.lengths_size(), part.labels_size(),
                                    part.ordinals_size()})) {
    return Damaged("its columns differ in length");
  }
  for (int row = 0; row < part.objects_size(); ++row) {
    const Sample sample{part.offsets(row), part.lengths(row), part.objects(row), part.labels(row),
                        part.ordinals(row)};
    if (sample.object >= index.objects.size()) return Damaged("a sample has no object");
    const bool compressed = index.IsCompressed(sample.object);
    const uint64_t size = compressed ? kMaxUnpackedBytes : index.objects[sample.object].size;
    if (sample.length > std::min(size, kMaxSampleBytes) || sample.offset > size - sample.length ||
        (compressed && !index.sharded)) {
      return Damaged("a sample lies outside its object");
    }
    index.samples.push_back(sample);
  }
  for (const std::string& name : part.names()) index.names.Add(name);
  return {};
}

Status TakeBoxes(const IndexPart& part, Index& index) {
  uint64_t end = index.boxes.size();
  for (const uint32_t count : part.box_counts()) index.box_ends.push_back(end += count);
  const int boxes = part.box_labels_size();
  const auto& at = part.box_coordinates();
  if (end != index.boxes.size() + boxes || part.box_crowd_size() != boxes ||
      at.size() / 4 != boxes ||
      !std::ranges::all_of(at, [](float value) { return std::isfinite(value); })) {
    return Damaged("its boxes do not add up");
  }
  for (int i = 0; i < boxes; ++i) {
    index.boxes.push_back({at[4 * i], at[4 * i + 1], at[4 * i + 2], at[4 * i + 3],
                           part.box_labels(i), part.box_crowd(i)});
  }
  return {};
}

}  // namespace

Status WriteIndex(const Index& index, const std::string& origin, uint64_t stamp,
                  const ByteSink& sink) {
  IndexHeader header;
  header.set_format_version(kFormatVersion);
  header.set_origin(origin);
  header.set_stamp(stamp);
  header.set_format(index.format);
  header.set_encoding(index.encoding);
  header.set_sharded(index.sharded);
  header.set_partial(index.partial);
  header.mutable_classes()->insert(index.classes.begin(), index.classes.end());
  header.set_ignored(index.ignored.count);
  header.mutable_ignored_examples()->Add(index.ignored.examples.begin(),
                                         index.ignored.examples.end());
  header.set_objects(index.objects.size());
  header.set_samples(index.samples.size());
  RETURN_IF_ERROR(sink(AsBytes(kMagic)));
  RETURN_IF_ERROR(WriteFrame(header, sink));
  RETURN_IF_ERROR(WriteRows(index, index.objects.size(), PutObject, sink));
  return WriteRows(index, index.samples.size(), PutSample, sink);
}

StatusOr<IndexFile> IndexFile::Open(std::string_view url, const StoreOptions& options) {
  const auto [folder, key] = SplitLastPart(url);
  ASSIGN_OR_RETURN(std::unique_ptr<Store> store, OpenStore(folder, options));
  return Open(std::move(store), key);
}

StatusOr<IndexFile> IndexFile::Open(std::unique_ptr<Store> store, const std::string& key) {
  IndexFile file;
  RETURN_IF_ERROR(store->List({key, [&](std::string_view path) { return path == key; }},
                              [&](const Object& object) {
                                file.listing_->Add(object);
                                return false;
                              }));
  if (file.listing_->empty()) return Error(StatusCode::kNotFound, "there is no such file");
  file.store_ = std::move(store);
  file.stream_ = std::make_unique<ObjectStream>(*file.store_, (*file.listing_)[0]);
  RETURN_IF_ERROR(file.ReadHeader());
  return file;
}

Status IndexFile::ReadHeader() {
  ObjectStream& file = *stream_;
  ASSIGN_OR_RETURN(const Bytes magic, file.Peek(kMagic.size()));
  if (AsText(magic) != kMagic) {
    return Error(StatusCode::kDataLoss,
                 "it is not a feedbench index\nWrite one with `feedbench inspect --write-index`.");
  }
  RETURN_IF_ERROR(file.Skip(kMagic.size()));
  RETURN_IF_ERROR(ReadFrame(file, header_));
  if (header_.format_version() > kFormatVersion || !Encoding_IsValid(header_.encoding())) {
    return Error(StatusCode::kUnimplemented, "it was written by a newer feedbench");
  }
  return {};
}

StatusOr<Index> IndexFile::Read(std::string_view origin) {
  const IndexHeader& header = header_;
  Index index{.format = Printable(header.format()),
              .encoding = header.encoding(),
              .sharded = header.sharded(),
              .partial = header.partial(),
              .classes = {header.classes().begin(), header.classes().end()},
              .ignored = {header.ignored(),
                          {header.ignored_examples().begin(), header.ignored_examples().end()}}};
  for (IndexPart part; index.samples.size() < header.samples();) {
    RETURN_IF_ERROR(ReadFrame(*stream_, part));
    RETURN_IF_ERROR(
        TakeObjects(part, header.origin() == origin, !origin.starts_with("s3:"), index));
    RETURN_IF_ERROR(TakeSamples(part, index));
    RETURN_IF_ERROR(TakeBoxes(part, index));
  }
  const size_t samples = index.samples.size();
  if (samples == 0 || samples != header.samples() || index.objects.size() != header.objects() ||
      (!index.names.empty() && index.names.size() != samples) ||
      (index.has_boxes() && index.box_ends.size() != samples)) {
    return Damaged("it does not hold what its header says");
  }
  return index;
}

}  // namespace feedbench::pipeline
