// Options and help, derived from the `setting` annotations of proto messages.

#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include <google/protobuf/message.h>

#include "common/settings.h"
#include "common/status.h"

namespace feedbench {

struct Syntax {
  // As in `feedbench COMMAND`.
  std::string command;
  std::string summary;
  std::string example;
  // The messages whose fields are its options.
  std::vector<const google::protobuf::Descriptor*> settings;
  bool takes_scenario = false;
  // If it takes results in place of a scenario, their help.
  std::string files;
};

class Arguments {
 public:
  // `words` follow the command's name.
  static StatusOr<Arguments> Parse(const Syntax& syntax, std::span<const std::string> words);

  // If set, the user asked for this text and nothing else.
  const std::optional<std::string>& help() const { return help_; }

  // The file or name given without an option, or empty.
  const std::string& scenario() const { return scenario_; }

  const std::vector<std::string>& files() const { return files_; }

  // The options that belong to a message of this type.
  std::vector<Assignment> For(const google::protobuf::Message& message) const;

  // A message that holds its defaults and the options given.
  template <typename Options>
  StatusOr<Options> Get() const {
    Options options;
    ApplyPresets(options);
    RETURN_IF_ERROR(ApplySettings(For(options), options));
    return options;
  }

 private:
  struct Option {
    const google::protobuf::FieldDescriptor* field;
    Assignment assignment;
  };

  std::optional<std::string> help_;
  std::string scenario_;
  std::vector<std::string> files_;
  std::vector<Option> options_;
};

// The options that give `command` what it takes of `message`: texts, lists of texts, flags and
// counts.
std::vector<std::string> AsOptions(const google::protobuf::Message& message,
                                   std::string_view command);

}  // namespace feedbench
