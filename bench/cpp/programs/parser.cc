// Parses arithmetic into syntax trees, evaluates them, and keeps one in sixteen for a while.
#include <string>
#include <utility>
#include <vector>

#include "policy.h"
#include "workload.h"

namespace bench {
namespace {

struct Expression {
  Ref<Expression> left;
  Ref<Expression> right;
  uint64_t number;
  char operation;  // Zero for a number.
};

void generate(Random& random, int depth, std::string& text) {
  for (int64_t terms = 2 + random.below(4); terms > 0; --terms) {
    if (depth > 0 && random.below(4) != 0) {
      text += '(';
      generate(random, depth - 1, text);
      text += ')';
    } else {
      text += std::to_string(random.below(100));
    }
    if (terms > 1) text += "+-*"[random.below(3)];
  }
}

class Parser {
 public:
  explicit Parser(const std::string& text) : next_(text.c_str()) {}

  Ref<Expression> sum() {
    Ref<Expression> tree = product();
    while (*next_ == '+' || *next_ == '-') {
      const char operation = *next_++;
      tree = make<Expression>(std::move(tree), product(), 0U, operation);
    }
    return tree;
  }

 private:
  Ref<Expression> product() {
    Ref<Expression> tree = atom();
    while (*next_ == '*') {
      ++next_;
      tree = make<Expression>(std::move(tree), atom(), 0U, '*');
    }
    return tree;
  }

  Ref<Expression> atom() {
    if (*next_ == '(') {
      ++next_;
      Ref<Expression> inner = sum();
      ++next_;
      return inner;
    }
    uint64_t number = 0;
    while (*next_ >= '0' && *next_ <= '9') number = number * 10 + (*next_++ - '0');
    return make<Expression>(nullptr, nullptr, number, '\0');
  }

  const char* next_;
};

uint64_t evaluate(const Expression& tree) {
  if (tree.operation == 0) return tree.number;
  const uint64_t left = evaluate(*tree.left);
  const uint64_t right = evaluate(*tree.right);
  return tree.operation == '+' ? left + right : tree.operation == '-' ? left - right : left * right;
}

uint64_t parse_and_keep(Arguments args) {
  Random random;
  std::vector<std::string> sources(61);
  for (std::string& source : sources) generate(random, 5, source);
  const Timed timed;
  Array<Ref<Expression>> kept(args[0]);
  uint64_t sum = 0;
  for (int64_t i = 0; i < args[1]; ++i) {
    Ref<Expression> tree = Parser(sources[i % sources.size()]).sum();
    sum += evaluate(*tree);
    if (i % 16 == 0) kept[i / 16 % args[0]] = std::move(tree);
  }
  for (const Ref<Expression>& tree : kept) sum += tree ? evaluate(*tree) : 0;
  return sum;
}

const Register kWorkloads{{"parser", "KEPT PARSES", parse_and_keep}};

}  // namespace
}  // namespace bench
