#include "bench/analysis/figures.h"

#include <algorithm>

#include "bench/analysis/range.h"
#include "common/text.h"
#include "common/units.h"

namespace feedbench {
namespace {

using ProtoField = google::protobuf::FieldDescriptor;
using AnyProto = google::protobuf::Message;

bool IsStages(const ProtoField& field) { return field.message_type() == Stage::descriptor(); }

std::optional<double> NumberIn(const AnyProto& message, const ProtoField& field) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  switch (field.cpp_type()) {
    case ProtoField::CPPTYPE_DOUBLE:
      return reflection.GetDouble(message, &field);
    case ProtoField::CPPTYPE_UINT32:
      return reflection.GetUInt32(message, &field);
    case ProtoField::CPPTYPE_BOOL:
      return reflection.GetBool(message, &field) ? 1 : 0;
    default:
      return std::nullopt;
  }
}

void Flatten(const AnyProto& message, const std::string& prefix,
             std::vector<NamedFigure>& figures) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const ProtoField& field = *message.GetDescriptor()->field(i);
    const std::string name = prefix + field.name();
    if (IsStages(field)) {
      for (const Stage& stage : static_cast<const Run&>(message).stages())
        Flatten(stage, fmt::format("{}.{}.", name, stage.name()), figures);
    }
    if (field.is_repeated() || (field.has_presence() && !reflection.HasField(message, &field)))
      continue;
    if (field.cpp_type() == ProtoField::CPPTYPE_MESSAGE) {
      Flatten(reflection.GetMessage(message, &field), name + ".", figures);
    } else if (field.cpp_type() != ProtoField::CPPTYPE_STRING) {
      figures.push_back({name, NumberIn(message, field)});
    } else if (prefix.empty() || field.name() != "name") {
      figures.push_back({name, std::nullopt, reflection.GetString(message, &field)});
    }
  }
}

// In full: a range alone stands for its median.
StatusOr<std::string> ResolveFigure(const std::vector<std::string_view>& parts) {
  const google::protobuf::Descriptor* type = Run::descriptor();
  std::vector<std::string> names;
  for (size_t i = 0; i < parts.size() || type != nullptr; ++i) {
    if (type == nullptr) return UsageError("{} has no parts", Join(names, "."));
    std::vector<std::string> valid;
    for (int f = 0; f < type->field_count(); ++f) {
      const ProtoField& field = *type->field(f);
      if (IsStages(field) ||
          (!field.is_repeated() && field.cpp_type() != ProtoField::CPPTYPE_STRING))
        valid.push_back(field.name());
    }
    if (i >= parts.size() && type != Range::descriptor())
      return UsageError("{} needs one of {}", Join(names, "."), JoinWords(valid, "or"));
    const std::string& name = names.emplace_back(i < parts.size() ? NormalKey(parts[i]) : "median");
    if (std::ranges::count(valid, name) == 0) return Unknown("figure", name, valid);
    type = type->FindFieldByName(name)->message_type();
    if (type != Stage::descriptor()) continue;
    const std::vector<std::string> stages = {"storage", "decode", "network", "feed", "step"};
    const std::string& stage = names.emplace_back(++i < parts.size() ? NormalKey(parts[i]) : "");
    if (std::ranges::count(stages, stage) == 0) return Unknown("stage", stage, stages);
  }
  return Join(names, ".");
}

// The place of the colon or dot after the run's name, or npos if `path` is only a figure. A name
// that has dots of its own needs the colon.
size_t EndOfRunName(std::string_view path) {
  if (const size_t colon = path.rfind(':'); colon != std::string_view::npos) return colon;
  const size_t dot = path.find('.');
  if (dot == std::string_view::npos) return dot;
  const std::string_view first = path.substr(0, dot);
  if (first == "local" || first == "remote") return dot;
  // Any other word may be a misspelt figure, and is taken for that unless a figure follows it.
  const bool named = Run::descriptor()->FindFieldByName(NormalKey(first)) == nullptr &&
                     ResolveFigure(Split(path.substr(dot + 1), '.')).ok();
  return named ? dot : std::string_view::npos;
}

enum class Unit { kNone, kSeconds, kBytes, kRate, kShare };

Unit UnitOf(std::string_view name) {
  const auto has = [name](std::string_view word) {
    return name.find(word) != std::string_view::npos;
  };
  return has("bytes_per_second")                                                  ? Unit::kRate
         : has("_seconds")                                                        ? Unit::kSeconds
         : has("_bytes")                                                          ? Unit::kBytes
         : has("utilization") || has("share") || has("stalled") || has("lost_to") ? Unit::kShare
                                                                                  : Unit::kNone;
}

