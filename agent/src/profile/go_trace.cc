// Go's reader checks a trace against a model of goroutines, threads and processors, and gives up at the first event
// that does not fit. So the log is played through the same model, and whatever step is missing is written first.
// That covers goroutines that predate the trace, and plain threads, which the format only knows as goroutines.
//
// Tern's processors are interchangeable, and a goroutine can run without one, so they are assigned here too.
#include "profile/go_trace.h"

#include <algorithm>
#include <deque>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "profile/trace_writer.h"
#include "tern/sched/internal/inspect.h"

namespace tern::agent {
namespace {

using base::Event;
using base::EventKind;
using base::Work;
using State = sched::GoroutineState;

// A thread keeps its processor across a gap this short.
constexpr base::Nanos kShortGap = 50 * base::kMicrosecond;
// Of the format.
constexpr uint64_t kProcIdle = 2, kGoRunnable = 1, kGoWaiting = 4;

struct Thread;

struct Goroutine {
  struct Region {
    uint64_t task;
    uint64_t name;
  };

  uint64_t id = 0;
  State state = State::dead;
  uint64_t sequence = 0;
  Thread* thread = nullptr;  // While it runs or is in a system call.
  bool assisting = false;
  std::vector<Region> regions{};
  std::vector<uint64_t> tasks{};
};

struct Processor {
  uint64_t id;
  uint64_t sequence = 0;
  Thread* thread = nullptr;
};

struct Thread {
  int id = 0;
  Processor* processor = nullptr;
  Processor* last_processor = nullptr;
  Goroutine* goroutine = nullptr;
  Goroutine* stand_in = nullptr;  // For what the thread does outside any goroutine.
  int open_work = 0;
};

const char* block_reason(uint8_t detail) {
  sched::GoroutineInfo info{};
  info.state = State::waiting;
  info.wait_reason = static_cast<sched::WaitReason>(detail);
  // The tool's network and synchronisation profiles look for these words.
  if (info.wait_reason == sched::WaitReason::io) return "network";
  return info.wait_reason == sched::WaitReason::semaphore ? "sync" : info.status();
}

class Player {
 public:
  Player(std::span<const Event> events, base::Nanos began, int max_procs)
      : events_(events), out_(began), max_procs_(max_procs), next_on_thread_(events.size()) {
    std::unordered_map<int, const Event*> later;
    for (size_t i = events.size(); i-- > 0;) {
      next_on_thread_[i] = std::exchange(later[events[i].thread], &events[i]);
      if (events[i].kind <= EventKind::go_exit) last_id_ = std::max(last_id_, events[i].subject);
    }
  }

  // The tool wants to be told of every processor at the start.
  std::string play(size_t processors) {
    Thread& first = thread(events_.empty() ? 1 : events_[0].thread);
    while (processors_.size() < max_procs_) add_processor(first);
    acquire_processor(first, false);
    write(as_goroutine(first, "runtime.trace"), GoEvent::procs_change, {processors, 0});
    settle(first, nullptr, 0);
    first.stand_in = nullptr;
    for (size_t i = 0; i < events_.size(); ++i) {
      const Event& event = events_[i];
      out_.advance_to(event.time);
      Thread& on = thread(event.thread);
      event.kind <= EventKind::go_exit ? change_state(on, event, next_on_thread_[i]) : annotate(on, event);
      settle(on, next_on_thread_[i], event.time);
    }
    return std::move(out_).finish();
  }

  size_t processors() const { return processors_.size(); }

 private:
  void write(const Thread& on, GoEvent event, std::initializer_list<uint64_t> arguments = {}) {
    out_.write(on.id, event, arguments);
  }

  Thread& thread(int id) { return threads_.try_emplace(id, Thread{.id = id}).first->second; }

