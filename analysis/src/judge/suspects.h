// Which allocation sites memory grew at, from the agent's survival table.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "judge/trend.h"
#include "tern/analysis/judge.h"

namespace tern::analysis {

struct Suspect {
  // Either may be empty: the type for malloc's blocks, and the site if it has no name.
  std::string type;
  std::string site;
  double bytes = 0;

  // "Session from log_in (main.cc:12)".
  std::string show() const;
};

enum class Memory : uint8_t { managed, malloc, both };

class Suspects {
 public:
  Suspects(const v1::Survival& survival, const SiteNamer& namer) : survival_(survival), namer_(namer) {}

  // Each of these has the most bytes first. What was gained since that time, and has lasted.
  std::vector<Suspect> grown_since(double time, Memory memory) const;
  std::vector<Suspect> largest(Memory memory) const;
  // As grown_since, added up. Where sites also turn over, that is known only roughly. Nothing if it is not sampled.
  struct Gain {
    double least;
    double most;
  };
  std::optional<Gain> gained_since(double time, Memory memory) const;
  // Whether that many bytes, allocated since that time, may well have left too few samples to show.
  bool could_have_missed(double bytes, double since) const;

  // A line of evidence for when those are empty.
  std::string why_none(Memory memory) const;

  // The lines whose goroutines have grown most, and where most block a thread. `bytes` is a number of those.
  std::optional<Suspect> busiest_spawner() const { return busiest(survival_.spawn_sites()); }
  std::optional<Suspect> busiest_blocker() const { return busiest(survival_.blocked_sites()); }

  // The fastest rise of any one site, up to that time. It shows a leak that the swings of other sites hide in the
  // total.
  std::optional<Rise> find_rise(Memory memory, double until) const;

  // These are about malloc's blocks, without the agent's own and without the free slots in their pages.

  // As Trend::bound.
  double malloc_bound() const;
  // The most that malloc's blocks may come to, if they are sampled.
  std::optional<double> malloc_in_use() const;
  // What a full cycle at that time did to its sites, from `since` on. Nothing if they are not sampled.
  struct Clearing {
    double fall = 0;  // From their peaks before it to their low points after.
    double kept = 0;  // By which those low points surely lie above the earlier ones.
  };
  std::optional<Clearing> malloc_clearing(double since, double cycle) const;
  // What its sites held, each at its highest.
  double malloc_peak() const;
  // What is left of the blocks that were allocated at about that time.
  double malloc_born_around(double time) const;

 private:
  using Scored = std::vector<std::pair<double, const v1::Census::Entry*>>;

  struct Change {
    double bytes = 0;
    double error = 0;
  };

  bool is_sampled(Memory memory) const;
  double sample_bytes_after(int first) const;
  Change total_change(int first, Memory memory) const;
  // Less so many standard deviations.
  Scored score_growth(double time, Memory memory, double deviations) const;
  std::vector<Suspect> merge(Scored scored) const;
  std::optional<Suspect> busiest(const google::protobuf::RepeatedPtrField<v1::Census::Entry>& entries) const;
  bool is_of(const v1::Survival::Site& site, Memory memory) const;
  std::optional<Rise> rise_of(const v1::Survival::Site& site, double until) const;
  double time(int index) const;
  // The first that is no earlier, or else the last.
  int index_at(double time) const;

  const v1::Survival& survival_;
  const SiteNamer& namer_;
};

}  // namespace tern::analysis
