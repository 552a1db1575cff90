package resources

import (
	"runtime"
	"sync/atomic"
	"time"
)

const lookInterval, mostLooks = 150 * time.Microsecond, 200

// sweptFirst is large enough to be swept before the small objects that make up the rest of the garbage.
type sweptFirst [33 << 10]byte

// ServeDuringSweeps keeps requests from waiting for the collector's sweep where
// there is only one processor. Go's scheduler looks at the network when it has
// nothing else to run, which the sweeper denies it for milliseconds, and after
// it has stopped the world, which with one processor takes microseconds.
func ServeDuringSweeps() {
	// A finalizer runs as soon as its object is swept, and a cleanup once the whole sweep is over.
	swept := new(atomic.Bool)
	runtime.AddCleanup(new(*byte), func(swept *atomic.Bool) { swept.Store(true) }, swept)
	runtime.SetFinalizer(new(sweptFirst), func(*sweptFirst) {
		var stats runtime.MemStats
		for looks := 0; looks < mostLooks && runtime.GOMAXPROCS(0) == 1 && !swept.Load(); looks++ {
			runtime.ReadMemStats(&stats)
			time.Sleep(lookInterval)
		}
		ServeDuringSweeps()
	})
}
