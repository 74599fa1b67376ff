// The twin of examples/interpreter, with as much of the language as its benchmark scripts use. An error is a panic.
package main

import (
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
)

type (
	value      = any
	list       struct{ items []value }
	dictionary map[string]value
	callable   interface{ call(arguments []value) value }
	native     func(arguments []value) value

	environment struct {
		enclosing *environment
		variables map[string]value
	}
	closure struct {
		function    *function
		environment *environment
	}
	class struct {
		base    *class
		methods map[string]*closure
	}
	instance struct {
		class  *class
		fields map[string]value
	}
)

func (e *environment) define(name string, v value) {
	if e.variables == nil {
		e.variables = map[string]value{}
	}
	e.variables[name] = v
}

func (e *environment) get(name string) value {
	for ; ; e = e.enclosing {
		if v, ok := e.variables[name]; ok {
			return v
		}
	}
}

func (e *environment) set(name string, v value) {
	for ; ; e = e.enclosing {
		if _, ok := e.variables[name]; ok {
			e.variables[name] = v
			return
		}
	}
}

func (n native) call(arguments []value) value { return n(arguments) }

func (c *closure) call(arguments []value) value {
	locals := &environment{enclosing: c.environment}
	for i, name := range c.function.parameters {
		locals.define(name, arguments[i])
	}
	result, _ := executeIn(locals, c.function.body)
	return result
}

func (c *closure) bind(this *instance) *closure {
	scope := &environment{enclosing: c.environment}
	scope.define("this", this)
	return &closure{c.function, scope}
}

func (c *class) findMethod(name string) *closure {
	for ; c != nil; c = c.base {
		if method := c.methods[name]; method != nil {
			return method
		}
	}
	return nil
}

func (c *class) call(arguments []value) value {
	this := &instance{c, map[string]value{}}
	if init := c.findMethod("init"); init != nil {
		init.bind(this).call(arguments)
	}
	return this
}

func (i *instance) member(name string) value {
	if v, ok := i.fields[name]; ok {
		return v
	}
	return i.class.findMethod(name).bind(i)
}

func isTrue(v value) bool { return v != nil && v != false }

func toText(v value, depth int) string {
	var parts []string
	switch v := v.(type) {
	case float64:
		if v == math.Floor(v) {
			return strconv.Itoa(int(v))
		}
		return strconv.FormatFloat(v, 'g', -1, 64)
	case string:
		if depth == 0 {
			return v
		}
		return `"` + v + `"`
	case *list:
		for _, item := range v.items {
			parts = append(parts, toText(item, depth+1))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case dictionary:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			parts = append(parts, `"`+key+`": `+toText(v[key], depth+1))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	}
	return fmt.Sprint(v)
}

func listOf(texts []string) *list {
	l := new(list)
	for _, text := range texts {
		l.items = append(l.items, text)
	}
	return l
}

func nativeMethod(object value, name string) native {
	switch name {
	case "push":
		l := object.(*list)
		return func(arguments []value) value {
			l.items = append(l.items, arguments[0])
			return nil
		}
	case "join":
		return func(arguments []value) value {
			var parts []string
			for _, item := range object.(*list).items {
				parts = append(parts, toText(item, 0))
			}
			return strings.Join(parts, arguments[0].(string))
		}
	case "keys":
		return func([]value) value { return listOf(slices.Sorted(maps.Keys(object.(dictionary)))) }
	case "remove":
		return func(arguments []value) value {
			delete(object.(dictionary), arguments[0].(string))
			return nil
		}
	case "split":
		return func(arguments []value) value { return listOf(strings.Split(object.(string), arguments[0].(string))) }
	}
	panic("no method is called " + name)
}

func length(arguments []value) value {
	switch v := arguments[0].(type) {
	case *list:
		return float64(len(v.items))
	case dictionary:
		return float64(len(v))
	}
	return float64(len(arguments[0].(string)))
}

func must[T any](result T, err error) T {
	if err != nil {
		panic(err)
	}
	return result
}

func main() {
	globals := &environment{variables: map[string]value{
		"print":     native(func(arguments []value) value { return must(fmt.Println(toText(arguments[0], 0))) }),
		"len":       native(length),
		"number":    native(func(arguments []value) value { return must(strconv.ParseFloat(arguments[0].(string), 64)) }),
		"string":    native(func(arguments []value) value { return toText(arguments[0], 0) }),
		"floor":     native(func(arguments []value) value { return math.Floor(arguments[0].(float64)) }),
		"arguments": listOf(os.Args[2:]),
	}}
	executeIn(globals, parse(string(must(os.ReadFile(os.Args[1])))))
}
