// usage: host PLUGIN [misuse]. Passes Ptrs to a plugin and back. Run it with GODEBUG=clobberfree=1.
#include <dlfcn.h>

#include <atomic>

#include "plugin.h"

namespace {

void check_roots(const Plugin& loaded) {
  const tern::ThreadPin pin;
  // Enough rings that a stale word on this stack cannot keep them all.
  for (int value = 0; value < 60; value += 3) {
    loaded.keep(make_ring(value), make_ring(value + 1), make_ring(value + 2));
    tern::collect();
    tern::collect();
    int expected = value;
    for (const tern::Ptr<Node>& ring : loaded.kept())
      require(is_ring(ring, expected++), "the plugin's rings are intact");
  }
}

void check_goroutine(const Plugin& loaded) {
  const tern::Chan<tern::Ptr<Node>> requests(0);
  const tern::Chan<tern::Ptr<Node>> replies(0);
  loaded.serve(requests, replies);
  std::vector<tern::Ptr<Node>> rings;
  for (int value = 0; value < 1000; ++value) {
    requests.send(make_ring(value));
    rings.push_back(*replies.recv());
    if (value % 100 == 0) tern::collect();
  }
  requests.close();
  int value = 0;
  for (const tern::Ptr<Node>& ring : rings) require(is_ring(ring, 2 * value++), "the plugin's replies are intact");
}

void check_nap(const Plugin& loaded) {
  std::atomic<bool> is_over = false;
  tern::WaitGroup group;
  group.go([&] {
    while (!is_over) tern::collect();
  });
  require(loaded.naps(), "the plugin sleeps through collections");
  is_over = true;
}

void check_destructors_after_dlclose(const Plugin& loaded, void* library) {
  constexpr int kObjects = 100;
  const tern::Chan<int> destroyed(kObjects);
  std::vector<tern::Ptr<void>> objects;
  for (int i = 0; i < kObjects; ++i) objects.push_back(loaded.make_private(destroyed));
  dlclose(library);
  objects.clear();
  tern::collect();
  for (int i = 0; i < kObjects / 2; ++i) destroyed.recv();
}

}  // namespace

int main(int argc, char** argv) {
  return tern::run([&] {
    do_job();
    void* const library = dlopen(argv[1], RTLD_LAZY | RTLD_LOCAL);
    if (library == nullptr) require(false, dlerror());
    const auto& loaded = *static_cast<const Plugin*>(dlsym(library, "plugin"));
    if (argc > 2) loaded.point_at_a_local();

    check_roots(loaded);
    check_goroutine(loaded);
    check_nap(loaded);
    require(loaded.request_id(tern::Context().with_value(RequestId{42})) == 42, "the plugin finds a context's value");
    require(loaded.can_listen(), "the plugin can listen");
    check_destructors_after_dlclose(loaded, library);
  });
}
