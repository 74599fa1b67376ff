// What each service of the corpus has, if anything.
#pragma once

#include <cstdint>
#include <string_view>

#include "tern/v1/analysis.pb.h"

namespace corpus {

enum class Program : uint8_t { linked, plain, python, redis };

struct Case {
  Program program;
  std::string_view name;
  // Unspecified for a healthy service.
  tern::v1::Finding::Kind kind = {};
  // A regular expression for the first finding's site. Empty where the fault has no line.
  std::string_view site{};
  // The second at which a healthy service is warm, or a sick one falls ill.
  double since = 0;
  std::string_view environment{};
  bool is_in_short_form = false;
};

using enum Program;
using tern::v1::Finding;

// The judge was developed against these.
inline constexpr Case kCases[] = {
    {.program = linked, .name = "idle", .is_in_short_form = true},
    {.program = linked, .name = "steady"},
    {.program = linked, .name = "trickle"},
    {.program = linked, .name = "filled-cache", .since = 30, .is_in_short_form = true},
    {.program = linked, .name = "random-cache", .since = 75},
    {.program = linked, .name = "sawtooth", .since = 25},
    {.program = linked, .name = "bursts"},
    {.program = linked, .name = "owned-blocks"},
    {.program = linked, .name = "goroutine-waves"},
    {.program = plain, .name = "churn", .is_in_short_form = true},
    {.program = plain, .name = "sawtooth", .since = 30},
    {.program = plain, .name = "lru", .since = 35},
    {.program = python, .name = "python-steady", .since = 20},
    {.program = redis, .name = "redis-bounded", .since = 30},

    {.program = linked, .name = "slow-managed", .kind = Finding::GROWING_HEAP, .site = "keep_records"},
    {.program = linked, .name = "slow-managed-busy", .kind = Finding::GROWING_HEAP, .site = "keep_records"},
    {.program = linked, .name = "slow-malloc", .kind = Finding::GROWING_MALLOC, .site = "lose_blocks"},
    {.program = linked,
     .name = "map-member",
     .kind = Finding::GROWING_HEAP,
     .site = "take_order",
     .is_in_short_form = true},
    {.program = linked, .name = "late-cache", .kind = Finding::GROWING_HEAP, .site = "cache_record", .since = 60},
    {.program = linked, .name = "goroutine-leak", .kind = Finding::GROWING_GOROUTINES, .site = "abandon_query"},
    {.program = linked,
     .name = "mixed",
     .kind = Finding::GROWING_MALLOC,
     .site = "archive_document",
     .is_in_short_form = true},
    {.program = linked,
     .name = "past-limit",
     .kind = Finding::GROWING_MALLOC,
     .site = "lose_blocks",
     .environment = "GOMEMLIMIT=48MiB"},
    {.program = linked, .name = "large-beside-small", .kind = Finding::GROWING_HEAP, .site = "keep_image"},
    {.program = linked, .name = "fragmented", .kind = Finding::FRAGMENTATION, .site = "keep_records"},
    {.program = linked, .name = "slow-destructors", .kind = Finding::DESTRUCTOR_BACKLOG},
    {.program = linked,
     .name = "blocked-threads",
     .kind = Finding::BLOCKED_THREADS,
     .site = "query_database",
     .is_in_short_form = true},
    {.program = plain, .name = "slow-leak", .kind = Finding::GROWING_MALLOC, .site = "remember_client"},
    {.program = plain, .name = "leak-under-sawtooth", .kind = Finding::GROWING_MALLOC, .site = "remember_client"},
    {.program = plain, .name = "doubling-vector", .kind = Finding::GROWING_MALLOC, .site = "append_to_log"},
    {.program = python, .name = "python-leak", .kind = Finding::GROWING_MALLOC, .site = "ByteArray"},
    {.program = redis, .name = "redis-leak", .kind = Finding::GROWING_MALLOC, .site = "sds|StringObject"},
};

// These were written after the judge was finished.
inline constexpr Case kLaterCases[] = {
    {.program = linked, .name = "expiring-sessions", .since = 45},
    {.program = linked, .name = "reloaded-table"},
    {.program = linked, .name = "wandering-queue"},
    {.program = linked, .name = "worker-pool", .since = 30},
    {.program = plain, .name = "thread-per-request"},
    {.program = plain, .name = "flushed-batches", .since = 50},
    {.program = python, .name = "python-memoised", .since = 25},
    {.program = redis, .name = "redis-expiring", .since = 25},

    {.program = linked, .name = "sessions-that-stay", .kind = Finding::GROWING_HEAP, .site = "open_session"},
    {.program = linked, .name = "listeners", .kind = Finding::GROWING_HEAP, .site = "subscribe"},
    {.program = linked,
     .name = "heartbeats-beside-pool",
     .kind = Finding::GROWING_GOROUTINES,
     .site = "start_heartbeat"},
    {.program = linked, .name = "leak-in-bursts", .kind = Finding::GROWING_MALLOC, .site = "lose_blocks"},
    {.program = linked, .name = "leak-after-warm-up", .kind = Finding::GROWING_HEAP, .site = "keep_records"},
    {.program = plain, .name = "shared-cycles", .kind = Finding::GROWING_MALLOC, .site = "pair_peers"},
    {.program = plain, .name = "lost-mappings", .kind = Finding::GROWING_MAPPINGS},
    {.program = python, .name = "python-log", .kind = Finding::GROWING_MALLOC, .site = "[Uu]nicode|pad"},
    {.program = redis, .name = "redis-list", .kind = Finding::GROWING_MALLOC, .site = "^lp|[Ll]ist"},

    // These were written later still, to mislead it.
    {.program = plain, .name = "thread-pool"},
    {.program = plain, .name = "ring-buffer"},

    {.program = linked, .name = "uncollected", .kind = Finding::GARBAGE_BACKLOG, .environment = "GOGC=off"},
    {.program = linked, .name = "leak-without-cycles", .kind = Finding::GROWING_MALLOC, .site = "lose_blocks"},
    {.program = linked,
     .name = "goroutines-after-rush",
     .kind = Finding::GROWING_GOROUTINES,
     .site = "start_heartbeat"},
    {.program = plain, .name = "pruned-index", .kind = Finding::FRAGMENTATION, .site = "load_index", .since = 5},
    {.program = plain, .name = "mappings-under-sawtooth", .kind = Finding::GROWING_MAPPINGS},
    {.program = plain,
     .name = "reloads-that-stay",
     .kind = Finding::GROWING_MALLOC,
     .site = "reload_rules",
     .since = 45},
};

}  // namespace corpus
