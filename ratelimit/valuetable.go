package ratelimit

import (
	"hash/crc32"
	"math/bits"
)

// valueTable lists items by a value. It is a hash table, at most half full, that
// can lie in an arena. Only a policy adds values, so its hash needs no secret.
type valueTable struct{ list[valueSlot] }

// valueSlot is free if it has no items.
type valueSlot struct {
	hash  uint32
	value text
	items list[int32]
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// hashOf is the same in every process, unlike maphash.
func hashOf(value string) uint32 { return crc32.Checksum(borrowBytes(value), castagnoli) }

func (a *arena) putValueTable(items map[string][]int32) valueTable {
	slots := make([]valueSlot, 1<<bits.Len(uint(2*len(items)-1)))
	for value, filed := range items {
		hash := hashOf(value)
		*probe(slots, *a, hash, value) = valueSlot{hash, a.putText(value), putList(a, filed)}
	}
	return valueTable{putList(a, slots)}
}

// probe returns the value's slot, or the free one where it belongs.
func probe(slots []valueSlot, a arena, hash uint32, value string) *valueSlot {
	for i := int(hash); ; i++ {
		if slot := &slots[i&(len(slots)-1)]; slot.items.isEmpty() || (slot.hash == hash && slot.value.in(a) == value) {
			return slot
		}
	}
}

func (t valueTable) appendItems(dst []int32, a arena, value string) []int32 {
	return append(dst, probe(t.in(a), a, hashOf(value), value).items.in(a)...)
}
