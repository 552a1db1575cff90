package memory

const wordBytes = 4

// arena holds a shard's hit logs in one block, which the collector skips. Logs
// are taken from its end, and compaction drops those that were left behind.
type arena []uint32

// log returns the words of the log that a count's value names.
func (a arena) log(value uint32) []uint32 {
	words := a[value&^hasLog:]
	return words[:headerWords+words[roomWord]&^wideLog]
}

// extend takes an empty log from the arena's spare capacity, and returns the value that names it.
func (a *arena) extend(room, width int) uint32 {
	place := len(*a)
	*a = (*a)[:place+headerWords+room]
	(*a)[place+roomWord] = uint32(room + (width-1)*wideLog)
	return uint32(place) | hasLog
}

// appendToLog adds hits to the slot's log, and reports whether it had one with room.
func (sh *shard) appendToLog(s *slot, hits, expiry, now int64) bool {
	if s.value&hasLog == 0 {
		return false
	}
	var log hitLog
	log.open(sh.logs.log(s.value), s.expiry)
	if expiry != s.expiry { // A hit in this same millisecond has already dropped what expired.
		log.words[startWord] = uint32(log.firstLive(now))
	}
	return log.hitsFrom(log.start())+hits <= maxHits && log.push(hits, expiry)
}

// growLog returns the slot's count with more hits in a log that is made, moved
// or repacked for them. Where the budget is spent, the count is not exact.
func (sh *shard) growLog(s *slot, hits, expiry, now int64) (n count, isExact bool) {
	var log hitLog
	isStored := s.value&hasLog != 0
	if isStored {
		log.open(sh.logs.log(s.value), s.expiry)
	} else {
		log.open([]uint32{2 | wideLog, 0, 1, uint32(s.expiry), s.value}, s.expiry)
	}
	live := log.hitsFrom(log.start())
	n, collapsed := count{expiry, s.value}, count{s.expiry, uint32(live)}.merged(hits, expiry)
	if live+hits > maxHits {
		return collapsed, false
	}

	needed, width := (log.distinctExpiries()+1)*2, 2
	if narrow := live + hits; narrow <= int64(needed) {
		needed, width = int(narrow), 1
	}
	room := len(log.words) - headerWords
	fits := isStored && width == log.width && room >= needed+needed/8
	moved := log
	// A log stays where it is while that leaves it neither cramped nor half empty.
	if wanted := needed + needed/4 + 2; !fits || room > needed*2+4 {
		// A compaction need not copy a log that is about to move.
		s.value = 0
		switch {
		case sh.makeRoomForLog(headerWords+wanted, now):
			n.value = sh.logs.extend(wanted, width)
			moved.open(sh.logs.log(n.value), 0)
		case !isStored:
			return collapsed, false
		case !fits:
			log.coarsen(hits, expiry, now)
			return n, false
		}
	}
	moved.copyFrom(&log)
	moved.push(hits, expiry)
	return n, true
}

// liveLogWords is the size that the arena would have if it were compact.
func (sh *shard) liveLogWords(now int64) (words int) {
	for i := range sh.table.slots {
		if s := &sh.table.slots[i]; s.value&hasLog != 0 && s.expiry > now {
			words += len(sh.logs.log(s.value))
		}
	}
	return words
}

// compactLogs moves the live logs to an arena of the given size, if the budget allows.
func (sh *shard) compactLogs(words int, now int64) bool {
	if words >= hasLog || !sh.budget.take(int64(words-cap(sh.logs))*wordBytes, sh.budget.forLogs) {
		return false
	}
	compact := make(arena, 0, words)
	for i := range sh.table.slots {
		switch s := &sh.table.slots[i]; {
		case s.value&hasLog == 0:
		case s.expiry <= now:
			s.value = 0
		default:
			log := sh.logs.log(s.value)
			s.value = uint32(len(compact)) | hasLog
			compact = append(compact, log...)
		}
	}
	sh.logs = compact
	return true
}
