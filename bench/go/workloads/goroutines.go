package main

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

func spawn(args []int) uint64 {
	defer timed()()
	var sum atomic.Uint64
	for range args[1] {
		var group sync.WaitGroup
		for i := range uint64(args[0]) {
			group.Go(func() { sum.Add(i) })
		}
		group.Wait()
	}
	return sum.Load()
}

func yield(args []int) uint64 {
	defer timed()()
	var sum atomic.Uint64
	parallel(args[0], func(int) {
		yields := 0
		for ; yields < args[1]; yields++ {
			runtime.Gosched()
		}
		sum.Add(uint64(yields))
	})
	return sum.Load()
}

func roundTrip(args []int) (value uint64) {
	defer timed()()
	ping, pong := make(chan uint64), make(chan uint64)
	go func() {
		for value := range ping {
			pong <- value + 1
		}
	}()
	for range args[0] {
		ping <- value
		value = <-pong
	}
	close(ping)
	return value
}

func sendNumbers(channel chan<- uint64, count int) {
	for i := range uint64(count) {
		channel <- i
	}
}

func bufferedChannel(args []int) uint64 {
	defer timed()()
	channel := make(chan uint64, 128)
	go func() {
		parallel(4, func(int) { sendNumbers(channel, args[0]) })
		close(channel)
	}()
	var sum atomic.Uint64
	parallel(4, func(int) {
		var received uint64
		for value := range channel {
			received += value
		}
		sum.Add(received)
	})
	return sum.Load()
}

func selectFour(args []int) (sum uint64) {
	defer timed()()
	var channels [4]chan uint64
	for i := range channels {
		channels[i] = make(chan uint64, 16)
		go sendNumbers(channels[i], args[0])
	}
	for range 4 * args[0] {
		var value uint64
		select {
		case value = <-channels[0]:
		case value = <-channels[1]:
		case value = <-channels[2]:
		case value = <-channels[3]:
		}
		sum += value
	}
	return sum
}

func contendedMutex(args []int) (sum uint64) {
	defer timed()()
	var mutex sync.Mutex
	parallel(args[0], func(int) {
		for i := range uint64(args[1]) {
			mutex.Lock()
			sum += i
			mutex.Unlock()
		}
	})
	return sum
}

func timer(args []int) (stopped uint64) {
	defer timed()()
	for range args[0] {
		if time.NewTimer(time.Hour).Stop() {
			stopped++
		}
	}
	return stopped
}

func timeout(args []int) (cancelled uint64) {
	defer timed()()
	server, stop := context.WithCancel(context.Background())
	defer stop()
	for range args[0] {
		request, cancel := context.WithTimeout(server, time.Hour)
		cancel()
		if request.Err() != nil {
			cancelled++
		}
	}
	return cancelled
}

func skynetNode(parent chan<- uint64, first, leaves uint64) {
	if leaves < 10 {
		parent <- first
		return
	}
	children := make(chan uint64, 10)
	for i := range uint64(10) {
		go skynetNode(children, first+i*leaves/10, leaves/10)
	}
	var sum uint64
	for range 10 {
		sum += <-children
	}
	parent <- sum
}

func skynet(args []int) uint64 {
	defer timed()()
	result := make(chan uint64, 1)
	skynetNode(result, 0, uint64(args[0]))
	return <-result
}

//go:noinline
func doJob(value uint64, steps int) uint64 {
	for range steps {
		value = mix(value + 1)
	}
	return value
}

func workerPool(args []int) uint64 {
	before := cpuTime()
	var plain uint64
	for i := range uint64(args[0]) {
		plain += doJob(i, args[1])
	}
	var sum atomic.Uint64
	sum.Store(plain)
	between := cpuTime()
	defer timed()()
	jobs := make(chan uint64, args[2])
	go func() {
		sendNumbers(jobs, args[0])
		close(jobs)
	}()
	parallel(4, func(int) {
		var own uint64
		for value := range jobs {
			own += doJob(value, args[1])
		}
		sum.Add(own)
	})
	report("runtime_share", max(1-(between-before).Seconds()/(cpuTime()-between).Seconds(), 0))
	return sum.Load()
}

func parkedMemory(args []int) uint64 {
	before := residentBytes()
	defer timed()()
	p := park(args[0])
	defer p.stop()
	started := p.awaitStart(args[0])
	report("bytes_each", (residentBytes()-before)/float64(args[0]))
	return started
}

func unstartedMemory(args []int) uint64 {
	park(1).stop()
	before := residentBytes()
	defer timed()()
	p := park(args[0])
	defer p.stop()
	report("bytes_each", (residentBytes()-before)/float64(args[0]))
	return p.awaitStart(args[0])
}

func tickerBesideHogs(args []int) uint64 {
	defer looping(args[0], nil)()
	return watchTicker(args[1])
}

func medianCollection(cycles int) float64 {
	var times []float64
	for range cycles {
		start := time.Now()
		runtime.GC()
		times = append(times, time.Since(start).Seconds())
	}
	return percentile(times, 0.5)
}

func collectBesideHogs(args []int) uint64 {
	usual := medianCollection(args[1])
	defer looping(args[0], nil)()
	defer timed()()
	report("delay", max(medianCollection(args[1])-usual, 0))
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return uint64(stats.NumForcedGC)
}