  // Introduces the goroutine if it is new.
  Goroutine& goroutine(const Thread& on, uint64_t id, State assumed, uint64_t stack = 0) {
    const auto [entry, is_new] = goroutines_.try_emplace(id, Goroutine{.id = id, .state = assumed});
    if (is_new) {
      write(on, GoEvent::go_status_stack,
            {id, UINT64_MAX, assumed == State::waiting ? kGoWaiting : kGoRunnable, stack});
    }
    return entry->second;
  }

  void release_processor(Thread& on) {
    write(on, GoEvent::proc_stop);
    std::exchange(on.processor, nullptr)->thread = nullptr;
  }

  Processor& add_processor(const Thread& on) {
    Processor& added = processors_.emplace_back(Processor{.id = processors_.size()});
    write(on, GoEvent::proc_status, {added.id, kProcIdle});
    return added;
  }

  // Stand-ins keep to the rows beyond GOMAXPROCS, or they would push goroutines there.
  Processor& free_processor(Thread& wanting, bool for_stand_in) {
    Processor* const last = wanting.last_processor;
    if (last != nullptr && last->thread == nullptr && (last->id >= max_procs_) == for_stand_in) return *last;
    const auto is_idle = [](const Processor& processor) { return processor.thread == nullptr; };
    const auto extra = processors_.begin() + static_cast<ptrdiff_t>(max_procs_);
    if (const auto idle = std::find_if(processors_.begin(), extra, is_idle); idle != extra && !for_stand_in)
      return *idle;
    for (size_t i = for_stand_in ? max_procs_ : 0; i < processors_.size(); ++i) {
      Processor& processor = processors_[i];
      Thread* const owner = processor.thread;
      if (owner == nullptr) return processor;
      if (owner->goroutine != nullptr && owner->goroutine->state != State::syscall) continue;
      if (owner->goroutine == nullptr) {
        release_processor(*owner);
      } else {
        write(wanting, GoEvent::proc_steal, {processor.id, ++processor.sequence, static_cast<uint64_t>(owner->id)});
        owner->processor = nullptr;
      }
      return processor;
    }
    return add_processor(wanting);
  }

  void acquire_processor(Thread& on, bool for_stand_in) {
    if (on.processor != nullptr) return;
    Processor& processor = free_processor(on, for_stand_in);
    write(on, GoEvent::proc_start, {processor.id, ++processor.sequence});
    processor.thread = &on;
    on.processor = on.last_processor = &processor;
  }

  static void unbind(Thread& on, State state) {
    on.goroutine->state = state;
    std::exchange(on.goroutine, nullptr)->thread = nullptr;
  }

  void begin_syscall(Thread& on, uint64_t stack) {
    write(on, GoEvent::syscall_begin, {++on.processor->sequence, stack});
    on.goroutine->state = State::syscall;
  }

  void end_syscall(Thread& on) {
    if (on.goroutine == nullptr || on.goroutine->state != State::syscall) return;
    write(on, on.processor != nullptr ? GoEvent::syscall_end : GoEvent::syscall_end_blocked);
    on.goroutine->state = State::running;
    if (on.processor == nullptr) unbind(on, State::runnable);
  }

  void vacate(Thread& on) {
    end_syscall(on);
    if (on.goroutine == nullptr) return;
    const bool is_stand_in = on.goroutine == on.stand_in;
    write(on, is_stand_in ? GoEvent::go_block : GoEvent::go_stop,
          {out_.string(is_stand_in ? "system goroutine wait" : "preempted"), 0});
    unbind(on, is_stand_in ? State::waiting : State::runnable);
  }

  void run(Thread& on, Goroutine& wanted) {
    end_syscall(on);
    if (on.goroutine == &wanted) return;
    if (wanted.thread != nullptr) vacate(*wanted.thread);
    vacate(on);
    if (wanted.state == State::waiting) write(on, GoEvent::go_unblock, {wanted.id, ++wanted.sequence, 0});
    acquire_processor(on, &wanted == on.stand_in);
    write(on, GoEvent::go_start, {wanted.id, ++wanted.sequence});
    wanted.state = State::running;
    wanted.thread = &on;
    on.goroutine = &wanted;
  }

