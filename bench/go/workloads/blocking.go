package main

import (
	"sync/atomic"
	"syscall"
)

// Go makes no difference between a bare call and a declared one.
func blockingCalls(args []int, between func()) uint64 {
	defer timed()()
	var answered atomic.Uint64
	parallel(args[0], func(int) {
		for range args[2] {
			between()
			left := syscall.NsecToTimespec(int64(args[1]) * 1000)
			for syscall.Nanosleep(&left, &left) == syscall.EINTR {
			}
			answered.Add(1)
		}
	})
	return answered.Load()
}

func quickCalls(args []int) uint64 {
	file := must(syscall.Open("/dev/null", syscall.O_WRONLY, 0))
	defer syscall.Close(file)
	defer timed()()
	var written atomic.Uint64
	parallel(args[0], func(int) {
		text, own := []byte("x"), 0
		for range args[1] {
			own += must(syscall.Write(file, text))
		}
		written.Add(uint64(own))
	})
	return written.Load()
}
