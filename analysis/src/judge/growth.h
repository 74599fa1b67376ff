// What is growing in a run, and the one finding that says so.
#pragma once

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

  // Whether any figure is rising at all, whatever the reason.
  bool is_restless() const { return is_restless_; }

  // In bytes a second, as in Trend.
  double bound() const { return bound_; }
  double best_bound() const { return best_bound_; }
  // A leak of this many bytes a second would be a rise by now.
  double smallest_leak() const;

  void set_rates(v1::Diagnosis& diagnosis) const;

 private:
  struct Grower {
    v1::Finding::Kind kind;
    Rise rise;
    // Cycles have shown that it is not garbage.
    bool is_proven;
  };

  bool is_the_programs(const Rise& of_malloc) const;
  void add_unmanaged(std::optional<Rise> of_malloc, const std::optional<Rise>& of_all,
                     std::vector<Grower>& growers) const;
  void add_hidden(v1::Finding::Kind kind, Memory memory);
  v1::Finding describe(std::vector<Grower> growers) const;

  const Gauges& gauges_;
  const Suspects& suspects_;
  std::vector<Grower> growers_;
  bool is_restless_ = false;
  double jump_ = 0;
  double bound_ = 0;
  double best_bound_ = 0;
};

}  // namespace tern::analysis
