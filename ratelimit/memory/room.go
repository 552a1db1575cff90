package memory

import (
	"math"
	"time"
)

// retryDelay, in milliseconds, keeps a flood at the cap from scanning a shard for each request.
const retryDelay = 1000

// makeRoomForKey reports whether the table can take one more key.
func (sh *shard) makeRoomForKey(now int64) bool {
	if sh.budget.exact.Load() > sh.budget.forKeys {
		return false // What is left is for the logs of the keys that we have.
	}
	if !sh.table.isFull() {
		return true
	}
	if now < sh.retryKeysAt {
		return false
	}
	sh.removeExpired(now)
	// Unless that freed a good part of the table, it would soon be scanned again.
	if wanted := slotsFor(sh.table.used); wanted > len(sh.table.slots)+len(sh.table.slots)/4 && !sh.resizeTable(wanted) {
		sh.retryKeysAt = now + retryDelay
	}
	return !sh.table.isFull()
}

// makeRoomForLog reports whether the arena can be extended by that many words.
func (sh *shard) makeRoomForLog(words int, now int64) bool {
	if len(sh.logs)+words <= cap(sh.logs) {
		return true
	}
	if now < sh.retryLogsAt {
		return false
	}
	if !sh.compactLogs(sh.arenaSizeFor(sh.liveLogWords(now)+words), now) {
		sh.retryLogsAt = now + retryDelay
		return false
	}
	return true
}

// arenaSizeFor adds enough spare room to pay for the next compaction.
func (sh *shard) arenaSizeFor(words int) int { return words + max(words/8, len(sh.table.slots)/4) }

func (sh *shard) resizeTable(slots int) bool {
	if !sh.budget.take(int64(slots-len(sh.table.slots))*slotBytes, sh.budget.forKeys) {
		return false
	}
	sh.table.resize(slots)
	return true
}

func (sh *shard) removeExpired(now int64) {
	if now < sh.nextExpiry {
		return
	}
	sh.nextExpiry = math.MaxInt64
	for i := 0; i < len(sh.table.slots); {
		expiry := sh.table.slots[i].expiry
		if expiry != 0 && expiry <= now {
			sh.table.removeAt(i) // Another slot may take its place.
			continue
		}
		if expiry != 0 {
			sh.nextExpiry = min(sh.nextExpiry, expiry)
		}
		i++
	}
}

// sweep removes what has expired, and gives back memory that is mostly unused.
func (sh *shard) sweep(now int64) (scannedSlots int) {
	sh.overflow.release(now, sh.budget)
	if now < sh.nextExpiry {
		return 0
	}
	scannedSlots = len(sh.table.slots)
	sh.removeExpired(now)
	if sh.table.used == 0 {
		sh.resizeTable(0)
	} else if wanted := slotsFor(sh.table.used); wanted < len(sh.table.slots)/2 {
		sh.resizeTable(wanted)
	}
	if cap(sh.logs) == 0 {
		return scannedSlots
	}
	if live := sh.liveLogWords(now); live == 0 {
		sh.compactLogs(0, now)
	} else if wanted := sh.arenaSizeFor(live); wanted < cap(sh.logs)/2 {
		sh.compactLogs(wanted, now)
	}
	return scannedSlots
}

// The background sweep visits every shard in sweepSteps ticks.
const (
	sweepTick  = 50 * time.Millisecond
	sweepSteps = 64
	// It pauses after this many slots, as on one core only that lets new requests in.
	slotsPerPause, sweepPause = 4096, 100 * time.Microsecond
)

func (s *Store) sweepUntil(done <-chan struct{}) {
	ticker := time.NewTicker(sweepTick)
	defer ticker.Stop()
	for step := 0; ; step = (step + 1) % sweepSteps {
		select {
		case <-done:
			return
		case <-ticker.C:
		}
		for i, scanned := step, 0; i < len(s.shards); i += sweepSteps {
			sh, reading := &s.shards[i], s.clock.Now().UnixMilli()
			sh.mu.Lock()
			scanned += sh.sweep(s.advance(reading))
			sh.mu.Unlock()
			if scanned >= slotsPerPause {
				scanned = 0
				time.Sleep(sweepPause)
			}
		}
	}
}
