package main

import (
	"slices"
	"strconv"
	"strings"
)

type attribute struct{ name, value string }

type element struct {
	parent     *element
	tag, text  string
	attributes []attribute
	children   []*element
}

var (
	tags           = []string{"div", "p", "span", "ul", "li", "a", "table", "section"}
	attributeNames = []string{"id", "class", "href"}
)

const prose = "A tern flies from one pole to the other, and back again within the year."

type author struct{ random splitMix }

func (a *author) tag() string { return tags[a.random.below(len(tags))] }

func (a *author) write(parent *element, depth int) *element {
	e := &element{parent: parent, tag: a.tag()}
	for i := a.random.below(3); i > 0; i-- {
		e.attributes = append(e.attributes, attribute{attributeNames[i], "v" + strconv.Itoa(a.random.below(100_000))})
	}
	if depth == 0 || (parent != nil && a.random.below(4) == 0) {
		e.text = prose[a.random.below(40):][:20]
	} else {
		for i := a.random.below(5); i >= 0; i-- {
			e.children = append(e.children, a.write(e, depth-1))
		}
	}
	return e
}

func (e *element) selectAll(outer, inner string, found []*element) []*element {
	if e.tag == inner {
		ancestor := e.parent
		for ancestor != nil && ancestor.tag != outer {
			ancestor = ancestor.parent
		}
		if ancestor != nil {
			found = append(found, e)
		}
	}
	for _, child := range e.children {
		found = child.selectAll(outer, inner, found)
	}
	return found
}

func (e *element) clone(parent *element) *element {
	c := &element{parent: parent, tag: e.tag, text: e.text, attributes: slices.Clone(e.attributes)}
	for _, child := range e.children {
		c.children = append(c.children, child.clone(c))
	}
	return c
}

func (e *element) render(out *strings.Builder) {
	out.WriteByte('<')
	out.WriteString(e.tag)
	for _, a := range e.attributes {
		out.WriteByte(' ')
		out.WriteString(a.name)
		out.WriteByte('=')
		out.WriteString(a.value)
	}
	out.WriteByte('>')
	out.WriteString(e.text)
	for _, child := range e.children {
		child.render(out)
	}
	out.WriteString("</>")
}

func documents(args []int) (sum uint64) {
	defer timed()()
	var a author
	kept := make([]*element, args[0])
	for i := range args[1] {
		root := a.write(nil, 5)
		kept[i%len(kept)] = root
		found := root.selectAll(a.tag(), a.tag(), nil)
		sum += uint64(len(found))
		if len(found) == 0 {
			continue
		}

		place := kept[a.random.below(min(i+1, len(kept)))]
		for depth := 0; depth < 3 && len(place.children) > 0; depth++ {
			place = place.children[a.random.below(len(place.children))]
		}
		place.children = append(place.children, found[len(found)-1].clone(place))
		var page strings.Builder
		place.parent.render(&page)
		sum += uint64(page.Len())
	}
	return sum
}
