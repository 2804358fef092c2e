// Fills proto messages from text, as their fields' `setting` annotations describe. Scenario files
// and the command line both come through here.

#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <google/protobuf/message.h>

#include "common/status.h"

namespace feedbench {

struct Assignment {
  // In any case, with dashes or underscores. A duration's full field name, `step_seconds`, takes a
  // bare number, so that the scenario in a result can be run again. `link.rtt` sets one part of
  // `link`.
  std::string key;
  // Several only for a list, or for the `key=value` parts of a nested message.
  std::vector<std::string> values;
  // Where the user wrote it, for messages: "--step" or "file.yaml:3: step".
  std::string origin;
};

// The name that users know a field by: `batch_size`, or `step` for `step_seconds`.
std::string SettingKey(const google::protobuf::FieldDescriptor& field);

bool IsSettingOf(std::string_view command, std::string_view key,
                 const google::protobuf::Message& message);

// Whether `command` takes a list of values for it, separated by commas, and measures each.
bool TakesList(std::string_view command, const google::protobuf::FieldDescriptor& field);
bool TakesList(std::string_view command, std::string_view key,
               const google::protobuf::Message& message);

// Whether any of them sets `key`, or a part of it.
bool Gives(std::span<const Assignment> assignments, std::string_view key);

// Whether `command` has an option for `field`.
bool CommandTakes(std::string_view command, const google::protobuf::FieldDescriptor& field);

// Gives the fields their defaults, except those that the command `sparing` takes.
void ApplyPresets(google::protobuf::Message& message, std::string_view sparing = "");

// Gives the fields the defaults that are `command`'s own.
void ApplyOwnPresets(std::string_view command, google::protobuf::Message& message);

// The default of `field` under `command`, as a user would type it. Empty if there is none.
std::string PresetFor(std::string_view command, const google::protobuf::FieldDescriptor& field);

// The defaults, overridden by what `given` holds.
template <typename Options>
Options WithPresets(const Options& given) {
  Options options;
  ApplyPresets(options);
  options.MergeFrom(given);
  return options;
}

// Overrides what `message` holds. The assignments must not contradict one another.
Status ApplySettings(std::span<const Assignment> assignments, google::protobuf::Message& message);

// Replaces a leading `~` with the user's home folder.
std::string ExpandHome(std::string_view path);

}  // namespace feedbench
