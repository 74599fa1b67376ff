#include "accounting/census.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "accounting/frame_places.h"
#include "tern/base/internal/os.h"
#include "tern/heap/sampling.h"
#include "tern/support/text.h"

namespace tern::agent {
namespace {

constexpr size_t kEntries = 12;
// The first few are the allocator's own.
constexpr size_t kFrames = 24;

struct Tally {
  std::string_view type;
  std::span<const uintptr_t> frames;
  double objects = 0;
  double bytes = 0;
};

// By type, and by the bytes of the frames.
using Tallies = std::map<std::pair<std::string_view, std::string_view>, Tally>;

void count(const heap::HeapSite& site, size_t depth, Tallies& tallies) {
  const auto frames = site.stack.frames().first(std::min(site.stack.frames().size(), depth));
  Tally& tally = tallies[{site.stack.label(), {reinterpret_cast<const char*>(frames.data()), frames.size_bytes()}}];
  tally = {site.stack.label(), frames, tally.objects + site.in_use,
           tally.bytes + site.in_use * static_cast<double>(site.size)};
}

std::vector<Tally> largest(const Tallies& tallies) {
  std::vector<Tally> all;
  all.reserve(tallies.size());
  for (const auto& [key, tally] : tallies) all.push_back(tally);
  std::ranges::sort(all, std::greater(), &Tally::bytes);
  all.resize(std::min(all.size(), kEntries));
  return all;
}

}  // namespace

v1::Census take_census() {
  Tallies types;
  Tallies sites;
  heap::for_each_heap_site([&](const heap::HeapSite& site) {
    if (site.in_use <= 0) return;
    count(site, 0, types);
    count(site, kFrames, sites);
  });

  v1::Census census;
  census.set_uptime_ns(base::now() - base::start_time());
  FramePlaces places(*census.mutable_modules());
  const auto fill = [&](const Tally& tally, v1::Census::Entry& entry) {
    entry.set_type(tally.type.empty() ? "malloc" : support::valid_utf8(tally.type));
    entry.set_bytes(std::llround(tally.bytes));
    entry.set_objects(std::llround(tally.objects));
    places.add(tally.frames, entry);
  };
  for (const Tally& tally : largest(types)) fill(tally, *census.add_types());
  for (const Tally& tally : largest(sites)) fill(tally, *census.add_sites());
  return census;
}

}  // namespace tern::agent
