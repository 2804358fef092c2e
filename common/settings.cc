#include "common/settings.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "common/text.h"
#include "common/units.h"
#include "protos/setting.pb.h"

namespace feedbench {
namespace {

using Field = google::protobuf::FieldDescriptor;
using Proto = google::protobuf::Message;

constexpr std::string_view kSecondsSuffix = "_seconds";
constexpr std::string_view kRateSuffix = "_bytes_per_second";

const Setting& SettingOf(const Field& field) { return field.options().GetExtension(setting); }

StatusOr<const Field*> FindField(std::string_view key, const Proto& message) {
  const std::string normal = NormalKey(key);
  std::vector<std::string> keys;
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const Field* field = message.GetDescriptor()->field(i);
    keys.push_back(SettingKey(*field));
    if (normal == keys.back() || normal == field->name()) return field;
  }
  return Unknown("key", key, keys);
}

StatusOr<bool> ParseBool(std::string_view text) {
  const std::string word = Lowercase(Trim(text));
  if (word == "true" || word == "yes" || word == "on" || word == "1") return true;
  if (word == "false" || word == "no" || word == "off" || word == "0") return false;
  return UsageError("'{}' is neither true nor false", Printable(text));
}

StatusOr<std::string> ParseString(std::string_view text, const Field& field) {
  const Setting& rules = SettingOf(field);
  if (Printable(text) != text) return UsageError("'{}' is not plain UTF-8 text", Printable(text));
  if (rules.path()) return ExpandHome(text);
  if (rules.choices().empty()) return std::string(Trim(text));
  const std::vector<std::string> choices(rules.choices().begin(), rules.choices().end());
  const auto chosen = std::ranges::find(choices, NormalKey(text), NormalKey);
  if (chosen == choices.end()) return Unknown("value", text, choices);
  return *chosen;
}

StatusOr<double> ParseQuantity(std::string_view key, std::string_view text, const Field& field) {
  if (field.name().ends_with("_bytes")) return ParseBytes(text);
  if (SettingOf(field).max() > 0 && SettingOf(field).max() <= 1 && Trim(text).ends_with('%')) {
    ASSIGN_OR_RETURN(const double percent, ParseNumber(text.substr(0, text.rfind('%'))));
    return percent / 100;
  }
  const StatusOr<double> bare = ParseNumber(text);
  // The full name gives the unit.
  if (field.name() == SettingKey(field) || (bare.ok() && NormalKey(key) == field.name()))
    return bare;
  if (field.name().ends_with(kRateSuffix)) return ParseRate(text);
  if (field.has_presence() && Lowercase(Trim(text)) == "none") return 0.0;
  return ParseSeconds(text);
}

Status SetNumber(std::string_view key, std::string_view text, const Field& field, Proto& message) {
  const StatusOr<double> parsed = ParseQuantity(key, text, field);
  if (!parsed.ok() && text.find(',') != std::string_view::npos && TakesList("sweep", field))
    return UsageError("{}\nTo measure several values, use `feedbench sweep`.",
                      Message(parsed.status()));
  ASSIGN_OR_RETURN(const double value, parsed);
  const Setting& rules = SettingOf(field);
  const double max = rules.has_max() ? rules.max() : std::numeric_limits<uint32_t>::max();
  if (value < rules.min() || value > max) {
    return UsageError("{} is outside the range from {} to {}{}", Trim(text), rules.min(), max,
                      field.name().ends_with(kSecondsSuffix) ? " s"
                      : field.name().ends_with(kRateSuffix)  ? " B/s"
                      : max == 1 && value > 1 && value <= 100
                          ? fmt::format("\nFor a percentage, write {}%.", value)
                          : "");
  }
  if (field.cpp_type() == Field::CPPTYPE_DOUBLE) {
    message.GetReflection()->SetDouble(&message, &field, value);
  } else if (value == std::floor(value)) {
    using Reflection = google::protobuf::Reflection;
    (message.GetReflection()->*(field.is_repeated() ? &Reflection::AddUInt32
                                                    : &Reflection::SetUInt32))(
        &message, &field, static_cast<uint32_t>(value));
  } else {
    return UsageError("{} is not a whole number", Trim(text));
  }
  return {};
}

std::vector<std::string_view> ListItems(const Assignment& assignment, const Field& field) {
  std::vector<std::string_view> items;
  for (const std::string& value : assignment.values) {
    if (SettingOf(field).path()) {
      items.emplace_back(value);
    } else {
      std::ranges::copy(Split(value, ','), std::back_inserter(items));
    }
  }
  return items;
}

Status SetNested(const Assignment& assignment, const Field& field, Proto& message) {
  std::vector<Assignment> parts;
  for (const std::string_view item : ListItems(assignment, field)) {
    const size_t equals = item.find('=');
    if (equals == std::string_view::npos &&
        item.find_first_of("0123456789") == std::string_view::npos &&
        field.message_type()->FindFieldByName("profile") != nullptr) {
      parts.push_back({"profile", {std::string(item)}, "profile"});
      continue;
    }
    if (equals == std::string_view::npos && !parts.empty()) {
      return UsageError("'{}' has no key\nWhere a key takes several values, write {}=A/B.",
                        Printable(item), parts.back().origin);
    }
    if (equals == std::string_view::npos) {
      return UsageError("'{}' is not of the form {}=VALUE", Printable(item),
                        SettingKey(*field.message_type()->field(0)));
    }
    const std::string key(Trim(item.substr(0, equals)));
    parts.push_back({key, {std::string(item.substr(equals + 1))}, Printable(key)});
  }
  return ApplySettings(parts, *message.GetReflection()->MutableMessage(&message, &field));
}

// Of a nested message, whose other parts stay as they are.
Status SetPart(const Assignment& assignment, Proto& message) {
  const size_t dot = assignment.key.find('.');
  const StatusOr<const Field*> field = FindField(assignment.key.substr(0, dot), message);
  RETURN_IF_ERROR(Annotate(field.status(), assignment.origin));
  if ((*field)->message_type() == nullptr)
    return UsageError("{}: {} has no parts", assignment.origin, SettingKey(**field));
  const Assignment part{assignment.key.substr(dot + 1), assignment.values, assignment.origin};
  return ApplySettings({&part, 1}, *message.GetReflection()->MutableMessage(&message, *field));
}

Status SetField(const Assignment& assignment, const Field& field, Proto& message) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  reflection.ClearField(&message, &field);
  if (field.cpp_type() == Field::CPPTYPE_MESSAGE) return SetNested(assignment, field, message);
  if (field.is_repeated()) {
    for (const std::string_view item : ListItems(assignment, field)) {
      if (field.cpp_type() != Field::CPPTYPE_STRING) {
        RETURN_IF_ERROR(SetNumber(assignment.key, item, field, message));
        continue;
      }
      ASSIGN_OR_RETURN(std::string value, ParseString(item, field));
      reflection.AddString(&message, &field, std::move(value));
    }
    return {};
  }
  if (assignment.values.size() != 1 && !SettingOf(field).joined()) {
    return UsageError("takes one value");
  }
  const std::string text = Join(assignment.values, ",");
  if (field.cpp_type() == Field::CPPTYPE_BOOL) {
    ASSIGN_OR_RETURN(const bool value, ParseBool(text));
    reflection.SetBool(&message, &field, value);
  } else if (field.cpp_type() == Field::CPPTYPE_STRING) {
    ASSIGN_OR_RETURN(std::string value, ParseString(text, field));
    reflection.SetString(&message, &field, std::move(value));
  } else {
    return SetNumber(assignment.key, text, field, message);
  }
  return {};
}

}  // namespace