// A bare number is in the result's own unit.
StatusOr<double> ParseBound(std::string_view text, Unit unit) {
  if (const StatusOr<double> bare = ParseNumber(text); bare.ok() || unit == Unit::kNone)
    return bare;
  if (unit != Unit::kShare)
    return unit == Unit::kRate    ? ParseRate(text)
           : unit == Unit::kBytes ? ParseBytes(text)
                                  : ParseSeconds(text);
  ASSIGN_OR_RETURN(const double percent, ParseNumber(text.substr(0, text.rfind('%'))));
  return percent / 100;
}

// In a sweep, "remote" stands for all its points.
bool Covers(const Requirement& requirement, const Run& run) {
  return requirement.run.empty() || run.name() == requirement.run ||
         run.name().starts_with(requirement.run + " ");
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
  std::vector<const ProtoField*> fields;
  reflection.ListFields(pooled, &fields);
  for (const ProtoField* field : fields) {
    if (field->cpp_type() != ProtoField::CPPTYPE_MESSAGE ||
        (field->is_repeated() && !IsStages(*field)))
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

std::string FormatFigure(std::string_view name, double value) {
  switch (UnitOf(name)) {
    case Unit::kRate:
      return FormatBytes(value) + "/s";
    case Unit::kSeconds:
      return FormatSeconds(value);
    case Unit::kBytes:
      return FormatBytes(value);
    case Unit::kShare:
      return fmt::format("{:.1f}%", 100 * value);
    default:
      return FormatNumber(value);
  }
}

StatusOr<Requirement> Requirement::Parse(std::string_view text) {
  const size_t sign = text.find_first_of("<>");
  if (sign == std::string_view::npos) {
    return UsageError(
        "'{}' is not of the form [RUN.]FIGURE>=VALUE, or with >, < or <=\nPut it in quotes, or the "
        "shell takes the sign.",
        text);
  }
  Requirement requirement{.text = std::string(text),
                          .floor = text[sign] == '>',
                          .strict = !text.substr(sign + 1).starts_with('=')};
  std::string_view path = Trim(text.substr(0, sign));
  if (const size_t end = EndOfRunName(path); end != std::string_view::npos) {
    requirement.run = path.substr(0, end);
    path.remove_prefix(end + 1);
  }
  ASSIGN_OR_RETURN(requirement.figure, ResolveFigure(Split(path, '.')));
  ASSIGN_OR_RETURN(requirement.bound, ParseBound(text.substr(sign + (requirement.strict ? 1 : 2)),
                                                 UnitOf(requirement.figure)));
  return requirement;
}

Status CheckRequirements(const std::vector<Requirement>& requirements, const Result& result) {
  std::vector<std::string> misses;
  std::vector<std::string> unknown;
  for (const Requirement& wanted : requirements) {
    bool measured = false;
    bool unmeasured = false;
    for (const Run& run : result.runs()) {
      // A point that failed has no mode in its name.
      unmeasured |= run.has_failure();
      if (!Covers(wanted, run)) continue;
      unmeasured |= !run.has_samples_per_second();
      const std::vector<NamedFigure> figures = FiguresOf(run);
      const auto found = std::ranges::find(figures, wanted.figure, &NamedFigure::name);
      if (found == figures.end()) continue;
      measured = true;
      const double margin = (*found->number - wanted.bound) * (wanted.floor ? 1 : -1);
      if (margin > 0 || (margin == 0 && !wanted.strict)) continue;
      misses.push_back(fmt::format("{} is missed: it is {} in the run '{}'", wanted.text,
                                   FormatFigure(wanted.figure, *found->number), run.name()));
    }
    if (!measured || unmeasured)
      unknown.push_back(wanted.text + " cannot be checked: that was not measured");
  }
  if (!misses.empty()) return FallShort(Shortfall::kMissed, Join(misses, "\n"));
  return unknown.empty() ? Status() : FallShort(Shortfall::kInconclusive, Join(unknown, "\n"));
}

Run PoolRepeats(std::vector<Run> runs) {
  if (std::ranges::any_of(runs, &Run::has_samples_per_second))
    std::erase_if(runs, std::not_fn(&Run::has_samples_per_second));
  std::vector<const AnyProto*> repeats;
  std::vector<const Run*> by_rate;
  for (const Run& run : runs) repeats.push_back(by_rate.emplace_back(&run));
  std::ranges::sort(by_rate, {}, [](const Run* run) { return SampleRate(*run); });
  Run pooled = *by_rate[by_rate.size() / 2];
  PoolRanges(repeats, pooled);
  pooled.clear_series();
  for (const Run& run : runs) pooled.mutable_series()->MergeFrom(run.series());
  return pooled;
}

}  // namespace feedbench
