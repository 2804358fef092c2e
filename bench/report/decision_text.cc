#include "bench/report/decision_text.h"

#include "bench/report/tables.h"
#include "bench/report/validation_text.h"
#include "common/text.h"

namespace feedbench {

std::string RenderDecision(const Result& result) {
  std::string text =
      result.has_sizing() ? Block(SizingRows(result.sizing())) : Block(RunRows(result));
  if (result.command() == "plan" && !result.has_sizing()) text += Block(CeilingRows(result));
  text += Block(FaultScheduleRows(result.validation()));
  const std::vector<std::string> caveats = Caveats(result);
  for (const std::string& caveat : caveats) text += Paragraph(caveat, caveat.find(' ') + 1);
  return text + (caveats.empty() ? "" : "\n");
}

std::string RenderDiff(const Diff& diff) {
  std::string text =
      Block(ChangeRows(diff)) + Block(DifferenceRows(diff)) + Paragraph(Printable(diff.verdict()));
  for (const Warning& warning : diff.warnings()) {
    const std::string line = fmt::format("warning: {}. {}", warning.evidence(), warning.remedy());
    text += Paragraph(line, line.find(' ') + 1);
  }
  return text;
}

}  // namespace feedbench
