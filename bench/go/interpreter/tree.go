package main

import (
	"cmp"
	"math"
)

type expression interface{ evaluate(*environment) value }

type statement interface {
	execute(*environment) (result value, returned bool)
}

type operator int

const (
	logicalOr operator = iota
	logicalAnd
	equal
	unequal
	less
	atMost
	greater
	atLeast
	add
	subtract
	multiply
	divide
	modulo
)

type (
	literal  struct{ value value }
	variable string
	member   struct {
		object expression
		name   string
	}
	index  struct{ object, key expression }
	super  string
	assign struct{ target, value expression }
	not    struct{ operand expression }
	negate struct{ operand expression }
	binary struct {
		op          operator
		left, right expression
	}
	call struct {
		callee    expression
		arguments []expression
	}
	listLiteral []expression
	mapLiteral  [][2]expression
	function    struct {
		name       string
		parameters []string
		body       []statement
	}

	evaluate struct{ expression expression }
	let      struct {
		name  string
		value expression
	}
	classDefinition struct {
		name    string
		base    expression
		methods []*function
	}
	block  []statement
	choice struct {
		condition       expression
		then, otherwise statement
	}
	while struct {
		condition, step expression
		body            statement
	}
	forEach struct {
		name string
		list expression
		body []statement
	}
	ret struct{ value expression }
)

func (n literal) evaluate(*environment) value     { return n.value }
func (n variable) evaluate(e *environment) value  { return e.get(string(n)) }
func (n *not) evaluate(e *environment) value      { return !isTrue(n.operand.evaluate(e)) }
func (n *negate) evaluate(e *environment) value   { return -n.operand.evaluate(e).(float64) }
func (n *function) evaluate(e *environment) value { return &closure{n, e} }

func (n *member) evaluate(e *environment) value {
	object := n.object.evaluate(e)
	if i, ok := object.(*instance); ok {
		return i.member(n.name)
	}
	return nativeMethod(object, n.name)
}

func (n *index) evaluate(e *environment) value {
	object, key := n.object.evaluate(e), n.key.evaluate(e)
	if l, ok := object.(*list); ok {
		return l.items[int(key.(float64))]
	}
	return object.(dictionary)[key.(string)]
}

func (n super) evaluate(e *environment) value {
	return e.get("super").(*class).findMethod(string(n)).bind(e.get("this").(*instance))
}

func (n *assign) evaluate(e *environment) value {
	v := n.value.evaluate(e)
	switch target := n.target.(type) {
	case variable:
		e.set(string(target), v)
	case *member:
		target.object.evaluate(e).(*instance).fields[target.name] = v
	case *index:
		object, key := target.object.evaluate(e), target.key.evaluate(e)
		if l, ok := object.(*list); ok {
			l.items[int(key.(float64))] = v
		} else {
			object.(dictionary)[key.(string)] = v
		}
	}
	return v
}

func compare(left, right value) int {
	if text, ok := left.(string); ok {
		return cmp.Compare(text, right.(string))
	}
	return cmp.Compare(left.(float64), right.(float64))
}

func (n *binary) evaluate(e *environment) value {
	left := n.left.evaluate(e)
	if n.op <= logicalAnd && isTrue(left) == (n.op == logicalOr) {
		return left
	}
	right := n.right.evaluate(e)
	switch n.op {
	case equal:
		return left == right
	case unequal:
		return left != right
	case less:
		return compare(left, right) < 0
	case atMost:
		return compare(left, right) <= 0
	case greater:
		return compare(left, right) > 0
	case atLeast:
		return compare(left, right) >= 0
	case add:
		if text, ok := left.(string); ok {
			return text + toText(right, 0)
		}
		return left.(float64) + right.(float64)
	case subtract:
		return left.(float64) - right.(float64)
	case multiply:
		return left.(float64) * right.(float64)
	case divide:
		return left.(float64) / right.(float64)
	case modulo:
		return math.Mod(left.(float64), right.(float64))
	}
	return right
}

func evaluateAll(all []expression, e *environment) (values []value) {
	for _, each := range all {
		values = append(values, each.evaluate(e))
	}
	return values
}

func (n *call) evaluate(e *environment) value {
	return n.callee.evaluate(e).(callable).call(evaluateAll(n.arguments, e))
}

func (n listLiteral) evaluate(e *environment) value { return &list{evaluateAll(n, e)} }

func (n mapLiteral) evaluate(e *environment) value {
	entries := dictionary{}
	for _, entry := range n {
		key := entry[0].evaluate(e).(string)
		entries[key] = entry[1].evaluate(e)
	}
	return entries
}

func executeIn(e *environment, statements []statement) (value, bool) {
	for _, each := range statements {
		if result, returned := each.execute(e); returned {
			return result, true
		}
	}
	return nil, false
}

func (n *evaluate) execute(e *environment) (value, bool) { return n.expression.evaluate(e), false }
func (n *ret) execute(e *environment) (value, bool)      { return n.value.evaluate(e), true }
func (n block) execute(e *environment) (value, bool)     { return executeIn(&environment{enclosing: e}, n) }

func (n *let) execute(e *environment) (value, bool) {
	e.define(n.name, n.value.evaluate(e))
	return nil, false
}

func (n *classDefinition) execute(e *environment) (value, bool) {
	c, scope := &class{methods: map[string]*closure{}}, e
	if n.base != nil {
		c.base, scope = n.base.evaluate(e).(*class), &environment{enclosing: e}
		scope.define("super", c.base)
	}
	for _, method := range n.methods {
		c.methods[method.name] = &closure{method, scope}
	}
	e.define(n.name, c)
	return nil, false
}

func (n *choice) execute(e *environment) (value, bool) {
	if isTrue(n.condition.evaluate(e)) {
		return n.then.execute(e)
	}
	if n.otherwise != nil {
		return n.otherwise.execute(e)
	}
	return nil, false
}

func (n *while) execute(e *environment) (value, bool) {
	for isTrue(n.condition.evaluate(e)) {
		if result, returned := n.body.execute(e); returned {
			return result, true
		}
		if n.step != nil {
			n.step.evaluate(e)
		}
	}
	return nil, false
}

func (n *forEach) execute(e *environment) (value, bool) {
	l := n.list.evaluate(e).(*list)
	for i := 0; i < len(l.items); i++ {
		scope := &environment{enclosing: e}
		scope.define(n.name, l.items[i])
		if result, returned := executeIn(scope, n.body); returned {
			return result, true
		}
	}
	return nil, false
}
