#include "mark/verifier.h"

#include <cstdio>
#include <utility>

#include "roots/stacks.h"
#include "roots/unmanaged_roots.h"
#include "tern/base/fatal.h"
#include "tern/base/handshake.h"
#include "tern/base/small_pages.h"
#include "tern/base/sparse_table.h"

namespace tern::gc {
namespace {

constexpr int kEpochBits = 16;
static_assert(base::kAddressBits + kEpochBits <= 64);

struct Store {
  uint64_t value : 64 - kEpochBits;
  uint64_t epoch : kEpochBits;
};
constinit base::SparseTable<Store, 3> stores;
// For each slot, the number of the last verification that reached it. Slots are at least 16 bytes apart.
constinit base::SparseTable<uint32_t, 4> reached;
[[gnu::init_priority(101)]] const base::SmallPages small_pages(stores, reached);

uint32_t verification = 0;
WorkBlock* pending = nullptr;

uint16_t current_epoch() { return static_cast<uint16_t>(heap::colours.load().epoch); }

const Store* ptr_store_at(const void* word, const void* value) {
  const Store* store = stores.find(word);
  return store != nullptr && store->value == reinterpret_cast<uintptr_t>(value) ? store : nullptr;
}

// Text for one end of an edge.
struct Description {
  Description(const void* address, const char* otherwise) {
    const heap::Slot slot = heap::find_slot(address);
    if (!slot) {
      snprintf(text, sizeof text, "%s at %p", otherwise, address);
      return;
    }
    const std::string_view type = heap::Lane::of(slot).type_name();
    snprintf(text, sizeof text, "%s%.*s at %p, offset %td", *slot.mark == heap::kFree ? "freed " : "",
             static_cast<int>(type.size()), type.data(), static_cast<void*>(slot.start),
             static_cast<const std::byte*>(address) - slot.start);
  }

  char text[800];
};

[[noreturn]] void report_miss(const void* word, const char* place, const void* value) {
  base::fatal("checkmark found an unmarked object\n  parent: %s\n  child:  %s", Description(word, place).text,
              Description(value, "freed memory").text);
}

// Follows an edge if its target is marked, and says whether it is.
bool follow(const void* value) {
  const heap::Slot slot = heap::find_slot(value);
  if (!slot || !(heap::survives(*slot.mark, current_mark()) || *slot.mark == heap::kSuspect)) return false;
  if (std::exchange(reached.touch(slot.start), verification) == verification) return true;
  if ((slot.page.flags & heap::kScanned) == 0) return true;
  if (pending == nullptr || pending->count == WorkBlock::kCapacity) {
    WorkBlock* block = work_blocks.take();
    block->next = std::exchange(pending, block);
  }
  pending->items[pending->count++] = reinterpret_cast<Work>(slot.start);
  return true;
}

// `scanned` says that this cycle scanned the root as it is now. Otherwise only a store since the last cycle counts.
// A root may hold a destroyed Ptr whose target was freed long ago, so a free slot proves nothing.
void check_root(const void* word, const void* value, const char* place, bool scanned) {
  if (follow(value)) return;
  const heap::Slot slot = heap::find_slot(value);
  const Store* store = ptr_store_at(word, value);
  if (slot && *slot.mark != heap::kFree && store != nullptr && (scanned || store->epoch == current_epoch())) {
    report_miss(word, place, value);
  }
}

// Frames of running code may have come to cover stale words since their last scan, so they are followed, not judged.
void follow_frames(std::span<const std::byte> frames) { visit_frames(frames, follow); }

void check_objects() {
  while (pending != nullptr) {
    if (pending->count == 0) {
      work_blocks.give(std::exchange(pending, pending->next));
      continue;
    }
    const heap::Slot slot = heap::find_slot(reinterpret_cast<const void*>(pending->items[--pending->count]));
    for (const std::byte* word = slot.start; word < slot.start + slot.size(); word += sizeof(void*)) {
      const auto* value = reinterpret_cast<const void*>(base::racy_load(word));
      if (heap::arena.contains(value) && !follow(value) && ptr_store_at(word, value) != nullptr) {
        report_miss(word, "", value);
      }
    }
  }
}

// Or a shadow would keep the size of the largest heap that there ever was. A record that is lost only checks less.
template <typename Entry, int kShift>
void release_shadow_of_free_pages(base::SparseTable<Entry, kShift>& shadow) {
  constexpr size_t kEntriesPerPage = heap::kPageSize >> kShift;
  Entry* begin = nullptr;
  Entry* end = nullptr;
  const auto release = [&] {
    std::byte* const first = base::align_up(reinterpret_cast<std::byte*>(begin), base::kOsPageSize);
    const ptrdiff_t size = reinterpret_cast<std::byte*>(end) - first;
    if (size > 0) base::discard(first, base::align_down(static_cast<size_t>(size), base::kOsPageSize));
  };
  for (size_t page = 0; page < heap::arena.size >> heap::kPageShift; ++page) {
    Entry* const entries = shadow.find(heap::arena.at(page << heap::kPageShift));
    if (entries == nullptr || heap::page_entry(page).flags != 0) continue;
    if (entries != end) {
      release();
      begin = entries;
    }
    end = entries + kEntriesPerPage;
  }
  release();
}

}  // namespace

void record_store(const base::Thread& thread, const void* slot, const void* value) {
  if (thread.native_stack().contains(slot)) return;
  stores.touch(slot) = {reinterpret_cast<uintptr_t>(value), current_epoch()};
}

void verify_marks(bool minor) {
  const base::StoppedWorld world;
  ++verification;
  world.for_each_thread([](base::Thread& thread, const base::Snapshot& snapshot) {
    Stacks::for_each_thread_range(thread, snapshot, [](std::span<const std::byte> frames) { follow_frames(frames); });
  });
  Stacks::for_each_parked([&](std::span<const std::byte> frames, bool settled) {
    if (!settled) return follow_frames(frames);
    visit_pointers(
        frames, [&](const void* word, const void* value) { check_root(word, value, "a goroutine's stack", !minor); });
  });
  for_each_unmanaged_root([&](const void* slot, const void* value, bool held) {
    check_root(slot, value, "unmanaged memory", held && !minor);
  });
  check_objects();
  if (minor) return;
  release_shadow_of_free_pages(stores);
  release_shadow_of_free_pages(reached);
}

}  // namespace tern::gc
