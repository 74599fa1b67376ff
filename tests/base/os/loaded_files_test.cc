#include "tern/base/loaded_files.h"

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include <atomic>
#include <span>
#include <thread>
#include <vector>

namespace tern::base {
namespace {

struct Segment {
  uintptr_t first;
  uintptr_t last;
  const std::byte* unwind_index;
};

// The model: what the loader says under its lock.
std::vector<Segment> all_segments() {
  std::vector<Segment> segments;
  const auto add = [](dl_phdr_info* object, size_t, void* found) {
    const std::span headers(object->dlpi_phdr, object->dlpi_phnum);
    uintptr_t index = 0;
    for (const auto& header : headers) {
      if (header.p_type == PT_GNU_EH_FRAME) index = object->dlpi_addr + header.p_vaddr;
    }
    for (const auto& header : headers) {
      const uintptr_t first = object->dlpi_addr + header.p_vaddr;
      if (header.p_type != PT_LOAD) continue;
      static_cast<std::vector<Segment>*>(found)->push_back(
          {first, first + header.p_memsz - 1, reinterpret_cast<const std::byte*>(index)});
    }
    return 0;
  };
  dl_iterate_phdr(add, &segments);
  return segments;
}

uintptr_t function_of(void* library) { return reinterpret_cast<uintptr_t>(dlsym(library, "library_function")); }

void expect_agreement() {
  void* const library = dlopen(LIBRARY, RTLD_NOW);
  for (const Segment& segment : all_segments()) {
    for (const uintptr_t address : {segment.first, segment.last}) {
      EXPECT_EQ(search_loaders_list(address).value_or(LoadedFile{}).unwind_index, segment.unwind_index);
    }
  }
  const uintptr_t function = function_of(library);
  EXPECT_TRUE(search_loaders_list(function));
  dlclose(library);
  for (const uintptr_t address : {function, reinterpret_cast<uintptr_t>(&library), uintptr_t{0}, UINTPTR_MAX}) {
    EXPECT_FALSE(search_loaders_list(address));
  }
}

TEST(LoadedFiles, TheSearchAgreesWithTheLoader) { expect_agreement(); }

TEST(LoadedFiles, TheSearchWorksUnderASeccompFilter) {
  std::thread([] {
    sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    const sock_fprog filter{1, &allow};
    ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
    expect_agreement();
  }).join();
}

TEST(LoadedFiles, TheSearchTakesNoLockOfTheLoaders) {
  void* const library = dlopen(LIBRARY, RTLD_NOW);
  uintptr_t function = function_of(library);
  const auto under_lock = [](dl_phdr_info*, size_t, void* address) {
    std::thread([&] { EXPECT_TRUE(search_loaders_list(*static_cast<uintptr_t*>(address))); }).join();
    return 1;
  };
  dl_iterate_phdr(under_lock, &function);
  dlclose(library);
}

TEST(LoadedFiles, TheSearchSurvivesUnloading) {
  std::atomic<uintptr_t> latest = 0;
  std::atomic<int> searches = 0;
  std::jthread searcher([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); ++searches) {
      const uintptr_t address = latest;
      const std::optional<LoadedFile> file = search_loaders_list(address);
      EXPECT_TRUE(!file || file->contains(address));
    }
  });
  for (int loads = 0; loads < 1000 || searches < 1000; ++loads) {
    void* const library = dlopen(LIBRARY, RTLD_NOW);
    latest = function_of(library);
    ASSERT_TRUE(search_loaders_list(latest));
    dlclose(library);
  }
}

}  // namespace
}  // namespace tern::base
