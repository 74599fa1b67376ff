package main

import "strconv"

type expression struct {
	left, right *expression
	number      uint64
	operation   byte
}

func generate(random *splitMix, depth int, text []byte) []byte {
	for terms := 2 + random.below(4); terms > 0; terms-- {
		if depth > 0 && random.below(4) != 0 {
			text = append(generate(random, depth-1, append(text, '(')), ')')
		} else {
			text = strconv.AppendInt(text, int64(random.below(100)), 10)
		}
		if terms > 1 {
			text = append(text, "+-*"[random.below(3)])
		}
	}
	return text
}

// The text ends with a zero byte, as a C++ string does.
type parser struct {
	text []byte
	at   int
}

func (p *parser) peek() byte { return p.text[p.at] }

func (p *parser) take() byte {
	p.at++
	return p.text[p.at-1]
}

func (p *parser) sum() *expression {
	tree := p.product()
	for p.peek() == '+' || p.peek() == '-' {
		tree = &expression{left: tree, operation: p.take(), right: p.product()}
	}
	return tree
}

func (p *parser) product() *expression {
	tree := p.atom()
	for p.peek() == '*' {
		tree = &expression{left: tree, operation: p.take(), right: p.atom()}
	}
	return tree
}

func (p *parser) atom() *expression {
	if p.peek() == '(' {
		p.at++
		inner := p.sum()
		p.at++
		return inner
	}
	var number uint64
	for p.peek() >= '0' && p.peek() <= '9' {
		number = number*10 + uint64(p.take()-'0')
	}
	return &expression{number: number}
}

func (e *expression) evaluate() uint64 {
	switch e.operation {
	case '+':
		return e.left.evaluate() + e.right.evaluate()
	case '-':
		return e.left.evaluate() - e.right.evaluate()
	case '*':
		return e.left.evaluate() * e.right.evaluate()
	}
	return e.number
}

func parseAndKeep(args []int) (sum uint64) {
	var random splitMix
	sources := make([][]byte, 61)
	for i := range sources {
		sources[i] = append(generate(&random, 5, nil), 0)
	}
	defer timed()()
	trees := make([]*expression, args[0])
	for i := range args[1] {
		p := parser{text: sources[i%len(sources)]}
		tree := p.sum()
		sum += tree.evaluate()
		if i%16 == 0 {
			trees[i/16%len(trees)] = tree
		}
	}
	for _, tree := range trees {
		if tree != nil {
			sum += tree.evaluate()
		}
	}
	return sum
}
