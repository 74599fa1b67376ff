// From samples and cycles to what the charts show.
#pragma once

#include <cstdint>

#include "tern/v1/dashboard.pb.h"

namespace tern::dashboards {

// `before` is the run's previous sample, or null.
v1::Point to_point(const v1::Sample* before, const v1::Sample& now);

void add_pause(v1::Point& point, int64_t pause);

// Makes `sum` stand for the time of both. No peak is lost.
void merge(v1::Point& sum, const v1::Point& more);

}  // namespace tern::dashboards
