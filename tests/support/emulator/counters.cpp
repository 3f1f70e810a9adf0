#include "support/emulator/counters.h"

#include <algorithm>
#include <iomanip>

#include "support/emulator/fault.h"

namespace tilewright::emulator {
namespace {

constexpr int kBanks = 32, kBankBytes = 4;

// The distinct units of `bytes` in which the lanes' accesses begin, in the lanes' own storage.
std::span<uintptr_t> distinct(std::span<uintptr_t> lanes, int bytes) {
  auto end = std::remove(lanes.begin(), lanes.end(), 0);
  for (uintptr_t& address : std::span(lanes.begin(), end)) address /= bytes;
  std::sort(lanes.begin(), end);
  return {lanes.begin(), std::unique(lanes.begin(), end)};
}

// A pass serves 128 bytes: a warp of words, half a warp of 8 bytes or a quarter of 16. It is
// repeated while a bank has another word to give; lanes that want the same word share it.
void count_wavefronts(Request request, int bytes, Counts& counts) {
  const int width = greater(bytes, kBankBytes), lanes = kBanks * kBankBytes / width;
  for (int first = 0; first < kWarp; first += lanes) {
    std::array<int, kBanks> wanted{};
    for (const uintptr_t unit : distinct(std::span(request).subspan(first, lanes), width)) {
      ++wanted[unit % lanes];
    }
    const int passes = std::ranges::max(wanted);
    counts.wavefronts += passes;
    counts.bank_conflicts += greater(passes - 1, 0);
  }
}

}  // namespace

void Counters::note(Access access, Address address, int bytes, Site site) {
  auto& noted = noted_[position.thread / kWarp];
  auto found = std::ranges::find_if(noted, [&](const Instruction& other) {
    return other.site == site && other.access == access && other.bytes == bytes;
  });
  if (found == noted.end()) found = noted.insert(found, {site, access, bytes});
  const int lane = position.thread % kWarp;
  const size_t execution = found->executions[lane]++;
  if (execution == found->requests.size()) found->requests.emplace_back();
  found->requests[execution][lane] = address.bits;
}

void Counters::settle(int warp) {
  for (const Instruction& noted : noted_[warp]) {
    for (const Request& request : noted.requests) {
      charge(noted.access, request, noted.bytes, noted.site);
    }
  }
  noted_[warp].clear();
}

void Counters::charge(Access access, const Request& request, int bytes, Site site) {
  Counts& counts = at(site);
  if (access == Access::shared_read || access == Access::shared_write) {
    return count_wavefronts(request, bytes, counts);
  }
  Request lanes = request;
  const auto sectors = distinct(lanes, kSectorBytes);
  if (access == Access::global_write) {
    counts.sectors_written += std::ssize(sectors);
    return;
  }
  counts.sectors_read += std::ssize(sectors);
  for (const uintptr_t sector : sectors) counts.sectors_fetched += fetched_.insert(sector).second;
}

void Counters::begin_block() {
  fetched_ = {};
  noted_ = {};  // what a block that faulted has left
}

void Counters::add_to(Profile& profile) const {
  for (const auto& [site, counts] : sites_) profile.sites[site] += counts;
}

Counts& Counts::operator+=(const Counts& other) {
  sectors_read += other.sectors_read;
  sectors_written += other.sectors_written;
  sectors_fetched += other.sectors_fetched;
  wavefronts += other.wavefronts;
  bank_conflicts += other.bank_conflicts;
  mmas += other.mmas;
  barriers += other.barriers;
  return *this;
}

Counts Profile::total() const {
  Counts sum;
  for (const auto& [site, counts] : sites) sum += counts;
  return sum;
}

Counts Profile::in(std::string_view text) const {
  Counts sum;
  bool found = false;
  for (const auto& [site, counts] : sites) {
    if ((site.first + ':' + std::to_string(site.second)).find(text) == std::string::npos) continue;
    sum += counts;
    found = true;
  }
  if (!found) fail("nothing was counted at ", text);
  return sum;
}

std::ostream& operator<<(std::ostream& stream, const Profile& profile) {
  const auto cells = [&](const auto&... cell) { ((stream << std::setw(11) << cell), ...); };
  const auto row = [&](const Counts& c) {
    cells(c.sectors_read, c.sectors_fetched, c.sectors_written, c.wavefronts, c.bank_conflicts,
          c.mmas, c.barriers);
  };
  stream << profile.launches << " launches, " << profile.allocations << " allocations, "
         << profile.host_waits << " waits of the host\n";
  cells("read", "fetched", "written", "wavefronts", "conflicts", "mmas", "barriers", '\n');
  for (const auto& [site, counts] : profile.sites) {
    row(counts);
    stream << "  " << site.first.substr(site.first.rfind('/') + 1) << ':' << site.second << '\n';
  }
  row(profile.total());
  return stream << "  in all\n";
}

}  // namespace tilewright::emulator