std::string SettingKey(const Field& field) {
  if (!SettingOf(field).key().empty()) return SettingOf(field).key();
  std::string_view name = field.name();
  for (const std::string_view suffix : {kSecondsSuffix, kRateSuffix}) {
    if (name.ends_with(suffix)) name.remove_suffix(suffix.size());
  }
  return std::string(name);
}

bool IsSettingOf(std::string_view command, std::string_view key, const Proto& message) {
  const StatusOr<const Field*> field = FindField(Split(key, '.').front(), message);
  return field.ok() && CommandTakes(command, **field);
}

bool TakesList(std::string_view command, const Field& field) {
  const Setting& rules = SettingOf(field);
  if (command != "sweep" && command != "peers") return command == "net" && rules.swept();
  return field.containing_type()->name() == "Scenario" && !field.is_repeated() && !rules.joined() &&
         (!rules.path() || field.name() == "model") && field.cpp_type() != Field::CPPTYPE_MESSAGE &&
         field.cpp_type() != Field::CPPTYPE_BOOL;
}

bool TakesList(std::string_view command, std::string_view key, const Proto& message) {
  const StatusOr<const Field*> field = FindField(key, message);
  return field.ok() && TakesList(command, **field);
}

bool Gives(std::span<const Assignment> assignments, std::string_view key) {
  return std::ranges::any_of(assignments, [&](const Assignment& given) {
    return NormalKey(Split(given.key, '.').front()) == key;
  });
}

