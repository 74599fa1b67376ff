#include <tern/tern.h>

struct Node {
  int value;
  tern::Ptr<Node> next;
};

int main() {
  return tern::run([] {
    const tern::Chan<tern::Ptr<Node>> lists(0);
    tern::go([=] { lists.send(tern::make<Node>(1, tern::make<Node>(2))); });
    const tern::Ptr<Node> list = *lists.recv();
    tern::collect();
    return list->next->value == 2 && tern::mem_stats().num_gc > 0 ? 0 : 1;
  });
}
