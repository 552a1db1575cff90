package resources

import (
	"math"
	"testing"
)

func TestOnlyALargeHeapOfCountsGetsAMemoryLimit(t *testing.T) {
	if got := memoryLimit(400<<20, 1<<20, 10<<20); got != 437<<20 {
		t.Errorf("400 MiB of counts get %d MiB", got>>20)
	}
	if memoryLimit(4<<20, 1<<20, 5<<20) != math.MaxInt64 || memoryLimit(400<<20, 200<<20, 10<<20) != math.MaxInt64 {
		t.Error("a small heap, or one full of pointers, gets a limit")
	}
}

func TestGarbageDoesNotGrowWithTheCounts(t *testing.T) {
	for _, live := range []uint64{4 << 20, 30 << 20, 256 << 20, 1 << 30} {
		if garbage := live * uint64(gcPercent(live, 1<<20)) / 100; garbage > garbageBytes || garbage < garbageBytes/2 {
			t.Errorf("%d live bytes allow %d of garbage", live, garbage)
		}
	}
	if got := gcPercent(200<<20, 100<<20); got != 50 {
		t.Errorf("a heap that is half pointers gets %d%%", got)
	}
}
