#include "pipeline/storage/s3/credentials.h"

#include <algorithm>

#include "common/text.h"
#include "pipeline/storage/s3/credential_services.h"
#include "pipeline/storage/s3/profile.h"

namespace feedbench::pipeline {
namespace {

using Found = StatusOr<std::optional<Credentials>>;

constexpr std::chrono::minutes kRenewalMargin(5);
constexpr std::chrono::seconds kLeastRenewalInterval(1);
constexpr std::chrono::seconds kIntervalAfterFailure(10);
constexpr int kLongestRoleChain = 8;

Found FromVariables() {
  const std::optional<std::string> key_id = Environment("AWS_ACCESS_KEY_ID");
  const std::optional<std::string> secret = Environment("AWS_SECRET_ACCESS_KEY");
  if (!key_id && !secret) return std::nullopt;
  if (!key_id || !secret) {
    return Error(StatusCode::kFailedPrecondition,
                 "only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set");
  }
  return Credentials{std::string(Trim(*key_id)), std::string(Trim(*secret)),
                     std::string(Trim(Environment("AWS_SESSION_TOKEN").value_or(""))),
                     "the environment"};
}

// The profile's own, and not those of a role that it assumes.
Found FromProfileKeys(const Profile& profile) {
  const std::string source = fmt::format("the profile '{}'", Printable(profile.name()));
  if (const std::optional<std::string> key_id = profile.Get("aws_access_key_id")) {
    return Credentials{*key_id, profile.Get("aws_secret_access_key").value_or(""),
                       profile.Get("aws_session_token").value_or(""), source};
  }
  if (const std::optional<std::string> command = profile.Get("credential_process")) {
    return CredentialsFromProcess(*command);
  }
  if (profile.Get("sso_session") || profile.Get("sso_start_url")) {
    return Error(StatusCode::kUnimplemented,
                 "{} uses single sign-on, which is not read\nUse a profile with "
                 "`credential_process = aws configure export-credentials --profile {}`.",
                 source, Printable(profile.name()));
  }
  return std::nullopt;
}

Found FromProfile(const Profile& profile, int depth);

// Those with which a profile assumes its role.
Found RoleSource(const Profile& profile, int depth) {
  const std::string source = profile.Get("credential_source").value_or("");
  if (source == "Environment") return FromVariables();
  if (source == "EcsContainer") return CredentialsFromContainer();
  if (source == "Ec2InstanceMetadata") return CredentialsFromInstance(profile);
  const std::string name = profile.Get("source_profile").value_or(profile.name());
  if (name == profile.name() || depth == kLongestRoleChain) return FromProfileKeys(profile);
  ASSIGN_OR_RETURN(const Profile other, Profile::Named(name));
  return FromProfile(other, depth + 1);
}

Found FromProfile(const Profile& profile, int depth) {
  const std::optional<std::string> role = profile.Get("role_arn");
  if (!role) return FromProfileKeys(profile);
  if (const std::optional<std::string> token_file = profile.Get("web_identity_token_file")) {
    return AssumeRoleWithWebIdentity(profile, *role, *token_file);
  }
  ASSIGN_OR_RETURN(const std::optional<Credentials> source, RoleSource(profile, depth));
  if (source) return AssumeRole(profile, *role, *source);
  return Error(StatusCode::kFailedPrecondition,
               "the profile '{}' has a role_arn, but no credentials to assume it with",
               Printable(profile.name()));
}

Found Search() {
  const auto settled = [](const Found& found) { return !found.ok() || found->has_value(); };
  if (Found found = FromVariables(); settled(found)) return found;
  ASSIGN_OR_RETURN(const Profile profile, Profile::Active());
  const std::optional<std::string> token_file = Environment("AWS_WEB_IDENTITY_TOKEN_FILE");
  if (token_file && !profile.Get("role_arn")) {
    const std::optional<std::string> role = Environment("AWS_ROLE_ARN");
    if (role) return AssumeRoleWithWebIdentity(profile, *role, *token_file);
    return Error(StatusCode::kFailedPrecondition, "AWS_WEB_IDENTITY_TOKEN_FILE needs AWS_ROLE_ARN");
  }
  if (Found found = FromProfile(profile, 0); settled(found)) return found;
  if (Found found = CredentialsFromContainer(); settled(found)) return found;
  return CredentialsFromInstance(profile);
}

Duration TimeLeft(const Credentials& credentials) {
  constexpr double kYearSeconds = 365 * 24 * 3600;
  const double left =
      credentials.expires ? std::difftime(*credentials.expires, std::time(nullptr)) : kYearSeconds;
  return FromSeconds(std::clamp(left, 0.0, kYearSeconds));
}

}  // namespace

CredentialCache& CredentialCache::OfProcess() {
  static CredentialCache cache;
  return cache;
}

StatusOr<std::shared_ptr<const Credentials>> CredentialCache::Get() {
  const std::scoped_lock lock(mutex_);
  if (Now() >= renew_at_) Renew();
  if (status_.ok() || (current_ && TimeLeft(*current_) > Duration(0))) return current_;
  return current_ ? Annotate(status_, "the credentials have expired, and renewing them failed")
                  : status_;
}

bool CredentialCache::Replace(const std::shared_ptr<const Credentials>& refused) {
  const std::scoped_lock lock(mutex_);
  // Every read in flight is refused at once, and one search speaks for them all.
  if (current_ == refused && Now() >= replace_at_) {
    Renew();
    if (current_ == refused) replace_at_ = Now() + kLeastRenewalInterval;
  }
  return current_ != refused;
}

void CredentialCache::Renew() {
  Found found = Search();
  if (found.ok() && !*found && current_) {
    found = Error(StatusCode::kUnauthenticated, "{} no longer gives any", current_->source);
  }
  status_ = found.status();
  if (!found.ok() || !*found) {
    renew_at_ = found.ok() ? Instant::max() : Now() + kIntervalAfterFailure;
    return;
  }
  if (!current_ || *current_ != **found) current_ = std::make_shared<Credentials>(**found);
  const Duration left = TimeLeft(*current_);
  renew_at_ = Now() + std::max<Duration>({left - kRenewalMargin, left / 2, kLeastRenewalInterval});
}

}  // namespace feedbench::pipeline
