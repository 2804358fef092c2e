#include "bench/report/peer_text.h"

#include <algorithm>
#include <array>

#include "bench/analysis/peers.h"
#include "bench/analysis/range.h"
#include "bench/report/tables.h"
#include "common/text.h"
#include "common/units.h"

namespace feedbench {
namespace {

std::string BytesIf(bool measured, double bytes) {
  return measured ? FormatBytes(bytes) : kNotMeasured;
}

// The servers of our Python client are no part of its process tree.
const char* Uncounted(const Run& run) {
  return run.peer().loader() == kPythonClient && run.has_samples_per_second() ? " + server" : "";
}

std::string RateCell(const Run& run, const Result& /*result*/) {
  if (run.has_samples_per_second()) return Spread(run.samples_per_second());
  return run.has_failure() ? "failed" : run.has_audit() ? "too short" : "not measured";
}

std::string ShareOfOurs(const Run& run, const Result& result) {
  const Run* ours = OursBeside(run, result);
  if (ours == nullptr || !run.has_samples_per_second()) return kNotMeasured;
  return fmt::format("{:.2f}", SampleRate(run) / SampleRate(*ours));
}

std::string EpochsCell(const Run& run, const Result& /*result*/) {
  return PassRates(run.reading());
}

// In one repeat: from the bucket, or else from the disk past the page cache.
std::string FetchedCell(const Run& run, const Result& result) {
  const Reading& reading = run.reading();
  const bool distant = result.dataset().store() == "s3" && reading.read_bytes() > 0;
  return BytesIf(
      distant || reading.has_device_bytes(),
      (distant ? reading.read_bytes() : reading.device_bytes()) / std::max(run.series_size(), 1));
}

std::string CopyCell(const Run& run, const Result& /*result*/) {
  const PeerReport& peer = run.peer();
  if (!peer.has_converted_bytes()) return kNotMeasured;
  return FormatBytes(peer.converted_bytes()) + ", " + FormatSeconds(peer.conversion_seconds());
}

std::string DeliveredCell(const Run& run, const Result& /*result*/) {
  if (!run.has_audit()) return kNotMeasured;
  const Audit& audit = run.audit();
  std::string text = FormatCount(audit.delivered());
  for (const auto& [count, what] : {std::pair(audit.missing(), "missing"),
                                    {audit.repeated(), "repeated"},
                                    {run.peer().wrong_labels(), "mislabelled"},
                                    {run.peer().wrong_shapes(), "misshapen"}}) {
    if (count > 0) text += fmt::format(", {} {}", FormatCount(count), what);
  }
  if (DeliversWrongly(run)) return text;
  return text + (run.has_peer() && !run.peer().has_ids() ? ", no ids" : ", all right");
}

std::string PixelsCell(const Run& run, const Result& /*result*/) {
  const PixelDistance& pixels = run.peer().pixels();
  return run.peer().has_pixels() ? fmt::format("{:.2f}, {:.0f}", pixels.mean(), pixels.max())
                                 : kNotMeasured;
}

struct PeerColumn {
  const char* heading;
  std::string (*cell)(const Run&, const Result&);
};

constexpr std::array<PeerColumn, 14> kPeerColumns = {{
    {"samples/s", RateCell},
    {"of ours", ShareOfOurs},
    {"utilisation, %",
     [](const Run& run, const Result&) { return Spread(run.accelerator_utilization(), 100); }},
    {"first, later epochs", EpochsCell},
    {"stall p99",
     [](const Run& run, const Result&) {
       return Seconds(run.has_stall_seconds(), run.stall_seconds().p99());
     }},
    {"CPU/sample",
     [](const Run& run, const Result&) {
       return Seconds(CpuSeconds(run) > 0, CpuSeconds(run)) + Uncounted(run);
     }},
    {"set-up", [](const Run& run,
                  const Result&) { return Seconds(run.has_setup_seconds(), run.setup_seconds()); }},
    {"first batch",
     [](const Run& run, const Result&) {
       return Seconds(run.has_first_batch_seconds(), run.first_batch_seconds());
     }},
    {"memory",
     [](const Run& run, const Result&) {
       return BytesIf(PeakBytes(run) > 0, PeakBytes(run)) + Uncounted(run);
     }},
    {"fetched", FetchedCell},
    {"disk cache",
     [](const Run& run, const Result&) {
       return BytesIf(run.peer().cache_bytes() > 0, run.peer().cache_bytes());
     }},
    {"its copy, made in", CopyCell},
    {"samples in a repeat", DeliveredCell},
    {"pixels off: mean, max", PixelsCell},
}};

// The columns from `first` to before `end`, after the names, and without rows that have nothing.
std::vector<Row> SomeColumns(const std::vector<Row>& rows, size_t first, size_t end) {
  std::vector<Row> part;
  for (const Row& row : rows) {
    Row cells = {row.front()};
    for (size_t i = first; i < end; ++i) cells.push_back(row[i]);
    if (std::cmp_less(std::ranges::count(cells, kNotMeasured), end - first)) part.push_back(cells);
  }
  return part;
}

}  // namespace

std::vector<Row> PeerRows(const Result& result) {
  std::vector<Row> rows = {{"loader"}};
  for (const Run& run : result.runs()) {
    const bool marked = DoesOtherWork(run) && run.has_samples_per_second();
    rows.push_back({Printable(run.name()) + (marked ? " *" : "")});
  }
  for (const PeerColumn& column : kPeerColumns) {
    const auto cell = [&](const Run& run) { return column.cell(run, result); };
    AddColumn(result, column.heading, cell, rows);
  }
  return rows;
}

std::vector<Row> VersionRows(const Result& result) {
  std::vector<Row> rows = {{"loader", "", ""}};
  for (const Run& run : result.runs()) {
    const PeerReport& peer = run.peer();
    const Row row = {peer.loader(), peer.description(),
                     Join(std::vector(peer.versions().begin(), peer.versions().end()), ", ")};
    if (!peer.versions().empty() && std::ranges::count(rows, row) == 0) rows.push_back(row);
  }
  return rows;
}

std::string RenderPeers(const Result& result) {
  const std::vector<Row> rows = PeerRows(result);
  const auto fits = [&](size_t first, size_t end) {
    return Table(SomeColumns(rows, first, end)).find('\n') <= kScreenWidth;
  };
  std::string text;
  for (size_t first = 1, end = 2; first < rows[0].size(); first = end++) {
    while (end < rows[0].size() && fits(first, end + 1)) ++end;
    text += Block(SomeColumns(rows, first, end));
  }
  if (std::ranges::any_of(rows, [](const Row& row) { return row[0].ends_with(" *"); }))
    text += Paragraph(kOtherWorkNote);
  for (const std::string& caveat : Caveats(result)) text += Paragraph(caveat, 2);
  return text + (text.ends_with("\n\n") ? "" : "\n");
}

}  // namespace feedbench
