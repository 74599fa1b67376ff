package main

import (
	"sync/atomic"
	"time"
)

type tree struct{ left, right *tree }

func buildTree(depth int) *tree {
	if depth == 0 {
		return &tree{}
	}
	return &tree{buildTree(depth - 1), buildTree(depth - 1)}
}

func (t *tree) count() uint64 {
	if t.left == nil {
		return 1
	}
	return 1 + t.left.count() + t.right.count()
}

func binaryTrees(args []int) uint64 {
	maxDepth, workers := args[0], args[1]
	defer timed()()
	var sum atomic.Uint64
	sum.Add(buildTree(maxDepth + 1).count())
	longLived := buildTree(maxDepth)
	for depth := 4; depth <= maxDepth; depth += 2 {
		trees := 1 << (maxDepth - depth + 4)
		parallel(workers, func(worker int) {
			var nodes uint64
			for i := worker; i < trees; i += workers {
				nodes += buildTree(depth).count()
			}
			sum.Add(nodes)
		})
	}
	return sum.Load() + longLived.count()
}

type wideTree struct {
	left, right *wideTree
	i, j        int32
}

func (t *wideTree) populate(depth int) *wideTree {
	if depth > 0 {
		t.left, t.right = &wideTree{}, &wideTree{}
		t.left.populate(depth - 1)
		t.right.populate(depth - 1)
	}
	return t
}

func bottomUp(depth int) *wideTree {
	if depth == 0 {
		return &wideTree{}
	}
	return &wideTree{left: bottomUp(depth - 1), right: bottomUp(depth - 1)}
}

func (t *wideTree) leftHeight() (height uint64) {
	for ; t.left != nil; t = t.left {
		height++
	}
	return height
}

func (t *wideTree) count() uint64 {
	if t == nil {
		return 0
	}
	return 1 + t.left.count() + t.right.count()
}

func gcBench(args []int) uint64 {
	maxDepth := args[0]
	defer timed()()
	sum := bottomUp(maxDepth + 2).leftHeight()
	longLived := new(wideTree).populate(maxDepth)
	numbers := make([]float64, 500_000)
	for i := range len(numbers) / 2 {
		numbers[i] = float64(i) / 2
	}
	for depth := 4; depth <= maxDepth; depth += 2 {
		trees := 1 << (maxDepth - depth + 3)
		for range trees {
			sum += new(wideTree).populate(depth).leftHeight()
		}
		for range trees {
			sum += bottomUp(depth).leftHeight()
		}
	}
	return sum + longLived.count() + uint64(numbers[1000])
}

type payload struct {
	left, right *payload
	data        *buffer128
}

func makePayload(depth int, key uint64) *payload {
	if depth > 0 {
		return &payload{left: makePayload(depth-1, key), right: makePayload(depth-1, key)}
	}
	return &payload{data: &buffer128{value: key}}
}

type splayNode struct {
	left, right *splayNode
	payload     *payload
	key         uint64
}

func splay(root *splayNode, key uint64) *splayNode {
	var smaller, larger *splayNode
	smallerEnd, largerEnd := &smaller, &larger
	for {
		if key < root.key {
			if child := root.left; child != nil && key < child.key {
				root.left, child.right = child.right, root
				root = child
			}
			if root.left == nil {
				break
			}
			*largerEnd = root
			largerEnd, root = &root.left, root.left
		} else {
			if child := root.right; child != nil && key >= child.key {
				root.right, child.left = child.left, root
				root = child
			}
			if root.right == nil {
				break
			}
			*smallerEnd = root
			smallerEnd, root = &root.right, root.right
		}
	}
	*smallerEnd, *largerEnd = root.left, root.right
	root.left, root.right = smaller, larger
	return root
}

func splayInsert(root *splayNode, key uint64) *splayNode {
	node := &splayNode{payload: makePayload(5, key), key: key}
	if root == nil {
		return node
	}
	if root = splay(root, key); key < root.key {
		node.left, node.right, root.left = root.left, root, nil
	} else {
		node.left, node.right, root.right = root, root.right, nil
	}
	return node
}

func splayChurn(args []int) (sum uint64) {
	var random splitMix
	defer timed()()
	var root *splayNode
	for range args[0] {
		root = splayInsert(root, random.next()>>1)
	}
	for range args[1] {
		key := random.next() >> 1
		if root = splayInsert(root, key); root.left != nil {
			dropped := splay(root.left, key)
			sum += dropped.key
			root.left = dropped.left
		} else {
			root = root.right
		}
	}
	return sum
}

func messageRing(args []int) (sum uint64) {
	defer timed()()
	ring := make([]*buffer1024, args[0])
	var longest time.Duration
	last := time.Now()
	for i := range args[1] {
		message := &buffer1024{value: uint64(i)}
		for j := range message.rest {
			message.rest[j] = uint64(i)
		}
		slot := &ring[i%len(ring)]
		if *slot != nil {
			sum += (*slot).value
		}
		*slot = message
		if i%64 == 0 {
			now := time.Now()
			longest, last = max(longest, now.Sub(last)), now
		}
	}
	report("longest_stall", longest.Seconds())
	return sum
}
