package main

import (
	"strconv"
	"sync"
)

func pool(args []int) (sum uint64) {
	buffers := sync.Pool{New: func() any { return new(buffer1024) }}
	defer timed()()
	for i := range args[0] {
		b := buffers.Get().(*buffer1024)
		b.value = uint64(i)
		sum += b.value
		buffers.Put(b)
	}
	return sum
}

func filledMap(size int) map[uint64]uint64 {
	m := map[uint64]uint64{}
	for i := range uint64(size) {
		m[mix(i)] = i
	}
	return m
}

func mapInsert(args []int) (sum uint64) {
	defer timed()()
	for range args[1] {
		sum += uint64(len(filledMap(args[0])))
	}
	return sum
}

func mapFind(args []int, first int) (sum uint64) {
	size := args[0]
	m := filledMap(size)
	defer timed()()
	for range args[1] {
		for i := first; i < first+size; i++ {
			if value, found := m[mix(uint64(i))]; found {
				sum += value
			} else {
				sum++
			}
		}
	}
	return sum
}

func mapErase(args []int) (sum uint64) {
	for range args[1] {
		m := filledMap(args[0])
		stop := timed()
		for i := range uint64(args[0]) {
			delete(m, mix(i))
			sum += uint64(len(m))
		}
		stop()
	}
	return sum
}

func vectorAppend(args []int) (sum uint64) {
	size := args[0]
	defer timed()()
	for round := range args[1] {
		var numbers []uint64
		for i := range uint64(size) {
			numbers = append(numbers, i)
		}
		sum += numbers[round%size] + uint64(len(numbers))
	}
	return sum
}

type entry struct {
	newer, older *entry
	key          string
	value        []byte
}

func (e *entry) unlink() {
	e.newer.older, e.older.newer = e.older, e.newer
	e.newer, e.older = nil, nil
}

func stringCache(args []int) (sum uint64) {
	capacity := args[0]
	var random splitMix
	defer timed()()
	entries := map[string]*entry{}
	ends := new(entry)
	ends.newer, ends.older = ends, ends
	prefix := append(make([]byte, 0, 32), "user:"...)
	for range args[1] {
		id := random.below(1 + random.below(capacity*8))
		key := strconv.AppendInt(prefix, int64(id), 10)
		e := entries[string(key)]
		if e != nil {
			sum += uint64(len(e.value))
			e.unlink()
		} else {
			e = &entry{key: string(key), value: make([]byte, 64+id%256)}
			entries[e.key] = e
		}
		e.newer, e.older = ends, ends.older
		ends.older.newer = e
		ends.older = e
		if len(entries) > capacity {
			delete(entries, ends.newer.key)
			ends.newer.unlink()
		}
	}
	return sum
}
