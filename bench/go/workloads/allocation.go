package main

import (
	"runtime"
	"sync/atomic"
)

type link struct {
	next  *link
	value uint64
}

type buffer[Rest any] struct {
	value uint64
	rest  Rest
}

type (
	buffer128  = buffer[[128/8 - 1]uint64]
	buffer1024 = buffer[[1024/8 - 1]uint64]
)

const kept = 16

func allocateLinks(args []int) (sum uint64) {
	defer timed()()
	var recent [kept]*link
	for i := range recent {
		recent[i] = new(link)
	}
	for i := range args[0] {
		slot := &recent[i&(kept-1)]
		sum += (*slot).value
		*slot = &link{value: uint64(i)}
	}
	return sum
}

var destroyed atomic.Int64

func allocate[Rest any](count int, destructors bool) (sum uint64) {
	var recent [kept]*buffer[Rest]
	for i := range recent {
		recent[i] = new(buffer[Rest])
	}
	for i := range count {
		slot := &recent[i&(kept-1)]
		sum += (*slot).value
		fresh := new(buffer[Rest])
		fresh.value = uint64(i)
		if destructors {
			runtime.AddCleanup(fresh, func(struct{}) { destroyed.Add(1) }, struct{}{})
		}
		*slot = fresh
	}
	for destructors && destroyed.Load() < int64(count-64) {
		runtime.GC()
	}
	return sum
}

func allocateBuffers(destructors bool) func([]int) uint64 {
	bySize := map[int]func(int, bool) uint64{
		16:      allocate[[16/8 - 1]uint64],
		128:     allocate[[128/8 - 1]uint64],
		1024:    allocate[[1024/8 - 1]uint64],
		32768:   allocate[[32768/8 - 1]uint64],
		1048576: allocate[[1048576/8 - 1]uint64],
	}
	return func(args []int) uint64 {
		defer timed()()
		return bySize[args[0]](args[1], destructors)
	}
}
