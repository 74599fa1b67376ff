import java.util.ArrayList;
import java.util.List;

/** The twin of ../cpp/programs/documents.cc. */
final class Documents {
  static final String[] TAGS = {"div", "p", "span", "ul", "li", "a", "table", "section"};
  static final String[] NAMES = {"id", "class", "href"};
  static final String PROSE = "A tern flies from one pole to the other, and back again within the year.";

  record Attribute(String name, String value) {}

  static final class Element {
    Element parent;
    String tag, text = "";
    final List<Attribute> attributes = new ArrayList<>();
    final List<Element> children = new ArrayList<>();

    Element(Element parent, String tag) {
      this.parent = parent;
      this.tag = tag;
    }

    void select(String outer, String inner, List<Element> found) {
      if (tag.equals(inner)) {
        Element ancestor = parent;
        while (ancestor != null && !ancestor.tag.equals(outer)) ancestor = ancestor.parent;
        if (ancestor != null) found.add(this);
      }
      for (Element child : children) child.select(outer, inner, found);
    }

    Element copy(Element newParent) {
      var copy = new Element(newParent, tag);
      copy.text = text;
      copy.attributes.addAll(attributes);
      for (Element child : children) copy.children.add(child.copy(copy));
      return copy;
    }

    void render(StringBuilder out) {
      out.append('<').append(tag);
      for (Attribute attribute : attributes) out.append(' ').append(attribute.name).append('=').append(attribute.value);
      out.append('>').append(text);
      for (Element child : children) child.render(out);
      out.append("</>");
    }
  }

  final Workloads.SplitMix random = new Workloads.SplitMix();

  String tag() { return TAGS[random.below(TAGS.length)]; }

  Element write(Element parent, int depth) {
    var element = new Element(parent, tag());
    for (int i = random.below(3); i > 0; i--) element.attributes.add(new Attribute(NAMES[i], "v" + random.below(100_000)));
    if (depth == 0 || (parent != null && random.below(4) == 0)) {
      int start = random.below(40);
      element.text = PROSE.substring(start, start + 20);
    } else {
      for (int i = random.below(5); i >= 0; i--) element.children.add(write(element, depth - 1));
    }
    return element;
  }

  long run(int keep, int documents) {
    var kept = new Element[keep];
    long sum = 0;
    for (int i = 0; i < documents; i++) {
      Element root = kept[i % keep] = write(null, 5);
      var found = new ArrayList<Element>();
      root.select(tag(), tag(), found);
      sum += found.size();
      if (found.isEmpty()) continue;

      Element place = kept[random.below(Math.min(i + 1, keep))];
      for (int depth = 0; depth < 3 && !place.children.isEmpty(); depth++) {
        place = place.children.get(random.below(place.children.size()));
      }
      place.children.add(found.getLast().copy(place));
      var page = new StringBuilder();
      place.parent.render(page);
      sum += page.length();
    }
    return sum;
  }
}
