package main

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
	"time"
	"unsafe"
)

const (
	megabyte            = 1 << 20
	verticesPerMegabyte = megabyte / int(unsafe.Sizeof(vertex{}))
	pointersPerMegabyte = megabyte / 8
)

func buildLiveTree(count int) *vertex {
	if count == 0 {
		return nil
	}
	root := &vertex{id: uint64(count)}
	root.edges[0] = buildLiveTree(count / 2)
	root.edges[1] = buildLiveTree((count - 1) / 2)
	return root
}

func buildLiveGraph(count int) *vertex {
	const primeStride = 2_654_435_761
	var random splitMix
	vertices := makeVertices(count)
	for i, v := range vertices {
		v.id = uint64(i)
		v.edges[0] = vertices[(i+primeStride)%count]
		v.edges[1] = vertices[random.below(count)]
		v.edges[2] = vertices[random.below(count)]
	}
	return vertices[0]
}

func walk(v *vertex) (sum uint64) {
	for step := 0; v != nil && step < 1000; step++ {
		sum += v.id
		v = v.edges[step%2]
	}
	return sum
}

func settledTree(megabytes int) *vertex {
	percent := debug.SetGCPercent(-1)
	root := buildLiveTree(megabytes * verticesPerMegabyte)
	runtime.GC()
	debug.SetGCPercent(percent)
	return root
}

func mark(build func(int) *vertex) func([]int) uint64 {
	return func(args []int) uint64 {
		debug.SetGCPercent(-1)
		root := build(args[0] * verticesPerMegabyte)
		defer timed()()
		for range args[1] {
			runtime.GC()
		}
		return walk(root)
	}
}

const treesPerMegabyte = 64

func churn(trees int) (sum uint64) {
	for range trees {
		sum += buildTree(9).count()
	}
	return sum
}

func metric(name string) metrics.Value {
	samples := []metrics.Sample{{Name: name}}
	metrics.Read(samples)
	return samples[0].Value
}

func churnOverLiveData(args []int) (sum uint64) {
	const collectorCPU = "/cpu/classes/gc/total:cpu-seconds"
	root := settledTree(args[0])
	defer tracedCycles()()
	defer timed()()
	before := metric(collectorCPU).Float64()
	for range args[1] {
		sum += churn(treesPerMegabyte)
	}
	report("gc_cpu", metric(collectorCPU).Float64()-before)
	return sum + walk(root)
}

func cyclesBesideParked(args []int) uint64 {
	const cycles = "/gc/cycles/total:gc-cycles"
	p := park(args[0])
	defer p.stop()
	started := p.awaitStart(args[0])
	runtime.GC()
	defer tracedCycles()()
	defer timed()()
	for last := metric(cycles).Uint64() + uint64(args[1]); metric(cycles).Uint64() < last; {
		churn(treesPerMegabyte)
	}
	return started
}

func tickerBesideArray(args []int) uint64 {
	leaf := new(tree)
	array := make([]*tree, args[0]*pointersPerMegabyte)
	for i := range array {
		array[i] = leaf
	}
	defer looping(1, runtime.GC)()
	ticks := watchTicker(args[1])
	return ticks + uint64(len(array)) + array[0].count()
}

func tickerBesideAllocation(args []int) uint64 {
	defer looping(1, func() {
		array := make([]*tree, args[0]*pointersPerMegabyte)
		time.Sleep(10 * time.Millisecond)
		runtime.KeepAlive(array)
	})()
	return watchTicker(args[1])
}

func timeRequest() float64 {
	start := time.Now()
	churn(10)
	return time.Since(start).Seconds()
}

func requestsWhileMarking(args []int) uint64 {
	root := settledTree(args[0])
	defer timed()()
	var outside, marking []float64
	for range args[1] {
		for range args[0] {
			outside = append(outside, timeRequest())
		}
		var done atomic.Bool
		go func() {
			runtime.GC()
			done.Store(true)
		}()
		for again := true; again; again = !done.Load() {
			runtime.Gosched()
			marking = append(marking, timeRequest())
		}
	}
	report("request_p99", percentile(marking, 0.99))
	report("slowdown", percentile(marking, 0.99)/percentile(outside, 0.99))
	return walk(root)
}

func serveRequests(count int) time.Duration {
	latencies := make([]float64, count)
	cpu := cpuTime()
	for i := range latencies {
		latencies[i] = timeRequest()
		runtime.Gosched()
	}
	report("request_p999", percentile(latencies, 0.999))
	return cpuTime() - cpu
}

func requestsBesideParked(args []int) uint64 {
	alone := serveRequests(args[1])
	p := park(args[0])
	defer p.stop()
	started := p.awaitStart(args[0])
	defer timed()()
	report("cpu_growth", serveRequests(args[1]).Seconds()/alone.Seconds())
	return started
}

// Go moves a local of this size to the heap.
func requestsBesideFrame(args []int) uint64 {
	var locals [3 * pointersPerMegabyte]*tree
	for i := range locals {
		locals[i] = new(tree)
	}
	defer timed()()
	serveRequests(args[0])
	return locals[args[0]%len(locals)].count()
}
