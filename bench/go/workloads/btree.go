package main

import (
	"slices"
	"strconv"
)

const maxKeys = 32

type row struct {
	version int
	value   string
}

type page struct {
	keys     []uint64
	children []*page
	rows     []*row
}

func (p *page) placeOf(key uint64) int {
	at, found := slices.BinarySearch(p.keys, key)
	if found {
		return at
	}
	return max(at, 1) - 1
}

func cutUpperHalf[T any](all *[]T) []T {
	upper := slices.Clone((*all)[len(*all)/2:])
	*all = (*all)[:len(*all)/2]
	return upper
}

func (p *page) splitIfFull(at int) {
	full := p.children[at]
	if len(full.keys) <= maxKeys {
		return
	}
	upper := &page{cutUpperHalf(&full.keys), cutUpperHalf(&full.children), cutUpperHalf(&full.rows)}
	p.keys = slices.Insert(p.keys, at+1, upper.keys[0])
	p.children = slices.Insert(p.children, at+1, upper)
}

func (old *page) with(key uint64, r *row) *page {
	p := &page{slices.Clone(old.keys), slices.Clone(old.children), slices.Clone(old.rows)}
	switch at := p.placeOf(key); {
	case len(p.children) > 0:
		p.children[at] = p.children[at].with(key, r)
		p.splitIfFull(at)
	case p.keys[at] == key:
		p.rows[at] = r
	default:
		p.keys = slices.Insert(p.keys, at+1, key)
		p.rows = slices.Insert(p.rows, at+1, r)
	}
	return p
}

func (old *page) put(key uint64, r *row) *page {
	root := old.with(key, r)
	if len(root.keys) > maxKeys {
		root = &page{keys: []uint64{0}, children: []*page{root}}
		root.splitIfFull(0)
	}
	return root
}

func (p *page) scan(from uint64, limit int, found []*row) []*row {
	for at := p.placeOf(from); at < len(p.keys) && len(found) < limit; at++ {
		if len(p.children) == 0 {
			found = append(found, p.rows[at])
		} else {
			found = p.children[at].scan(from, limit, found)
		}
	}
	return found
}

func versionedBTree(args []int) (sum uint64) {
	const count = 1024
	var random splitMix
	defer timed()()
	versions := slices.Repeat([]*page{{keys: []uint64{0}, rows: []*row{{}}}}, count)
	for i := 1; i <= args[1]; i++ {
		r := &row{i, "balance=" + strconv.Itoa(random.below(1_000_000))}
		versions[i%count] = versions[(i-1)%count].put(mix(uint64(random.below(args[0])))>>1, r)
		if i%4 != 0 {
			continue
		}
		snapshot := versions[random.below(count)]
		for _, each := range snapshot.scan(random.next()>>1, 8, nil) {
			sum += uint64(each.version + len(each.value))
		}
	}
	return sum
}
