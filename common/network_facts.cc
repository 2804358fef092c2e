#include "common/network_facts.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <memory>

#include "common/machine.h"
#include "common/text.h"

namespace feedbench {
namespace {

std::vector<std::string_view> Words(std::string_view line) {
  std::vector<std::string_view> words = Split(line, line.find('\t') != line.npos ? '\t' : ' ');
  std::erase(words, "");
  return words;
}

// The last of "LEAST USUAL MOST".
double MostOf(std::string_view setting) {
  const std::string text = KernelFile(fmt::format("/proc/sys/net/ipv4/{}", setting));
  return text.empty() ? 0 : ParseInteger<uint32_t>(Words(text).back()).value_or(0);
}

// Empty if there is no route.
std::string InterfaceTo(const Address& peer) {
  const std::string source = SourceHost(peer).value_or("");
  ifaddrs* first = nullptr;
  if (source.empty() || getifaddrs(&first) != 0) return "";
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> list(first, freeifaddrs);
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr != nullptr && NumericHost(*entry->ifa_addr) == source) {
      return entry->ifa_name;
    }
  }
  return "";
}

void AddCores(HostCounters& counters) {
  const std::vector<uint32_t> allowed = AllowedCpus();
  const std::string table = KernelFile("/proc/stat");
  for (const std::string_view line : Split(table, '\n')) {
    // "cpuN user nice system idle iowait irq softirq steal", and then parts of the first two.
    const std::vector<std::string_view> words = Words(line);
    if (words.size() < 9 || !line.starts_with("cpu")) continue;
    const std::optional<uint32_t> cpu = ParseInteger<uint32_t>(words[0].substr(3));
    if (!cpu || !std::ranges::binary_search(allowed, *cpu)) continue;
    uint64_t busy = 0;
    uint64_t idle = 0;
    for (size_t column = 1; column < 9; ++column) {
      (column == 4 || column == 5 ? idle : busy) +=
          ParseInteger<uint64_t>(words[column]).value_or(0);
    }
    counters.add_busy_ticks(busy);
    counters.add_idle_ticks(idle);
  }
}

// The table has a line of names, and then one of values.
void AddSegments(HostCounters& counters) {
  const std::string table = KernelFile("/proc/self/net/snmp");
  std::vector<std::vector<std::string_view>> rows;
  for (const std::string_view line : Split(table, '\n')) {
    if (line.starts_with("Tcp:")) rows.push_back(Words(line));
  }
  if (rows.size() != 2 || rows[0].size() != rows[1].size()) return;
  for (size_t i = 0; i < rows[0].size(); ++i) {
    const uint64_t value = ParseInteger<uint64_t>(rows[1][i]).value_or(0);
    if (rows[0][i] == "OutSegs") counters.set_sent_segments(value);
    if (rows[0][i] == "RetransSegs") counters.set_retransmitted_segments(value);
  }
}

}  // namespace

Network DescribeNetwork(const Address& peer) {
  Network network;
  const std::string algorithm = KernelFile("/proc/sys/net/ipv4/tcp_congestion_control");
  if (!algorithm.empty()) network.set_congestion_control(algorithm);
  if (const double most = MostOf("tcp_wmem"); most > 0) network.set_send_buffer_bytes(most);
  if (const double most = MostOf("tcp_rmem"); most > 0) network.set_receive_buffer_bytes(most);

  const std::string name = InterfaceTo(peer);
  if (name.empty()) return network;
  network.set_interface(Printable(name));
  ifreq request{};
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  const Descriptor handle(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (ioctl(handle.get(), SIOCGIFMTU, &request) == 0) network.set_mtu_bytes(request.ifr_mtu);
  // Loopback has no speed, and most virtual interfaces say -1.
  const std::string speed = KernelFile(fmt::format("/sys/class/net/{}/speed", name));
  if (const uint32_t megabits = ParseInteger<uint32_t>(speed).value_or(0); megabits > 0) {
    network.set_speed_bytes_per_second(megabits * 125e3);
  }
  return network;
}

HostCounters ReadHostCounters() {
  HostCounters counters;
  AddCores(counters);
  AddSegments(counters);
  return counters;
}

}  // namespace feedbench
