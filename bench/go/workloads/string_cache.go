package main

import "strconv"

type entry struct {
	newer, older *entry
	key          string
	value        []byte
}

func (e *entry) unlink() {
	e.newer.older, e.older.newer = e.older, e.newer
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