bool CommandTakes(std::string_view command, const Field& field) {
  const auto& commands = SettingOf(field).commands();
  const auto lists = [&](std::string_view name) {
    return std::find(commands.begin(), commands.end(), name) != commands.end();
  };
  // These vary or check a run, and so take its scenario.
  const bool varies_run = command == "sweep" || command == "tune" || command == "plan" ||
                          command == "validate" || command == "doctor" || command == "gpu-check" ||
                          (command == "peers" && !SettingOf(field).unshared());
  return commands.empty() || lists(command) ||
         (varies_run && field.containing_type()->name() == "Scenario" && lists("run"));
}

void ApplyPresets(Proto& message, std::string_view sparing) {
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const Field& field = *message.GetDescriptor()->field(i);
    // If what the user chose from a oneof has just been cleared, its default applies again.
    const auto* oneof = field.real_containing_oneof();
    const bool vacant = oneof != nullptr && !message.GetReflection()->HasOneof(message, oneof);
    if (!sparing.empty() && CommandTakes(sparing, field) && !vacant) continue;
    message.GetReflection()->ClearField(&message, &field);
    const std::string& preset = SettingOf(field).preset();
    if (preset.empty()) continue;
    // A test holds every preset to its field's rules.
    SetField({.values = {preset}}, field, message).IgnoreError();
  }
}

void ApplyOwnPresets(std::string_view command, Proto& message) {
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const Field& field = *message.GetDescriptor()->field(i);
    const std::string preset = PresetFor(command, field);
    if (!preset.empty() && preset != SettingOf(field).preset())
      SetField({.values = {preset}}, field, message).IgnoreError();
  }
}

std::string PresetFor(std::string_view command, const Field& field) {
  const Setting& rules = SettingOf(field);
  const auto own = rules.preset_for().find(std::string(command));
  return own != rules.preset_for().end() ? own->second : rules.preset();
}

Status ApplySettings(std::span<const Assignment> assignments, Proto& message) {
  // By field, or by oneof for the fields that exclude each other.
  std::map<std::string, const Assignment*> seen;
  for (const Assignment& assignment : assignments) {
    if (assignment.key.find('.') != std::string::npos) {
      RETURN_IF_ERROR(SetPart(assignment, message));
      continue;
    }
    const StatusOr<const Field*> field = FindField(assignment.key, message);
    if (!field.ok()) return Annotate(field.status(), assignment.origin);
    const auto* oneof = (*field)->real_containing_oneof();
    const auto [earlier, fresh] =
        seen.emplace(oneof != nullptr ? oneof->name() : (*field)->name(), &assignment);
    if (!fresh && assignment.origin == earlier->second->origin)
      return UsageError("{} is given twice", assignment.origin);
    if (!fresh) {
      return UsageError("{} conflicts with {}; give one of them", assignment.origin,
                        earlier->second->origin);
    }
    RETURN_IF_ERROR(Annotate(SetField(assignment, **field, message), assignment.origin));
  }
  return {};
}

std::string ExpandHome(std::string_view path) {
  const std::optional<std::string> home = Environment("HOME");
  if (home && (path == "~" || path.starts_with("~/"))) return *home + std::string(path.substr(1));
  return std::string(path);
}

}  // namespace feedbench
