#include "workload.h"

#include <dlfcn.h>

#include <algorithm>
#include <charconv>
#include <cinttypes>
#include <cstdio>
#include <ctime>
#include <fstream>

namespace bench {
namespace {

std::vector<Workload>& registry() {
  static std::vector<Workload> workloads;
  return workloads;
}

double measured_wall = 0;
double measured_cpu = 0;

double read_clock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

int usage(const char* program) {
  fprintf(stderr, "usage, with a positive integer for each parameter:\n");
  for (const Workload& workload : registry()) {
    fprintf(stderr, "  %s %.*s %.*s\n", program, static_cast<int>(workload.name.size()), workload.name.data(),
            static_cast<int>(workload.parameters.size()), workload.parameters.data());
  }
  return 2;
}

}  // namespace

Register::Register(std::initializer_list<Workload> workloads) { registry().insert(registry().end(), workloads); }

int dispatch(int argc, char** argv, void (*host)(const std::function<void()>&)) {
  const auto workload = std::ranges::find(registry(), argc > 1 ? argv[1] : "", &Workload::name);
  if (workload == registry().end() || argc != 3 + std::ranges::count(workload->parameters, ' ')) return usage(argv[0]);
  std::vector<int64_t> arguments;
  for (const std::string_view text : std::span(argv + 2, argv + argc)) {
    int64_t& value = arguments.emplace_back();
    if (std::from_chars(text.begin(), text.end(), value).ptr != text.end() || value <= 0) return usage(argv[0]);
  }
  host([&] { printf("checksum=%" PRIu64 "\n", workload->body(arguments)); });
  report("wall", measured_wall);
  report("cpu", measured_cpu);
  report_allocator();
  return 0;
}

void report(const char* name, double value) { printf("%s=%.9g\n", name, value); }

void report_allocator() {
  Dl_info info{};
  printf("allocator=%s\n", dladdr(dlsym(RTLD_DEFAULT, "_Znwm"), &info) != 0 ? info.dli_fname : "unknown");
}

double now() { return read_clock(CLOCK_MONOTONIC); }
double cpu_time() { return read_clock(CLOCK_PROCESS_CPUTIME_ID); }

// Page tables count: they are a good part of what a goroutine's stack costs.
double resident_bytes() {
  std::ifstream status("/proc/self/status");
  double total = 0;
  for (std::string word; status >> word;) {
    double kibibytes = 0;
    if ((word == "VmRSS:" || word == "VmPTE:") && status >> kibibytes) total += kibibytes * 1024;
  }
  return total;
}

double percentile(std::vector<double> samples, double fraction) {
  std::ranges::sort(samples);
  return samples.at(std::min(samples.size() - 1, static_cast<size_t>(fraction * static_cast<double>(samples.size()))));
}

Timed::Timed() {
  measured_cpu -= cpu_time();
  measured_wall -= now();
}

Timed::~Timed() {
  measured_wall += now();
  measured_cpu += cpu_time();
}

TracedCycles::TracedCycles() { fputs("bench: begin\n", stderr); }

TracedCycles::~TracedCycles() { fputs("bench: end\n", stderr); }

}  // namespace bench
