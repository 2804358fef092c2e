#include "bench/result/figures.h"

#include <algorithm>

#include "bench/result/range.h"
#include "bench/result/run.h"
#include "common/settings.h"
#include "common/units.h"

namespace feedbench::bench {
namespace {

using AnyProto = google::protobuf::Message;

bool IsStages(const Field& field) { return field.message_type() == Stage::descriptor(); }

std::optional<double> NumberIn(const AnyProto& message, const Field& field) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  switch (field.cpp_type()) {
    case Field::CPPTYPE_DOUBLE:
      return reflection.GetDouble(message, &field);
    case Field::CPPTYPE_UINT32:
      return reflection.GetUInt32(message, &field);
    case Field::CPPTYPE_BOOL:
      return reflection.GetBool(message, &field) ? 1 : 0;
    default:
      return std::nullopt;
  }
}

void Flatten(const AnyProto& message, const std::string& prefix,
             std::vector<NamedFigure>& figures) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const Field& field = *message.GetDescriptor()->field(i);
    const std::string name = prefix + field.name();
    if (IsStages(field)) {
      for (const Stage& stage : static_cast<const Run&>(message).stages())
        Flatten(stage, fmt::format("{}.{}.", name, NameOf(stage.name())), figures);
    }
    if (field.is_repeated() || (field.has_presence() && !reflection.HasField(message, &field)))
      continue;
    if (field.cpp_type() == Field::CPPTYPE_MESSAGE) {
      Flatten(reflection.GetMessage(message, &field), name + ".", figures);
    } else if (const std::optional<double> number = NumberIn(message, field)) {
      figures.push_back({name, number});
    } else if (prefix.empty() || field.name() != "name") {
      figures.push_back({name, std::nullopt,
                         field.enum_type() != nullptr ? reflection.GetEnum(message, &field)->name()
                                                      : reflection.GetString(message, &field)});
    }
  }
}

void PoolRanges(const std::vector<const AnyProto*>& repeats, AnyProto& pooled) {
  const google::protobuf::Reflection& reflection = *pooled.GetReflection();
  if (pooled.GetDescriptor() == Range::descriptor()) {
    std::vector<double> values;
    for (const AnyProto* range : repeats)
      std::ranges::copy(static_cast<const Range*>(range)->values(), std::back_inserter(values));
    if (!values.empty()) pooled.CopyFrom(RangeOf(values, std::identity()));
    return;
  }
  std::vector<const Field*> fields;
  reflection.ListFields(pooled, &fields);
  for (const Field* field : fields) {
    if (field->cpp_type() != Field::CPPTYPE_MESSAGE || (field->is_repeated() && !IsStages(*field)))
      continue;
    for (int i = 0; i < (field->is_repeated() ? reflection.FieldSize(pooled, field) : 1); ++i) {
      std::vector<const AnyProto*> parts;
      for (const AnyProto* repeat : repeats) {
        if (!field->is_repeated()) parts.push_back(&reflection.GetMessage(*repeat, field));
        if (field->is_repeated() && i < reflection.FieldSize(*repeat, field))
          parts.push_back(&reflection.GetRepeatedMessage(*repeat, field, i));
      }
      PoolRanges(parts, field->is_repeated() ? *reflection.MutableRepeatedMessage(&pooled, field, i)
                                             : *reflection.MutableMessage(&pooled, field));
    }
  }
}

}  // namespace

std::vector<NamedFigure> FiguresOf(const Run& run) {
  std::vector<NamedFigure> figures;
  Flatten(run, "", figures);
  return figures;
}

FigureUnit UnitOf(std::string_view name) {
  const auto has = [name](std::string_view word) {
    return name.find(word) != std::string_view::npos;
  };
  return has("bytes_per_second") ? FigureUnit::kRate
         : has("seconds")        ? FigureUnit::kSeconds
         : has("_bytes")         ? FigureUnit::kBytes
         : has("utilization") || has("share") || has("stalled") || has("lost_to")
             ? FigureUnit::kShare
             : FigureUnit::kNone;
}

std::string FormatFigure(std::string_view name, double value) {
  switch (UnitOf(name)) {
    case FigureUnit::kRate:
      return FormatBytes(value) + "/s";
    case FigureUnit::kSeconds:
      return FormatSeconds(value);
    case FigureUnit::kBytes:
      return FormatBytes(value);
    case FigureUnit::kShare:
      return fmt::format("{:.1f}%", 100 * value);
    default:
      return FormatNumber(value);
  }
}

Run PoolRepeats(const std::vector<Result>& results, int place) {
  std::vector<Run> runs(results.size());
  std::ranges::transform(results, runs.begin(),
                         [place](const Result& result) { return result.runs(place); });
  if (std::ranges::any_of(runs, &Run::has_samples_per_second))
    std::erase_if(runs, std::not_fn(&Run::has_samples_per_second));
  std::vector<const AnyProto*> repeats;
  std::vector<const Run*> by_rate;
  for (const Run& run : runs) repeats.push_back(by_rate.emplace_back(&run));
  std::ranges::sort(by_rate, {}, [](const Run* run) { return SampleRate(*run); });
  Run pooled = *by_rate[by_rate.size() / 2];
  PoolRanges(repeats, pooled);
  pooled.clear_timeline();
  pooled.clear_usage();
  pooled.clear_series();
  for (const Run& run : runs) pooled.mutable_series()->MergeFrom(run.series());
  return pooled;
}

}  // namespace feedbench::bench
