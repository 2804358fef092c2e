#include "pipeline/dataset/dataset.h"

#include <utility>

#include <xxhash.h>

#include "common/text.h"
#include "pipeline/dataset/image_folder.h"
#include "pipeline/random.h"

namespace feedbench {
namespace {

DatasetSummary Summarize(const Index& index) {
  uint64_t bytes = 0;
  uint64_t fingerprint = 0;
  for (const Sample& sample : index.samples) {
    const std::string& key = index.objects[sample.object].key;
    bytes += sample.length;
    fingerprint = DeriveSeed({fingerprint, XXH3_64bits(key.data(), key.size()), sample.offset,
                              sample.length, static_cast<uint64_t>(sample.label)});
  }
  DatasetSummary summary;
  summary.set_format(index.format);
  summary.set_samples(index.samples.size());
  summary.set_classes(index.classes.size());
  summary.set_bytes(static_cast<double>(bytes));
  summary.set_ignored_files(index.ignored_files);
  summary.set_fingerprint(fmt::format("{:016x}", fingerprint));
  return summary;
}

}  // namespace

StatusOr<Dataset> OpenDataset(std::string_view url) {
  ASSIGN_OR_RETURN(std::unique_ptr<Store> store, OpenStore(url));
  return OpenDataset(std::move(store), url);
}

StatusOr<Dataset> OpenDataset(std::unique_ptr<Store> store, std::string_view name) {
  const Instant began = Now();
  ASSIGN_OR_RETURN(std::vector<Object> listing, store->List());
  StatusOr<Index> index = IndexImageFolder(std::move(listing));
  if (!index.ok()) return Annotate(index.status(), "indexing " + Printable(name));
  DatasetSummary summary = Summarize(*index);
  summary.set_store(std::string(store->kind()));
  summary.set_index_seconds(ToSeconds(Now() - began));
  return Dataset{std::move(store), *std::move(index), std::move(summary)};
}

}  // namespace feedbench
