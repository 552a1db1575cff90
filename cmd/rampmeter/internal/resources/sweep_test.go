package resources

import (
	"runtime"
	"runtime/metrics"
	"testing"
)

func stopsOfTheWorld() (stops uint64) {
	sample := []metrics.Sample{{Name: "/sched/pauses/total/other:seconds"}}
	metrics.Read(sample)
	for _, count := range sample[0].Value.Float64Histogram().Counts {
		stops += count
	}
	return stops
}

var garbage *[64]byte

// The order of finalizers and cleanups is not promised, so this notices if a new Go changes it.
func TestTheNetworkIsLookedAtDuringEachSweep(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	ServeDuringSweeps()
	const sweeps = 20
	looked := 0
	for range sweeps {
		before := stopsOfTheWorld()
		for range 20_000 {
			garbage = new([64]byte)
		}
		runtime.GC()
		if stopsOfTheWorld() > before {
			looked++
		}
	}
	if looked < sweeps/4 {
		t.Errorf("it looked during %d of %d sweeps", looked, sweeps)
	}
}