  // Has the thread run some goroutine: its own, or else a stand-in.
  Thread& as_goroutine(Thread& on, const std::string& name) {
    if (on.goroutine == nullptr && on.stand_in == nullptr) {
      on.stand_in = &goroutine(on, ++last_id_, State::waiting, out_.named_stack(nullptr, name));
    }
    run(on, on.goroutine != nullptr ? *on.goroutine : *on.stand_in);
    return on;
  }

  // After each event: ends a stand-in's turn, and gives back a processor that the thread will not use soon.
  void settle(Thread& on, const Event* next, base::Nanos time) {
    if (on.goroutine != nullptr && on.goroutine == on.stand_in && on.open_work == 0 && on.stand_in->regions.empty()) {
      vacate(on);
    }
    if (on.processor != nullptr && on.goroutine == nullptr && (next == nullptr || next->time - time > kShortGap)) {
      release_processor(on);
    }
  }

  void introduce(Thread& on, const Event& event) {
    if (goroutines_.contains(event.subject)) return;
    const auto state = static_cast<State>(event.detail);
    Goroutine& found = goroutine(on, event.subject, state == State::waiting ? state : State::runnable,
                                 out_.named_stack(event.text, event.text->label()));
    const bool thread_is_free = on.goroutine == nullptr || on.goroutine == on.stand_in;
    if ((state != State::running && state != State::syscall) || !thread_is_free) return;
    run(on, found);
    if (state == State::syscall) begin_syscall(on, out_.stack(event.text));
  }

  void create(Thread& on, const Event& event) {
    if (!goroutines_.try_emplace(event.subject, Goroutine{.id = event.subject, .state = State::runnable}).second)
      return;
    const bool in_syscall = on.goroutine != nullptr && on.goroutine->state == State::syscall;
    if (in_syscall) run(on, *on.goroutine);
    acquire_processor(on, true);
    write(on, GoEvent::go_create,
          {event.subject, out_.named_stack(event.text, event.text->label()), out_.stack(event.stack)});
    if (in_syscall) begin_syscall(on, 0);
  }

  void change_state(Thread& on, const Event& event, const Event* next) {
    if (event.kind == EventKind::go_found) return introduce(on, event);
    if (event.kind == EventKind::go_create) return create(on, event);
    const bool wakes = event.kind == EventKind::go_unblock;
    Goroutine& subject = goroutine(on, event.subject, wakes ? State::waiting : State::runnable);
    if (subject.state == State::dead) return;
    const uint64_t stack = out_.stack(event.stack);
    if (wakes) {
      if (subject.state != State::waiting) return;
      subject.state = State::runnable;
      return write(on, GoEvent::go_unblock, {subject.id, ++subject.sequence, stack});
    }
    if (event.kind == EventKind::go_yield && subject.state == State::runnable) return;
    // Back from a system call, only to wait for a processor.
    if (event.kind == EventKind::go_run && subject.state == State::syscall && subject.thread == &on &&
        next != nullptr && next->kind == EventKind::go_yield && next->time - event.time < kShortGap) {
      return end_syscall(on);
    }

    run(on, subject);
    if (event.kind == EventKind::go_syscall) {
      begin_syscall(on, stack);
    } else if (event.kind == EventKind::go_yield) {
      write(on, GoEvent::go_stop, {out_.string("preempted"), stack});
      unbind(on, State::runnable);
    } else if (event.kind == EventKind::go_block) {
      write(on, GoEvent::go_block, {out_.string(block_reason(event.detail)), stack});
      unbind(on, State::waiting);
    } else if (event.kind == EventKind::go_exit) {
      write(on, GoEvent::go_destroy);
      unbind(on, State::dead);
    }
  }

