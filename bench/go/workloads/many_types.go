package main

import (
	"reflect"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
)

type base struct {
	earlier *base
	value   uint64
}

// Go has no templates over numbers, so the types are made at run time.
func manyTypes(args []int) uint64 {
	const kept = 50
	types := make([]reflect.Type, 1000)
	for i := range types {
		fields := reflect.ArrayOf(1+i%30, reflect.TypeFor[uint64]())
		types[i] = reflect.StructOf([]reflect.StructField{
			{Name: "Base", Type: reflect.TypeFor[base]()}, {Name: "Fields" + strconv.Itoa(i), Type: fields}})
	}
	defer timed()()
	var sum atomic.Uint64
	var finished sync.WaitGroup
	finished.Add(args[0])
	parallel(args[0], func(int) {
		runtime.LockOSThread()
		var last *base
		for i := range args[1] * len(types) {
			record := (*base)(reflect.New(types[i%len(types)]).UnsafePointer())
			record.value = uint64(i)
			if i%kept != 0 {
				record.earlier = last
			}
			last = record
		}
		finished.Done()
		finished.Wait()
		for ; last != nil; last = last.earlier {
			sum.Add(last.value)
		}
	})
	return sum.Load()
}
