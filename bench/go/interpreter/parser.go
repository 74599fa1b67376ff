package main

import (
	"regexp"
	"slices"
	"strconv"
)

var (
	tokenPattern = regexp.MustCompile(`#.*|"(?:\\.|[^"\\])*"|\d+(?:\.\d+)?|\w+|[=!<>]=|&&|\|\||\S`)
	// By precedence.
	infixes = [][]string{{"||"}, {"&&"}, {"==", "!="}, {"<", "<=", ">", ">="}, {"+", "-"}, {"*", "/", "%"}}
)

// A parser trusts its script, which the C++ interpreter has accepted.
type parser struct{ tokens []string }

func parse(source string) []statement {
	tokens := slices.DeleteFunc(tokenPattern.FindAllString(source, -1), func(token string) bool { return token[0] == '#' })
	p := parser{slices.Concat([]string{"{"}, tokens, []string{"}", ""})}
	return p.block()
}

func (p *parser) take() string {
	token := p.tokens[0]
	p.tokens = p.tokens[1:]
	return token
}

func (p *parser) accept(token string) bool { return p.tokens[0] == token && p.take() == token }

func (p *parser) expect(token string) {
	if !p.accept(token) {
		panic("expected " + token + ", but found " + p.tokens[0])
	}
}

func (p *parser) itemsUntil(closer string, item func()) {
	for !p.accept(closer) {
		item()
		p.accept(",")
	}
}

func (p *parser) expressionsUntil(closer string) (all []expression) {
	p.itemsUntil(closer, func() { all = append(all, p.expression()) })
	return all
}

func (p *parser) expressionBefore(closer string) expression {
	defer p.expect(closer)
	return p.expression()
}

func (p *parser) block() (statements []statement) {
	for p.expect("{"); !p.accept("}"); {
		statements = append(statements, p.statement())
	}
	return statements
}

func (p *parser) statement() statement {
	switch {
	case p.tokens[0] == "{":
		return block(p.block())
	case p.accept("class"):
		node := &classDefinition{name: p.take()}
		if p.accept(":") {
			node.base = p.expression()
		}
		for p.expect("{"); !p.accept("}"); {
			node.methods = append(node.methods, p.function(p.take()))
		}
		return node
	case p.accept("for"):
		if p.expect("("); p.tokens[1] == "in" {
			name := p.take()
			p.expect("in")
			return &forEach{name, p.expressionBefore(")"), []statement{p.statement()}}
		}
		return block{p.statement(), &while{p.expressionBefore(";"), p.expressionBefore(")"), p.statement()}}
	case p.accept("while"):
		p.expect("(")
		return &while{p.expressionBefore(")"), nil, p.statement()}
	case p.accept("if"):
		p.expect("(")
		node := &choice{condition: p.expressionBefore(")"), then: p.statement()}
		if p.accept("else") {
			node.otherwise = p.statement()
		}
		return node
	case p.tokens[1] != "(" && p.accept("fn"):
		name := p.take()
		return &let{name, p.function(name)}
	case p.accept("return"):
		if p.accept(";") {
			return &ret{literal{}}
		}
		return &ret{p.expressionBefore(";")}
	case p.accept("let"):
		name := p.take()
		p.expect("=")
		return &let{name, p.expressionBefore(";")}
	}
	return &evaluate{p.expressionBefore(";")}
}

func (p *parser) function(name string) *function {
	f := &function{name: name}
	p.expect("(")
	p.itemsUntil(")", func() { f.parameters = append(f.parameters, p.take()) })
	f.body = p.block()
	return f
}

func (p *parser) expression() expression {
	target := p.binary(0)
	if p.accept("=") {
		return &assign{target, p.expression()}
	}
	return target
}

func (p *parser) binary(level int) expression {
	if level == len(infixes) {
		return p.unary()
	}
	left := p.binary(level + 1)
	for slices.Contains(infixes[level], p.tokens[0]) {
		left = &binary{operator(slices.Index(slices.Concat(infixes...), p.take())), left, p.binary(level + 1)}
	}
	return left
}

func (p *parser) unary() expression {
	if p.accept("!") {
		return &not{p.unary()}
	}
	if p.accept("-") {
		return &negate{p.unary()}
	}
	for result := p.primary(); ; {
		switch {
		case p.accept("."):
			result = &member{result, p.take()}
		case p.accept("["):
			result = &index{result, p.expressionBefore("]")}
		case p.accept("("):
			result = &call{result, p.expressionsUntil(")")}
		default:
			return result
		}
	}
}

func (p *parser) primary() expression {
	switch token := p.take(); {
	case token[0] == '"':
		return literal{must(strconv.Unquote(token))}
	case token[0] >= '0' && token[0] <= '9':
		return literal{must(strconv.ParseFloat(token, 64))}
	case token == "nil":
		return literal{}
	case token == "true" || token == "false":
		return literal{token == "true"}
	case token == "(":
		return p.expressionBefore(")")
	case token == "fn":
		return p.function("fn")
	case token == "super":
		p.expect(".")
		return super(p.take())
	case token == "[":
		return listLiteral(p.expressionsUntil("]"))
	case token == "{":
		var entries mapLiteral
		p.itemsUntil("}", func() { entries = append(entries, [2]expression{p.expressionBefore(":"), p.expression()}) })
		return entries
	default:
		return variable(token)
	}
}
