// Documents whose elements know their parents. Each is built, searched, and kept for a while, during which it is
// edited.
#include <tern/tern.h>

#include <string>

#include "workload.h"

namespace bench {
namespace {

using tern::make;
using tern::Ptr;
using tern::String;
using tern::Vector;

struct Attribute {
  String name;
  String value;
};

struct Element {
  Ptr<Element> parent;
  String tag;
  String text;
  Vector<Attribute> attributes;
  Vector<Ptr<Element>> children;
};

class Author {
 public:
  Ptr<Element> write(const Ptr<Element>& parent, int depth) {
    Ptr<Element> element = make<Element>(parent, tag());
    for (int64_t i = random.below(3); i > 0; --i) {
      element->attributes.push_back({names_[i], "v" + std::to_string(random.below(100'000))});
    }
    if (depth == 0 || (parent && random.below(4) == 0)) {
      element->text = prose_.substr(random.below(40), 20);
    } else {
      for (int64_t i = random.below(5); i >= 0; --i) element->children.push_back(write(element, depth - 1));
    }
    return element;
  }

  const String& tag() { return tags_[random.below(std::ssize(tags_))]; }

  Random random;

 private:
  Vector<String> tags_{"div", "p", "span", "ul", "li", "a", "table", "section"};
  Vector<String> names_{"id", "class", "href"};
  String prose_ = "A tern flies from one pole to the other, and back again within the year.";
};

// As the selector "outer inner".
void select(const Ptr<Element>& element, const String& outer, const String& inner, Vector<Ptr<Element>>& found) {
  if (element->tag == inner) {
    Ptr<Element> ancestor = element->parent;
    while (ancestor && ancestor->tag != outer) ancestor = ancestor->parent;
    if (ancestor) found.push_back(element);
  }
  for (const Ptr<Element>& child : element->children) select(child, outer, inner, found);
}

Ptr<Element> clone(const Element& element, const Ptr<Element>& parent) {
  Ptr<Element> copy = make<Element>(parent, element.tag, element.text, element.attributes);
  for (const Ptr<Element>& child : element.children) copy->children.push_back(clone(*child, copy));
  return copy;
}

void render(const Element& element, std::string& out) {
  out.append("<").append(element.tag);
  for (const Attribute& attribute : element.attributes) {
    out.append(" ").append(attribute.name).append("=").append(attribute.value);
  }
  out.append(">").append(element.text);
  for (const Ptr<Element>& child : element.children) render(*child, out);
  out.append("</>");
}

uint64_t documents(Arguments args) {
  const Timed timed;
  Author author;
  Vector<Ptr<Element>> kept(args[0]);
  uint64_t sum = 0;
  for (int64_t i = 0; i < args[1]; ++i) {
    const Ptr<Element> root = kept[i % args[0]] = author.write(nullptr, 5);
    const String outer = author.tag();
    Vector<Ptr<Element>> found;
    select(root, outer, author.tag(), found);
    sum += found.size();
    if (found.empty()) continue;

    Ptr<Element> place = kept[author.random.below(std::min(i + 1, args[0]))];
    for (int depth = 0; depth < 3 && !place->children.empty(); ++depth) {
      place = place->children[author.random.below(std::ssize(place->children))];
    }
    place->children.push_back(clone(*found.back(), place));
    std::string page;
    render(*place->parent, page);
    sum += page.size();
  }
  return sum;
}

const Register kWorkloads{{"documents", "KEPT DOCUMENTS", documents}};

}  // namespace
}  // namespace bench
