// Fills proto messages from text, as their fields' `setting` annotations describe. Scenario files
// and the command line both come through here.

#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <google/protobuf/message.h>

#include "common/status.h"
#include "protos/setting.pb.h"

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

using Field = google::protobuf::FieldDescriptor;
using Fields = std::vector<const Field*>;

const Setting& RulesOf(const Field& field);

// The name that users know a field by: `batch_size`, or `step` for `step_seconds`.
std::string SettingKey(const Field& field);

// `--batch-size`.
std::string OptionName(const Field& field);

// A message's own settings, and those of its groups.
Fields SettingsOf(const google::protobuf::Descriptor& message);

// `key` is as an Assignment has it. For a part of a setting, this gives the whole.
StatusOr<const Field*> FindSetting(std::string_view key, const Fields& among);

// The message that has `field`: `message` itself, or one of its groups.
const google::protobuf::Message& GroupOf(const google::protobuf::Message& message,
                                         const Field& field);

// Whether any of them sets `key`, or a part of it.
bool Gives(std::span<const Assignment> assignments, std::string_view key);

// Gives the settings their defaults.
void ApplyPresets(google::protobuf::Message& message);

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

// Refuses a setting that is given without one that it `needs`. The message must have no groups.
Status CheckNeeds(const google::protobuf::Message& message);

// Replaces a leading `~` with the user's home folder.
std::string ExpandHome(std::string_view path);

}  // namespace feedbench
