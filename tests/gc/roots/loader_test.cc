// Code that dlopen brings in.
#include <dlfcn.h>

#include "helpers/collector.h"

namespace tern::test {
namespace {

void load_and_collect() {
  void* const plugin = dlopen(TERN_PLUGIN, RTLD_LAZY);
  ASSERT_NE(plugin, nullptr) << dlerror();
  EXPECT_GT(reinterpret_cast<long (*)()>(dlsym(plugin, "destroyed_while_loading"))(), 0);

  const auto object_of = [&](const char* name) __attribute__((noinline)) {
    return Hidden(reinterpret_cast<const long* (*)()>(dlsym(plugin, name))());
  };
  const Hidden objects[] = {object_of("plugins_global"), object_of("plugins_thread_local")};
  dlclose(plugin);
  clear_dead_frames();
  collect_thoroughly();
  collect_thoroughly();
  for (const Hidden& object : objects) EXPECT_TRUE(object.is_allocated());
}

TEST(Plugin, MayStartTheRuntimeWhileItLoadsAndKeepsItsObjects) {
  const FreshProcess fresh;
  EXPECT_PASSES_ALONE(load_and_collect());
}

}  // namespace
}  // namespace tern::test
