// What is growing in a run, and the one finding that says so.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "judge/gauges.h"
#include "judge/suspects.h"

namespace tern::analysis {

class Growth {
 public:
  Growth(const Gauges& gauges, const Suspects& suspects);

  // Growth that is a leak beyond doubt.
  std::optional<v1::Finding> leak() const;
  // Any growth of at least that many bytes, however short, to explain a limit that has been reached.
  std::optional<v1::Finding> climb(double least) const;

  // What is rising but is not known to be a leak, as a sentence. Empty if nothing is.
  std::string unsettled() const;
  // Whether something is rising that shows no sign of levelling off.
  bool may_leak() const;

  // What has just fallen by so much that a leak would not show, as a sentence. Empty if nothing has.
  const std::string& upheaval() const { return upheaval_; }

  // Whether any figure is rising at all, whatever the reason.
  bool is_restless() const { return is_restless_; }
  // As that, of the managed heap alone.
  bool is_heap_restless() const { return std::ranges::count(growers_, v1::Finding::GROWING_HEAP, &Grower::kind) != 0; }

  // In bytes a second, as in Trend.
  double bound() const { return bound_; }
  double best_bound() const { return best_bound_; }
  // A leak of this many bytes a second would be a rise by now.
  double smallest_leak() const;

  void set_rates(v1::Diagnosis& diagnosis) const;

 private:
  // What else a rise may be.
  enum class Doubt : uint8_t { none, garbage, agent, buffer, chance };

  struct Grower {
    v1::Finding::Kind kind;
    Rise rise;
    Doubt doubt = Doubt::none;

    bool is_proven() const { return doubt == Doubt::none; }
    bool is_leak() const { return rise.is_steady && is_proven(); }
  };

  Grower of_unmanaged(v1::Finding::Kind kind, const Rise& rise, bool is_borne_out = false) const;
  bool is_cleared_by_cycles(const Rise& of_malloc) const;
  Grower of_blocks(const Rise& rise, bool is_borne_out) const;
  std::optional<Grower> of_malloc(const Rise& rise) const;
  std::optional<Grower> of_largest_part(const Rise& of_all) const;
  void add_unmanaged(const std::optional<Rise>& malloc, const std::optional<Rise>& mapped,
                     const std::optional<Rise>& all, std::vector<Grower>& growers) const;
  static void add(const std::optional<Grower>& grower, std::vector<Grower>& growers);
  void add_hidden(v1::Finding::Kind kind, Memory memory);
  v1::Finding describe(std::vector<Grower> growers) const;

  const Gauges& gauges_;
  const Suspects& suspects_;
  std::vector<Grower> growers_;
  std::string upheaval_;
  bool is_restless_ = false;
  double jump_ = 0;
  double bound_ = 0;
  double best_bound_ = 0;
};

}  // namespace tern::analysis
