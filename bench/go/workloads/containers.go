package main

import "sync"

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
