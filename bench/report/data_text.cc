#include "bench/report/data_text.h"

#include <algorithm>

#include "bench/analysis/saturation.h"
#include "bench/report/layout.h"
#include "bench/report/training_text.h"
#include "common/link/settings.h"
#include "common/text.h"
#include "common/units.h"

namespace feedbench {
namespace {

constexpr int kMostClassesNamed = 10;

Row DistributionRow(std::string name, const Distribution& values, std::string (*format)(double)) {
  return {std::move(name),      format(values.min()), format(values.p10()), format(values.p50()),
          format(values.p90()), format(values.max()), format(values.mean())};
}

std::string Labelled(std::string_view label, const std::string& text) {
  return Paragraph(fmt::format("{}: {}", label, text), 2);
}

std::string Classes(const Inspection& inspection) {
  const auto& counts = inspection.class_counts();
  if (counts.empty()) return "";
  std::vector<std::string> parts;
  for (int i = 0; i < std::min(counts.size(), kMostClassesNamed); ++i) {
    parts.push_back(fmt::format("{} ({})", counts[i].name(), FormatCount(counts[i].samples())));
  }
  if (counts.size() > kMostClassesNamed) {
    const auto [least, most] = std::ranges::minmax(counts, {}, &ClassCount::samples);
    parts.push_back(fmt::format(
        "and {} more; each has {}{}", FormatCount(counts.size() - kMostClassesNamed),
        least.samples() < most.samples() ? fmt::format("from {} to ", FormatCount(least.samples()))
                                         : "",
        Counted(most.samples(), "sample")));
  }
  return Labelled("classes", Join(parts, ", ")) +
         (inspection.unlabelled() > 0
              ? Labelled("unlabelled", Counted(inspection.unlabelled(), "sample"))
              : "");
}

std::string ImageFormats(const Inspection& inspection) {
  std::vector<std::string> parts;
  for (const auto& [name, count] : inspection.image_formats())
    parts.push_back(fmt::format("{} ({})", name, FormatCount(count)));
  std::ranges::sort(parts);
  return parts.empty() ? "" : Labelled("image formats", Join(parts, ", "));
}

std::string IgnoredFiles(const Inspection& inspection) {
  const uint32_t count = inspection.dataset().ignored_files();
  if (count == 0) return "";
  const std::vector<std::string> names(inspection.ignored().begin(), inspection.ignored().end());
  return Labelled(fmt::format("ignored ({})", FormatCount(count)),
                  Join(names, ", ") + (count > names.size() ? ", …" : ""));
}

std::string Conclusion(const Inspection& inspection) {
  const bool opaque = inspection.dataset().opaque();
  if (inspection.checked()) {
    return fmt::format(
        "{} {}: {} bad.", opaque ? "Read" : "Read and decoded",
        Counted(inspection.examined(), "sample"),
        inspection.bad().empty()
            ? "none is"
            : FormatCount(inspection.bad_size()) + (inspection.bad_size() == 1 ? " is" : " are"));
  }
  if (opaque) return "No record was read. --check reads them all.";
  return fmt::format("Shapes and formats are from the headers of {}. --check decodes every one.",
                     Counted(inspection.examined(), "image"));
}

Row StorageRow(const Run& run, double best_rate) {
  const Reading& reading = run.reading();
  const Latency& latency = run.stages(0).latency_seconds();
  Row row = {FormatBytes(MeanRead(run)),           std::to_string(run.point().concurrency()),
             Spread(run.bytes_per_second(), 1e-6), FormatNumber(run.samples_per_second().median()),
             FormatSeconds(latency.p50()),         FormatSeconds(latency.p99())};
  if (reading.has_retries()) row.push_back(FormatSeconds(reading.first_byte_seconds().p50()));
  row.push_back(Bar(run.bytes_per_second().median() / best_rate));
  return row;
}

}  // namespace

std::string DescribeDataset(std::string_view url, const DatasetSummary& dataset) {
  const bool objects = dataset.format() == "objects";
  std::vector<std::string> facts;
  if (!objects) facts.push_back(Printable(dataset.format()));
  facts.push_back(Counted(dataset.samples(), objects            ? "object"
                                             : dataset.opaque() ? "record"
                                                                : "image"));
  if (dataset.shards() > 0) {
    facts.back() +=
        " in " + Counted(dataset.shards(), dataset.compressed_shards() == dataset.shards()
                                               ? "compressed shard"
                                               : "shard");
  }
  if (!dataset.mixed_splits().empty()) {
    const std::vector<std::string> splits(dataset.mixed_splits().begin(),
                                          dataset.mixed_splits().end());
    facts.back() += Printable(fmt::format(" ({} together)", JoinWords(splits, "and")));
  }
  if (dataset.has_boxes()) facts.push_back(Counted(dataset.boxes(), "box"));
  if (dataset.classes() > 0) facts.push_back(Counted(dataset.classes(), "class"));
  facts.push_back(FormatBytes(dataset.bytes()));
  facts.push_back(fmt::format("{} in {}",
                              objects                            ? "listed"
                              : dataset.index_source() == "scan" ? "indexed"
                                                                 : "index reopened",
                              FormatSeconds(dataset.index_seconds())));
  if (dataset.partial_index()) facts.emplace_back("cut short by --max-samples");
  if (!dataset.cache().empty()) facts.push_back(Printable("cache " + dataset.cache()));
  if (dataset.direct_io()) facts.emplace_back("direct I/O");
  return Paragraph(
      fmt::format("{}: {}", Printable(url.empty() ? dataset.name() : url), Join(facts, ", ")));
}

std::string RenderInspection(std::string_view url, const Inspection& inspection) {
  std::vector<Row> rows = {{"", "min", "p10", "median", "p90", "max", "mean"},
                           DistributionRow("size", inspection.sample_bytes(), FormatBytes)};
  if (inspection.has_width()) {
    rows.push_back(DistributionRow("width", inspection.width(), FormatCount));
    rows.push_back(DistributionRow("height", inspection.height(), FormatCount));
  }
  std::string text = DescribeDataset(url, inspection.dataset()) + "\n" + Table(rows) + "\n" +
                     Classes(inspection) + ImageFormats(inspection) + IgnoredFiles(inspection) +
                     Labelled("fingerprint", inspection.dataset().fingerprint()) + "\n";
  for (const std::string& cause : inspection.bad()) text += fmt::format("bad: {}\n", cause);
  return text + Paragraph(Conclusion(inspection));
}

std::string StorageHeading(const Result& result) {
  const Scenario& scenario = result.scenario();
  return DescribeDataset(scenario.data(), result.dataset()) +
         Paragraph(fmt::format(
             "shuffled reads{}{}{}, median (range) of {}",
             result.placement().empty() ? "" : " by " + Join(TrainingFacts(result), ", "),
             scenario.endpoints_size() > 1
                 ? " over " + Counted(scenario.endpoints_size(), "endpoint")
                 : "",
             scenario.has_storage_link() ? ", emulated " + DescribeLink(scenario.storage_link())
                                         : "",
             Counted(result.runs(0).bytes_per_second().values_size(), "repeat")));
}

std::string RenderStorage(const Result& result) {
  std::vector<Row> rows = {{"mean read", "in flight", "MB/s", "reads/s", "p50", "p99"}};
  if (result.runs(0).reading().has_retries()) rows.front().emplace_back("first byte");
  double best_rate = 0;
  for (const Run& run : result.runs())
    best_rate = std::max(best_rate, run.bytes_per_second().median());
  for (int i = 0; i < result.runs_size(); ++i) {
    if (i > 0 && result.runs(i).point().read_bytes() != result.runs(i - 1).point().read_bytes())
      rows.emplace_back();
    rows.push_back(StorageRow(result.runs(i), best_rate));
  }
  return StorageHeading(result) + "\n" + Table(rows) + "\n";
}

}  // namespace feedbench
