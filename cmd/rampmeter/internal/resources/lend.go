package resources

import (
	"math"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"
)

// heldBytes is what the runtime has taken from the system and not given back.
func heldBytes() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}

// reservedBytes of a container are for the binary and the kernel's buffers.
const reservedBytes = 8 << 20

// lentFrom, unless zero, is the memory limit that holds while the rest is lent.
var lentFrom atomic.Int64

// Lend returns how much of a container's memory another process may have. If
// that would be less than wanted, this one makes do with very little garbage until takeBack.
func Lend(containerMemory, wanted int64) (lent int64, takeBack func()) {
	if containerMemory == 0 {
		return math.MaxInt64, func() {}
	}
	usable := containerMemory - reservedBytes
	if spare := usable - heldBytes() - garbageBytes; spare >= wanted {
		return spare, func() {}
	}
	debug.FreeOSMemory()
	// The runtime stays 3% below its limit.
	kept, usual := max(usable-wanted, heldBytes()/96*100+leastHeap), debug.SetMemoryLimit(-1)
	lentFrom.Store(kept)
	debug.SetMemoryLimit(min(usual, kept))
	return max(0, usable-kept), sync.OnceFunc(func() {
		lentFrom.Store(0)
		debug.SetMemoryLimit(usual)
	})
}

// StayWithin has the collector work harder as the process nears the size, and
// calls giveUp if that is not enough. Otherwise the kernel would end the whole container.
func StayWithin(size int64, giveUp func()) {
	debug.SetMemoryLimit(ceilingWithin(size))
	go func() {
		for heldBytes() <= size {
			time.Sleep(5 * time.Millisecond)
		}
		giveUp()
	}()
}
