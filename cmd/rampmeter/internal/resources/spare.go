package resources

import (
	"math"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// heldBytes is what the runtime has taken from the system and not given back.
func heldBytes() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}

// SpareMemory is how much of the container's memory this process can leave to another.
func SpareMemory() int64 {
	limit := ContainerMemory()
	if limit == 0 {
		return math.MaxInt64
	}
	return max(0, limit-heldBytes()-garbageBytes) // The margin is also for the binary and the kernel's buffers.
}

// StayWithin has the collector work harder as the process nears the size, and
// calls giveUp if that is not enough. Otherwise the kernel would end the whole container.
func StayWithin(size int64, giveUp func()) {
	debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), size/10*8))
	go func() {
		for heldBytes() <= size {
			time.Sleep(5 * time.Millisecond)
		}
		giveUp()
	}()
}
