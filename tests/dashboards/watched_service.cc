// A service for the tests to watch. It prints its agent's address, then answers each line of stdin with one line:
//   collect N   runs N cycles, and answers with the number of the last
//   churn       starts allocating for good, so that the pacer runs cycles
//   sigwait     blocks SIGTERM, answers, and after one more line answers with what sigwait received
#include <array>
#include <csignal>
#include <iostream>
#include <string>

#include "tern/agent.h"
#include "tern/tern.h"

namespace {

struct Node {
  tern::Ptr<Node> left;
  tern::Ptr<Node> right;
};

tern::Ptr<Node> tree(int depth) {
  return depth == 0 ? tern::make<Node>() : tern::make<Node>(tree(depth - 1), tree(depth - 1));
}

void churn() {
  std::array<tern::Ptr<Node>, 64> kept;
  for (size_t i = 0;; ++i) {
    kept[i % kept.size()] = tree(12);
    tern::sleep(std::chrono::milliseconds(5));
  }
}

void wait_for_sigterm() {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
  std::cout << "blocked" << std::endl;
  // The signal is pending by the time this line comes, so any thread that could take it has had its chance.
  std::string word;
  std::cin >> word;
  int signal = 0;
  sigwait(&set, &signal);
  std::cout << "signal " << signal << std::endl;
}

}  // namespace

int main() {
  const auto agent = tern::start_agent();
  std::cout << (agent ? agent->address() : "no agent") << std::endl;
  for (std::string command; std::cin >> command;) {
    if (command == "collect") {
      int count = 0;
      std::cin >> count;
      while (count-- > 0) tern::collect();
      std::cout << tern::mem_stats().num_gc << std::endl;
    } else if (command == "churn") {
      tern::go(churn);
      std::cout << "churning" << std::endl;
    } else if (command == "sigwait") {
      wait_for_sigterm();
    }
  }
}
