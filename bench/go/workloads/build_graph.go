package main

import (
	"strconv"
	"strings"
)

const (
	layers            = 5
	targetsPerPackage = 16
)

type artifact struct {
	digest  uint64
	command string
}

type target struct {
	label        string
	source       uint64
	dependencies []string
	output       *artifact
}

type workspace struct {
	width   int
	random  splitMix
	targets map[string]*target
}

func label(pkg, target int) string {
	return "//src/package" + strconv.Itoa(pkg) + ":target" + strconv.Itoa(target)
}

func (w *workspace) anyLabel(pkg int) string { return label(pkg, w.random.below(targetsPerPackage)) }

func (w *workspace) load(pkg int) {
	for i := range targetsPerPackage {
		t := &target{label: label(pkg, i), source: w.random.next()}
		if pkg >= w.width {
			for range 1 + w.random.below(5) {
				t.dependencies = append(t.dependencies, w.anyLabel((pkg/w.width-1)*w.width+(pkg+w.random.below(8))%w.width))
			}
		}
		w.targets[t.label] = t
	}
}

func (w *workspace) build(name string, checked map[*target]bool) *artifact {
	t := w.targets[name]
	if checked[t] {
		return t.output
	}
	checked[t] = true
	var inputs []*artifact
	for _, dependency := range t.dependencies {
		inputs = append(inputs, w.build(dependency, checked))
	}
	digest := t.source
	for _, input := range inputs {
		digest = mix(digest + input.digest + uint64(len(input.command)))
	}
	if t.output == nil || t.output.digest != digest {
		var command strings.Builder
		command.WriteString("cc -O2 -o ")
		command.WriteString(t.label)
		for _, dependency := range t.dependencies {
			command.WriteByte(' ')
			command.WriteString(dependency)
		}
		t.output = &artifact{digest, command.String()}
	}
	return t.output
}

func buildGraph(args []int) (sum uint64) {
	defer timed()()
	w := workspace{width: args[0], targets: map[string]*target{}}
	for pkg := range layers * w.width {
		w.load(pkg)
	}
	for range args[1] {
		w.load(w.random.below(layers * w.width))
		checked := map[*target]bool{}
		digest := w.build(w.anyLabel((layers-1)*w.width+w.random.below(w.width)), checked).digest
		sum += digest + uint64(len(checked))
	}
	return sum
}
