#include <functional>
#include <memory>

#include "bench/cli/command.h"
#include "bench/document/document.h"
#include "bench/harness/repeats.h"
#include "protos/options.pb.h"
#include "tests/fixtures.h"

namespace feedbench::bench {
namespace {

using testing::HasSubstr;
using testing::Not;

std::string HelpOf(const Command& command, const std::string& option) {
  return Must(Arguments::Parse(command.syntax, std::vector{option})).help().value_or("");
}

TEST(CommandsTest, EveryOptionHasHelpAndAValidDefault) {
  google::protobuf::MessageFactory& messages =
      *google::protobuf::MessageFactory::generated_factory();
  Fields fields = AllOf<ServeOptions>();
  for (const Command& command : Commands()) {
    fields = fields + command.syntax.options;
    for (const auto& [key, preset] : command.syntax.presets) {
      Scenario scenario;
      EXPECT_EQ(preset.empty() ? Status() : ApplySettings({{{key, {preset}}}}, scenario), Status());
    }
  }
  for (const Field* field : fields) {
    const Setting& rules = RulesOf(*field);
    EXPECT_NE(rules.help(), "") << field->full_name();
    if (rules.preset().empty()) continue;
    const std::unique_ptr<google::protobuf::Message> message(
        messages.GetPrototype(field->containing_type())->New());
    EXPECT_EQ(ApplySettings({{{SettingKey(*field), {rules.preset()}}}}, *message), Status());
  }
}

TEST(CommandsTest, HelpShowsAFewOptionsAndHelpAllShowsEveryOne) {
  constexpr int kMostShown = 15;
  for (const Command& command : Commands()) {
    SCOPED_TRACE(command.syntax.command);
    const std::string usual = HelpOf(command, "--help");
    const std::string all = HelpOf(command, "--help-all");
    int shown = 0;
    for (const Field* field : command.syntax.options) {
      EXPECT_THAT(all, HasSubstr("\n  " + OptionName(*field)));
      shown += usual.find("\n  " + OptionName(*field) + " ") != std::string::npos ? 1 : 0;
    }
    EXPECT_LE(shown, kMostShown);
    for (const std::string& key : command.syntax.common)
      EXPECT_TRUE(FindSetting(key, command.syntax.options).ok()) << key;
  }
}

TEST(CommandsTest, AResultOfAnUnknownCommandStillShowsItsRunsAndItsVerdict) {
  const std::string text = RenderText(Present(FromText<Result>(
      R"(command: "later" verdict: "It holds." runs { name: "only" samples_per_second { median: 123 values: 123 } })")));
  EXPECT_THAT(text, HasSubstr("only         123"));
  EXPECT_THAT(text, testing::EndsWith("It holds.\n"));
}

TEST(DocumentTest, EveryRendererShowsTheTablesNotesAndWarningsAndKeepsMarkupAsText) {
  Document document{.title = "t",
                    .conditions = {"condition"},
                    .notes = {{"assumed", "note"}},
                    .verdict = "verdict <b>\x1b[2J",
                    .warnings = {"caution"}};
  document.Add("Figures", {{{"run", "rate"}, {"row|one", "42"}}});
  document.Add("Nothing", {{{"lonely heading"}}});
  const std::string markdown = RenderMarkdown(document);
  const std::string page = RenderPage({document});
  for (const std::string& text : {RenderText(document), markdown, page}) {
    for (const char* part : {"condition", "note", "verdict", "caution", "42"})
      EXPECT_THAT(text, HasSubstr(part));
    EXPECT_THAT(text, Not(HasSubstr("lonely")));
    EXPECT_THAT(text, Not(HasSubstr("\x1b")));
  }
  EXPECT_THAT(markdown, HasSubstr("| row\\|one | 42 |"));
  EXPECT_THAT(page, HasSubstr("verdict &#60;b&#62;"));
}

TEST(RepeatsTest, TheFirstRepeatsTimeStandsForEachUnlessAnotherIsExpected) {
  SimulatedTime time;
  Repeats repeats(3, Repeats::Display::kProgressBar, time);
  repeats.Add("slower each time", [&] {
    time.Advance(std::chrono::seconds(2 + repeats.repeat()));
    return Status();
  });
  Result result;
  ASSERT_EQ(repeats.Run(result), Status());
  EXPECT_EQ(result.expected_seconds(), 6);
  EXPECT_EQ(result.took_seconds(), 9);
}

TEST(RepeatsTest, EveryOtherRepeatGoesBackwardsAndAFailureEndsThem) {
  std::string order;
  Repeats repeats(4, Repeats::Display::kProgressBar);
  const auto note = [&order](char name) {
    order += name;
    return order.size() < 8 ? Status() : absl::UnavailableError("gone");
  };
  repeats.Add("a", std::bind_front(note, 'a'));
  repeats.Add("b", std::bind_front(note, 'b'));
  repeats.Add("once", std::bind_front(note, 'c'), /*most=*/1);
  Result result;
  EXPECT_THAT(repeats.Run(result), FailsWith("gone"));
  EXPECT_EQ(order, "abcbaabb");
  EXPECT_TRUE(result.partial());
}

}  // namespace

}  // namespace feedbench::bench