  void annotate(Thread& on, const Event& event) {
    const bool in_syscall = on.goroutine != nullptr && on.goroutine->state == State::syscall;
    const bool is_work = event.kind == EventKind::work_begin || event.kind == EventKind::work_end;
    const bool by_program = event.kind <= EventKind::message || (is_work && event.detail == uint8_t(Work::assist));
    as_goroutine(on, by_program ? "thread " + std::to_string(on.id) : "runtime.gcBgMarkWorker");
    event.kind <= EventKind::message ? mark_program(on, event) : mark_collector(on, event);
    if (in_syscall) begin_syscall(on, 0);
  }

  void mark_program(Thread& on, const Event& event) {
    Goroutine& self = *on.goroutine;
    while (!self.tasks.empty() && !open_tasks_.contains(self.tasks.back())) self.tasks.pop_back();
    const auto or_current = [&](uint64_t task) { return task != 0 || self.tasks.empty() ? task : self.tasks.back(); };
    const uint64_t stack = out_.stack(event.stack);
    const uint64_t text = event.text != nullptr ? out_.string(event.text->label()) : 0;
    if (event.kind == EventKind::task_begin && open_tasks_.insert(event.subject).second) {
      write(on, GoEvent::task_begin, {event.subject, or_current(event.value), text, stack});
      self.tasks.push_back(event.subject);
    } else if (event.kind == EventKind::task_end && open_tasks_.erase(event.subject) != 0) {
      write(on, GoEvent::task_end, {event.subject, stack});
    } else if (event.kind == EventKind::region_begin) {
      self.regions.push_back({or_current(event.subject), text});
      write(on, GoEvent::region_begin, {self.regions.back().task, text, stack});
    } else if (event.kind == EventKind::region_end && !self.regions.empty()) {
      write(on, GoEvent::region_end, {self.regions.back().task, self.regions.back().name, stack});
      self.regions.pop_back();
    } else if (event.kind == EventKind::message) {
      write(on, GoEvent::log, {or_current(event.subject), out_.string(event.stack->label()), text, stack});
    }
  }

  void mark_collector(Thread& on, const Event& event) {
    if (event.kind == EventKind::cycle_begin || event.kind == EventKind::cycle_end) {
      const bool begins = event.kind == EventKind::cycle_begin;
      if (std::exchange(collecting_, begins) != begins) {
        begins ? write(on, GoEvent::gc_begin, {++gc_sequence_, 0}) : write(on, GoEvent::gc_end, {++gc_sequence_});
      }
      write(on, GoEvent::heap_alloc, {event.value});
      if (begins) write(on, GoEvent::heap_goal, {event.subject});
      return;
    }
    const bool begins = event.kind == EventKind::work_begin;
    on.open_work = std::max(on.open_work + (begins ? 1 : -1), 0);
    static constexpr const char* kLabels[] = {"", "GC (dedicated)", "GC (idle)", "GC (sweep)", "GC (handshake)"};
    if (static_cast<Work>(event.detail) != Work::assist) {
      if (begins) write(on, GoEvent::go_label, {out_.string(kLabels[event.detail])});
    } else if (std::exchange(on.goroutine->assisting, begins) != begins) {
      begins ? write(on, GoEvent::assist_begin, {out_.stack(event.stack)}) : write(on, GoEvent::assist_end);
    }
  }

  std::span<const Event> events_;
  TraceWriter out_;
  size_t max_procs_;
  std::vector<const Event*> next_on_thread_;
  std::unordered_map<uint64_t, Goroutine> goroutines_;
  std::unordered_map<int, Thread> threads_;
  std::deque<Processor> processors_;
  std::unordered_set<uint64_t> open_tasks_;
  uint64_t last_id_ = 0;
  uint64_t gc_sequence_ = 0;
  bool collecting_ = false;
};

}  // namespace

std::string to_go_trace(std::span<const Event> events, base::Nanos began, int max_procs) {
  size_t processors = max_procs;
  {
    Player player(events, began, max_procs);
    std::string file = player.play(processors);
    if (player.processors() <= processors) return file;
    processors = player.processors();
  }
  return Player(events, began, max_procs).play(processors);
}

}  // namespace tern::agent
