package main

import (
	"sync"
	"sync/atomic"
	"time"
)

type parked struct {
	started atomic.Int64
	release chan int
	group   sync.WaitGroup
}

func park(count int) *parked {
	p := &parked{release: make(chan int)}
	for range count {
		p.group.Go(func() {
			p.started.Add(1)
			<-p.release
		})
	}
	return p
}

func (p *parked) awaitStart(count int) uint64 {
	for p.started.Load() < int64(count) {
		time.Sleep(time.Millisecond)
	}
	return uint64(p.started.Load())
}

func (p *parked) stop() {
	close(p.release)
	p.group.Wait()
}

// looping repeats work on count goroutines. With no work, they spin without a call.
func looping(count int, work func()) (stop func()) {
	var stopped atomic.Bool
	var started, group sync.WaitGroup
	started.Add(count)
	for range count {
		group.Go(func() {
			started.Done()
			for !stopped.Load() {
				if work != nil {
					work()
				}
			}
		})
	}
	started.Wait()
	return func() {
		stopped.Store(true)
		group.Wait()
	}
}

func watchTicker(ticks int) uint64 {
	defer timed()()
	ticker := time.NewTicker(time.Millisecond)
	defer ticker.Stop()
	lateness := make([]float64, 0, ticks)
	for last := time.Now(); len(lateness) < ticks; {
		<-ticker.C
		now := time.Now()
		lateness = append(lateness, max(now.Sub(last)-time.Millisecond, 0).Seconds())
		last = now
	}
	report("late_p99", percentile(lateness, 0.99))
	report("late_max", percentile(lateness, 1))
	return uint64(len(lateness))
}
