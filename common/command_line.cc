#include "common/command_line.h"

#include <algorithm>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <google/protobuf/reflection.h>

#include "common/text.h"
#include "protos/setting.pb.h"

namespace feedbench {
namespace {

using Field = google::protobuf::FieldDescriptor;

constexpr std::string_view kNegated = "{false}";

std::string OptionName(const Field& field) {
  std::string name = "--" + SettingKey(field);
  std::ranges::replace(name, '_', '-');
  return name;
}

std::string Placeholder(const Field& field, const Setting& rules) {
  if (!rules.placeholder().empty()) return rules.placeholder();
  if (!rules.choices().empty()) {
    const std::vector<std::string> choices(rules.choices().begin(), rules.choices().end());
    return Join(choices, field.is_repeated() ? "," : "|");
  }
  if (field.cpp_type() == Field::CPPTYPE_MESSAGE) return "KEY=VALUE,...";
  if (field.name().ends_with("_seconds")) return "TIME";
  return fmt::format("{}{}", field.name().ends_with("_bytes") ? "SIZE" : "N",
                     field.is_repeated() ? ",..." : "");
}

CLI::Option* Declare(const Field& field, std::string_view command, CLI::App& app) {
  const Setting& rules = field.options().GetExtension(setting);
  const std::string name = OptionName(field);
  const std::string preset = PresetFor(command, field);
  const std::string help = rules.help() + (preset.empty() ? "" : ". Default: " + preset);
  if (field.cpp_type() == Field::CPPTYPE_BOOL) {
    const std::string negation = ",--no-" + name.substr(2) + std::string(kNegated);
    return app.add_flag(rules.preset() == "true" ? name + negation : name, help);
  }
  const char* more = TakesList(command, field) ? ",..." : "";
  return app.add_option(name)
      ->description(help)
      ->type_name(Placeholder(field, rules) + more)
      ->take_all();
}

Status RefuseExtra(const std::string& word, const CLI::App& app) {
  if (!word.starts_with('-'))
    return UsageError("unexpected argument '{}'\nIf a pattern gave it, put that in quotes.",
                      Printable(word));
  const std::string given = word.substr(0, word.find('='));
  std::vector<std::string> names;
  for (const CLI::Option* option : app.get_options()) {
    for (const std::string& name : option->get_lnames()) names.push_back("--" + name);
  }
  const std::optional<std::string> nearest = Nearest(given, names);
  return UsageError("unknown option {}{}\nSee `{} --help`.", Printable(given),
                    nearest ? fmt::format("; did you mean {}?", *nearest) : "", app.get_name());
}

}  // namespace

StatusOr<Arguments> Arguments::Parse(const Syntax& syntax, std::span<const std::string> words) {
  Arguments arguments;
  CLI::App app(syntax.summary, "feedbench " + syntax.command);
  app.allow_extras()->footer("Example:\n  " + syntax.example)->get_formatter()->column_width(34);
  if (syntax.takes_scenario) {
    app.add_option("SCENARIO", arguments.scenario_,
                   "A YAML file or a shipped scenario's name; options override it")
        ->type_name("");
  }
  if (!syntax.files.empty())
    app.add_option("RESULT", arguments.files_, syntax.files)->type_name("");
  std::vector<std::pair<const Field*, const CLI::Option*>> declared;
  for (const google::protobuf::Descriptor* message : syntax.settings) {
    for (int i = 0; i < message->field_count(); ++i) {
      const Field* field = message->field(i);
      if (!CommandTakes(syntax.command, *field)) continue;
      declared.emplace_back(field, Declare(*field, syntax.command, app));
    }
  }

  try {
    app.parse(std::vector<std::string>(words.rbegin(), words.rend()));
  } catch (const CLI::CallForHelp&) {
    std::string& help = arguments.help_.emplace(app.help());
    // CLI11 shows how a negated flag was declared.
    if (const size_t at = help.find(kNegated); at != std::string::npos) {
      help.replace(at, kNegated.size(), kNegated.size(), ' ');
    }
    return arguments;
  } catch (const CLI::Error& error) {
    return UsageError("{}", error.what());
  }
  if (!app.remaining().empty()) return RefuseExtra(app.remaining().front(), app);

  for (const auto& [field, option] : declared) {
    if (option->count() == 0) continue;
    std::vector<std::string> values = option->results();
    // An empty value is most often an unset shell variable, which must not select the default.
    if (values.back().empty()) return UsageError("{} has an empty value", OptionName(*field));
    if (!field->is_repeated()) values = {values.back()};
    arguments.options_.push_back({field, {SettingKey(*field), values, OptionName(*field)}});
  }
  return arguments;
}

std::vector<Assignment> Arguments::For(const google::protobuf::Message& message) const {
  std::vector<Assignment> assignments;
  for (const Option& option : options_) {
    if (option.field->containing_type() == message.GetDescriptor()) {
      assignments.push_back(option.assignment);
    }
  }
  return assignments;
}

std::vector<std::string> AsOptions(const google::protobuf::Message& message,
                                   std::string_view command) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const Field*> fields;
  reflection.ListFields(message, &fields);
  std::vector<std::string> words;
  for (const Field* field : fields) {
    if (!CommandTakes(command, *field)) continue;
    const auto add = [&](const auto& value) {
      words.push_back(fmt::format("{}={}", OptionName(*field), value));
    };
    if (field->is_repeated()) {
      for (const std::string& value : reflection.GetRepeatedFieldRef<std::string>(message, field)) {
        add(value);
      }
    } else if (field->cpp_type() == Field::CPPTYPE_STRING) {
      add(reflection.GetString(message, field));
    } else if (field->cpp_type() == Field::CPPTYPE_BOOL) {
      add(reflection.GetBool(message, field));
    } else {
      add(reflection.GetUInt32(message, field));
    }
  }
  return words;
}

}  // namespace feedbench
