package resources

import (
	"math"
	"runtime/debug"
	"testing"
)

func TestAFullContainerLendsTheRoomForGarbage(t *testing.T) {
	debug.FreeOSMemory()
	container := heldBytes() + reservedBytes + garbageBytes
	lent, takeBack := Lend(container, 16<<20)
	if limit := debug.SetMemoryLimit(-1); lent < 16<<20 || lent+limit > container-reservedBytes {
		t.Errorf("of %d MiB, %d are lent and %d kept", container>>20, lent>>20, limit>>20)
	}
	if takeBack(); debug.SetMemoryLimit(-1) != math.MaxInt64 {
		t.Error("the limit stays")
	}
}

func TestARoomyContainerLendsWithoutALimit(t *testing.T) {
	lent, takeBack := Lend(1<<30, 16<<20)
	defer takeBack()
	if lent < 1<<29 || lent > 1<<30-garbageBytes || debug.SetMemoryLimit(-1) != math.MaxInt64 {
		t.Errorf("%d MiB are lent, under a limit of %d", lent>>20, debug.SetMemoryLimit(-1))
	}
}
