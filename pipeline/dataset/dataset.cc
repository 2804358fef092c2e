#include "pipeline/dataset/dataset.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include <xxhash.h>

#include "common/text.h"
#include "pipeline/formats/splits.h"
#include "pipeline/random.h"

namespace feedbench::pipeline {
namespace {

uint64_t HashSample(const Dataset& dataset, uint32_t id) {
  const Sample& sample = dataset.sample(id);
  const std::string_view key = dataset.index->objects[sample.object].key;
  uint64_t hash = DeriveSeed({XXH3_64bits(key.data(), key.size()), sample.offset, sample.length,
                              static_cast<uint64_t>(sample.label)});
  for (const Box& box : dataset.Boxes(id)) {
    const std::array<float, 4> at = {box.x, box.y, box.width, box.height};
    hash = DeriveSeed(
        {hash, XXH3_64bits(at.data(), sizeof at), static_cast<uint64_t>(box.label), box.crowd});
  }
  return hash;
}

// Of what is chosen.
void Summarize(Dataset& dataset) {
  const Index& index = *dataset.index;
  uint64_t bytes = 0;
  uint64_t boxes = 0;
  uint64_t fingerprint = index.encoding;
  uint32_t shards = 0;
  uint32_t compressed = 0;
  std::set<std::string> splits;
  for (uint32_t id = 0; id < dataset.size(); ++id) {
    const Sample& sample = dataset.sample(id);
    bytes += sample.length;
    boxes += dataset.Boxes(id).size();
    fingerprint = DeriveSeed({fingerprint, HashSample(dataset, id)});
    if (index.sharded && (id == 0 || dataset.sample(id - 1).object != sample.object)) {
      ++shards;
      if (const auto split = SplitOfShard(index.objects[sample.object].key))
        splits.insert(split->name);
      compressed += index.IsCompressed(sample.object) ? 1 : 0;
    }
  }
  DatasetSummary& summary = dataset.summary;
  summary.set_samples(dataset.size());
  summary.set_classes(dataset.size() == index.samples.size() ? index.classes.size()
                                                             : CountClasses(dataset).size());
  summary.set_bytes(static_cast<double>(bytes));
  summary.set_shards(shards);
  summary.clear_mixed_splits();
  if (splits.size() > 1) summary.mutable_mixed_splits()->Add(splits.begin(), splits.end());
  summary.set_compressed_shards(compressed);
  if (index.has_boxes()) summary.set_boxes(static_cast<double>(boxes));
  summary.set_fingerprint(fmt::format("{:016x}", fingerprint));
}

// A name goes before a label, because folders are often named with digits. An index that ended
// early may not have come to every class.
StatusOr<std::set<int32_t>> LabelsOf(const Selection& selection, const Index& index) {
  if (index.classes.empty()) return UsageError("--classes: the data has no classes");
  std::multimap<std::string_view, int32_t> by_name;
  std::vector<std::string> names;
  for (const auto& [label, name] : index.classes) {
    by_name.emplace(name, label);
    names.push_back(name);
  }
  std::set<int32_t> labels;
  for (const std::string& wanted : selection.classes()) {
    const auto [first, last] = by_name.equal_range(wanted);
    for (auto named = first; named != last; ++named) labels.insert(named->second);
    if (first != last) continue;
    const std::optional<int32_t> label = ParseInteger<int32_t>(wanted);
    if (label && index.classes.contains(*label)) {
      labels.insert(*label);
    } else if (!index.partial) {
      return Annotate(Unknown("class", wanted.substr(0, 200), names), "--classes");
    }
  }
  return labels;
}

// By key, so that they are the ones that a listing which ended early holds.
void KeepFirst(size_t count, const Index& index, std::vector<uint32_t>& chosen) {
  std::ranges::nth_element(
      chosen, chosen.begin() + static_cast<ptrdiff_t>(count), {},
      [&](uint32_t place) { return std::pair(index.samples[place].object, place); });
  chosen.resize(count);
  std::ranges::sort(chosen);
}

// By each sample's own hash, so that every loader sets the same ones aside.
Status HoldOut(const Selection& selection, Dataset& dataset) {
  std::vector<uint32_t> kept;
  for (uint32_t id = 0; id < dataset.size(); ++id) {
    const bool aside = Random(HashSample(dataset, id)).Uniform(0, 1) < selection.held_out_share();
    if (aside == selection.held_out()) kept.push_back((*dataset.chosen)[id]);
  }
  if (kept.empty()) {
    return UsageError("of {} samples, none is left to {} on\nUse more data, or change --held-out.",
                      dataset.size(), selection.held_out() ? "test" : "train");
  }
  dataset.chosen = std::make_shared<std::vector<uint32_t>>(std::move(kept));
  return {};
}

}  // namespace

Dataset WholeDataset(std::shared_ptr<const Store> store, Index index) {
  auto all = std::make_shared<std::vector<uint32_t>>(index.samples.size());
  std::iota(all->begin(), all->end(), 0);
  Dataset dataset{std::move(store), std::make_shared<Index>(std::move(index)), std::move(all)};
  dataset.summary.set_format(dataset.index->format);
  dataset.summary.set_store(std::string(dataset.store->kind()));
  dataset.summary.set_opaque(dataset.index->encoding == OPAQUE);
  dataset.summary.set_partial_index(dataset.index->partial);
  for (const Sample& sample : dataset.index->samples) {
    dataset.summary.set_label_limit(
        std::max(dataset.summary.label_limit(), static_cast<uint32_t>(sample.label) + 1));
  }
  dataset.summary.set_ignored_files(dataset.index->ignored.count);
  Summarize(dataset);
  return dataset;
}

StatusOr<Dataset> Select(Dataset dataset, const Selection& selection) {
  const uint32_t most = selection.max_samples() > 0 ? selection.max_samples() : dataset.size();
  const bool splits = selection.held_out_share() > 0;
  if (selection.classes().empty() && most >= dataset.size() && !splits) return dataset;
  const Index& index = *dataset.index;
  std::vector<uint32_t> chosen = *dataset.chosen;
  if (!selection.classes().empty()) {
    ASSIGN_OR_RETURN(const std::set<int32_t> labels, LabelsOf(selection, index));
    const auto wanted = [&](int32_t label) { return labels.contains(label); };
    // The dataset may be a selection already.
    const std::map<int32_t, uint32_t> present = CountClasses(dataset);
    for (const int32_t label : labels) {
      if (present.contains(label) || selection.max_samples() > 0) continue;
      return UsageError("--classes: no sample is of the class {}",
                        Printable(index.classes.at(label)));
    }
    std::erase_if(chosen, [&](uint32_t place) {
      return !wanted(index.samples[place].label) &&
             std::ranges::none_of(index.BoxesOf(place), wanted, &Box::label);
    });
    if (chosen.empty()) return UsageError("--classes: no sample is of those classes");
  }
  if (most < chosen.size()) KeepFirst(most, index, chosen);
  dataset.chosen = std::make_shared<std::vector<uint32_t>>(std::move(chosen));
  if (splits) RETURN_IF_ERROR(HoldOut(selection, dataset));
  Summarize(dataset);
  return dataset;
}

std::map<int32_t, uint32_t> CountClasses(const Dataset& dataset) {
  std::map<int32_t, uint32_t> counts;
  for (uint32_t id = 0; id < dataset.size(); ++id) {
    if (dataset.sample(id).label != kNoLabel) ++counts[dataset.sample(id).label];
    std::set<int32_t> boxed;
    for (const Box& box : dataset.Boxes(id))
      counts[box.label] += boxed.insert(box.label).second ? 1 : 0;
  }
  return counts;
}

}  // namespace feedbench::pipeline
