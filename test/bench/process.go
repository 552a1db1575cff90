//go:build linux

package main

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"example.com/rampmeter/test/harness"
)

// pinGenerator holds this process to the first core. Servers get the last ones.
func (b *bench) pinGenerator() {
	b.pin(os.Getpid(), 0, 1)
	runtime.GOMAXPROCS(1)
}

func (b *bench) firstServerCore() int { return runtime.NumCPU() - b.Cores }

func (b *bench) pinServer(pid int) { b.pin(pid, b.firstServerCore(), b.Cores) }

func (b *bench) pin(pid, firstCore, cores int) {
	var set unix.CPUSet
	for core := range cores {
		set.Set(firstCore + core)
	}
	threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	harness.Check(b.t, err)
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		harness.Check(b.t, unix.SchedSetaffinity(id, &set))
	}
}

// cpuTime is the user and system time of all the threads of the processes.
func (b *bench) cpuTime(pids ...int) (total time.Duration) {
	for _, pid := range pids {
		const schedulerClock = 2 // As clock_getcpuclockid(3) would work it out.
		var spent unix.Timespec
		harness.Check(b.t, unix.ClockGettime(^int32(pid)<<3|schedulerClock, &spent))
		total += time.Duration(spent.Nano())
	}
	return total
}

// resetPeakMemory has VmHWM start again from the present size.
func (b *bench) resetPeakMemory(pids ...int) {
	for _, pid := range pids {
		harness.Check(b.t, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte("5"), 0))
	}
}

// mebibytes adds up a field of /proc/PID/status, such as VmRSS.
func (b *bench) mebibytes(field string, pids ...int) (total float64) {
	for _, pid := range pids {
		_, rest, _ := strings.Cut(harness.ReadFile(b.t, fmt.Sprintf("/proc/%d/status", pid)), field+":")
		var kibibytes float64
		_, err := fmt.Sscan(rest, &kibibytes)
		harness.Check(b.t, err)
		total += kibibytes / 1024
	}
	return total
}
