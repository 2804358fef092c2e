#include "loader_server/tls_files.h"

#include <condition_variable>
#include <filesystem>
#include <mutex>
#include <utility>

namespace feedbench::loader_server {

StatusOr<std::shared_ptr<TlsFiles>> TlsFiles::Open(const ServeOptions& options, const Log& log) {
  if (options.tls_cert().empty() && options.tls_key().empty()) {
    if (options.tls_client_ca().empty()) return nullptr;
    return UsageError("--tls-client-ca needs --tls-cert and --tls-key");
  }
  ASSIGN_OR_RETURN(MemoryFile identity, MemoryFile::Create("the certificate"));
  ASSIGN_OR_RETURN(MemoryFile authorities, MemoryFile::Create("the authorities"));
  std::shared_ptr<TlsFiles> files(
      new TlsFiles(options, std::move(identity), std::move(authorities)));
  RETURN_IF_ERROR(files->Read().status());
  // A pipe can be read only once.
  for (const std::string& path : {options.tls_cert(), options.tls_key(), options.tls_client_ca()}) {
    if (std::error_code error; !path.empty() && !std::filesystem::is_regular_file(path, error))
      return files;
  }
  files->watcher_ =
      std::jthread([&self = *files, &log](const std::stop_token& stop) { self.Watch(log, stop); });
  return files;
}

StatusOr<bool> TlsFiles::Read() {
  ASSIGN_OR_RETURN(const Identity identity, ReadIdentity(options_.tls_cert(), options_.tls_key()));
  ASSIGN_OR_RETURN(const std::string authorities,
                   ReadAuthorities(options_.tls_client_ca(), "--tls-client-ca"));
  const std::scoped_lock lock(mutex_);
  if (identity.certificate == contents_.identity.certificate &&
      identity.key == contents_.identity.key && authorities == contents_.authorities) {
    return false;
  }
  RETURN_IF_ERROR(identity_.Replace(AsBytes(identity.certificate + "\n" + identity.key)));
  RETURN_IF_ERROR(authorities_.Replace(AsBytes(authorities)));
  contents_ = {identity, authorities};
  return true;
}

TlsFiles::Contents TlsFiles::contents() const {
  const std::scoped_lock lock(mutex_);
  return contents_;
}

void TlsFiles::Watch(const Log& log, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any never;
  for (Status last; !never.wait_for(lock, stop, std::chrono::seconds(1),
                                    [&] { return stop.stop_requested(); });) {
    const StatusOr<bool> renewed = Read();
    if (renewed.value_or(false)) log.Info("certificate_renewed");
    if (std::exchange(last, renewed.status()) != renewed.status() && !renewed.ok())
      log.Warn("certificate_kept", {{"reason", Message(renewed.status())}});
  }
}

}  // namespace feedbench::loader_server
