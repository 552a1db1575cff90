// Package resources fits the process to its container. The Go runtime itself
// follows the container's CPU limit.
package resources

import (
	"cmp"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// ContainerMemory returns the container's limit in bytes, or 0 if there is none.
func ContainerMemory() int64 {
	limit, err := memlimit.FromCgroup()
	if err != nil {
		return 0
	}
	return int64(limit)
}

// garbageBytes is how much may pile up between collections.
const garbageBytes = 24 << 20

// leastHeap is the runtime's, which it also scales by the collector's percentage.
const leastHeap = 4 << 20

// TuneCollector has the collector run after a fixed amount of garbage. Go's
// default is a share of the live heap, which is too often for a small heap and
// doubles the memory of a large one, though counts cost nothing to scan. GOGC
// and GOMEMLIMIT, where set, are left in force.
func TuneCollector(containerMemory int64) {
	t := tuner{ceiling: math.MaxInt64, setsLimit: os.Getenv("GOMEMLIMIT") == ""}
	if containerMemory > 0 && t.setsLimit {
		t.ceiling = ceilingWithin(containerMemory)
		debug.SetMemoryLimit(t.ceiling)
	}
	if os.Getenv("GOGC") == "" {
		t.retune()
	}
}

// ceilingWithin leaves a fifth of the memory for the binary and the kernel's buffers.
func ceilingWithin(memory int64) int64 { return memory / 10 * 8 }

type tuner struct {
	ceiling   int64
	setsLimit bool
}

// retune runs again after each collection.
func (t tuner) retune() {
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}, {Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/free:bytes"}, {Name: "/memory/classes/heap/released:bytes"},
	}
	metrics.Read(samples)
	value := func(i int) uint64 { return samples[i].Value.Uint64() }
	live, scannable, overhead := value(0), value(1), value(2)-value(3)-value(4)-value(5)
	debug.SetGCPercent(gcPercent(live, scannable))
	if t.setsLimit {
		debug.SetMemoryLimit(min(cmp.Or(lentFrom.Load(), t.ceiling), t.ceiling, memoryLimit(live, scannable, overhead)))
	}
	runtime.AddCleanup(new(*byte), tuner.retune, t)
}

// memoryLimit has the runtime give back the tables that counts have outgrown,
// of which it would keep a tenth of the heap. A small heap needs no limit.
func memoryLimit(live, scannable, overhead uint64) int64 {
	if counts := live - min(live, scannable); counts < 4*garbageBytes || scannable > garbageBytes {
		return math.MaxInt64
	}
	return int64(live + overhead + garbageBytes + garbageBytes/8)
}

// gcPercent allows more garbage where there is more to scan, as with a great many connections.
func gcPercent(live, scannable uint64) int {
	return int(max(1, max(garbageBytes, scannable)*100/max(live, leastHeap)))
}
