// The Go twins of the workloads in bench/cpp. Each file mirrors the one of the same name there.
package main

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// A workload takes integer arguments and returns its checksum.
var workloads = map[string]func(args []int) uint64{
	"allocate-links":            allocateLinks,
	"allocate":                  allocateBuffers(false),
	"allocate-with-destructors": allocateBuffers(true),
	"binary-trees":              binaryTrees,
	"gcbench":                   gcBench,
	"splay":                     splayChurn,
	"ring":                      messageRing,
	"parser":                    parseAndKeep,
	"persistent-map":            persistentMap,
	"graph":                     rewireGraph,
	"documents":                 documents,
	"btree":                     versionedBTree,
	"broker":                    runBroker,
	"build-graph":               buildGraph,
	"many-types":                manyTypes,
	"requests-beside-parked":    requestsBesideParked,
	"requests-beside-frame":     requestsBesideFrame,
	"pool":                      pool,
	"map-insert":                mapInsert,
	"map-hit":                   func(args []int) uint64 { return mapFind(args, 0) },
	"map-miss":                  func(args []int) uint64 { return mapFind(args, args[0]) },
	"map-erase":                 mapErase,
	"vector-append":             vectorAppend,
	"string-cache":              stringCache,
	"spawn":                     spawn,
	"yield":                     yield,
	"round-trip":                roundTrip,
	"buffered-channel":          bufferedChannel,
	"select":                    selectFour,
	"mutex":                     contendedMutex,
	"timer":                     timer,
	"timeout":                   timeout,
	"skynet":                    skynet,
	"worker-pool":               workerPool,
	"parked-memory":             parkedMemory,
	"unstarted-memory":          unstartedMemory,
	"ticker-beside-hogs":        tickerBesideHogs,
	"collect-beside-hogs":       collectBesideHogs,
	"bare-calls":                func(args []int) uint64 { return blockingCalls(args, func() {}) },
	"declared-calls":            func(args []int) uint64 { return blockingCalls(args, func() {}) },
	"yielding-calls":            func(args []int) uint64 { return blockingCalls(args, runtime.Gosched) },
	"quick-calls":               quickCalls,
	"mark-tree":                 mark(buildLiveTree),
	"mark-graph":                mark(buildLiveGraph),
	"churn":                     churnOverLiveData,
	"cycles-beside-parked":      cyclesBesideParked,
	"ticker-beside-array":       tickerBesideArray,
	"ticker-beside-allocation":  tickerBesideAllocation,
	"requests-while-marking":    requestsWhileMarking,
}

var measuredWall, measuredCPU time.Duration

func main() {
	if len(os.Args) < 3 || workloads[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "usage: workloads NAME INTEGER...; bench_tern lists them")
		os.Exit(2)
	}
	var args []int
	for _, text := range os.Args[2:] {
		args = append(args, must(strconv.Atoi(text)))
	}
	fmt.Printf("checksum=%d\n", workloads[os.Args[1]](args))
	report("wall", measuredWall.Seconds())
	report("cpu", measuredCPU.Seconds())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func report(name string, value float64) { fmt.Printf("%s=%.9g\n", name, value) }

func cpuTime() time.Duration {
	var usage syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// timed measures until the function that it returns is called.
func timed() (stop func()) {
	cpu := cpuTime()
	start := time.Now()
	return func() {
		measuredWall += time.Since(start)
		measuredCPU += cpuTime() - cpu
	}
}

// tracedCycles tells the harness which gctrace lines to count.
func tracedCycles() (stop func()) {
	fmt.Fprintln(os.Stderr, "bench: begin")
	return func() { fmt.Fprintln(os.Stderr, "bench: end") }
}

func residentBytes() (total float64) {
	words := strings.Fields(string(must(os.ReadFile("/proc/self/status"))))
	for i, word := range words {
		if word == "VmRSS:" || word == "VmPTE:" {
			total += must(strconv.ParseFloat(words[i+1], 64)) * 1024
		}
	}
	return total
}

func percentile(samples []float64, fraction float64) float64 {
	slices.Sort(samples)
	return samples[min(len(samples)-1, int(fraction*float64(len(samples))))]
}

func parallel(workers int, work func(worker int)) {
	var group sync.WaitGroup
	for worker := range workers {
		group.Go(func() { work(worker) })
	}
	group.Wait()
}

func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

type splitMix uint64

func (r *splitMix) next() uint64 {
	*r += 0x9e3779b97f4a7c15
	return mix(uint64(*r))
}

func (r *splitMix) below(limit int) int { return int((r.next() >> 32) * uint64(limit) >> 32) }
