package reload

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// setNice sets it for each thread, as Linux needs. A failure costs only latency.
func setNice(nice int) {
	priority := unix.SchedAttr{Nice: int32(nice)}
	if nice == whenIdle {
		priority = unix.SchedAttr{Policy: unix.SCHED_IDLE}
	}
	for range 2 { // The second time finds the threads that were started meanwhile.
		threads, _ := os.ReadDir("/proc/self/task")
		for _, thread := range threads {
			id, _ := strconv.Atoi(thread.Name())
			_ = unix.SchedSetAttr(id, &priority, 0)
		}
	}
}
