// A Go library for a C++ host. Its goroutines have small stacks, and are preempted by SIGURG.
package main

import "C"

import "sync"

type node struct{ left, right *node }

func build(depth int) *node {
	if depth == 0 {
		return &node{}
	}
	return &node{build(depth - 1), build(depth - 1)}
}

func (n *node) count() int {
	if n.left == nil {
		return 1
	}
	return 1 + n.left.count() + n.right.count()
}

// CountNodes builds four trees of that depth, each on a goroutine of its own, and returns their total size.
//
//export CountNodes
func CountNodes(depth C.int) C.long {
	var counts [4]int
	var group sync.WaitGroup
	for i := range counts {
		group.Go(func() { counts[i] = build(int(depth)).count() })
	}
	group.Wait()
	return C.long(counts[0] + counts[1] + counts[2] + counts[3])
}

func main() {}
