package ratelimit

import (
	"math"
	"unsafe"
)

// arena holds all of a policy that grows with its limits, in one block without
// pointers. The collector skips it, a limit's parts lie side by side, and it
// goes to another process as it is. Only types without pointers may be put in it.
type arena []byte

// newArena keeps the first word free, so that no ref is zero.
func newArena() arena { return make(arena, 8, 512) }

// list names a run of values in an arena.
type list[T any] struct{ start, length uint32 }

func putList[T any](a *arena, values []T) list[T] {
	if len(values) == 0 {
		return list[T]{}
	}
	padding := -len(*a) & int(unsafe.Alignof(values[0])-1)
	start := len(*a) + padding
	*a = append(*a, make([]byte, padding)...)
	*a = append(*a, unsafe.Slice((*byte)(unsafe.Pointer(&values[0])), len(values)*int(unsafe.Sizeof(values[0])))...)
	if len(*a) > math.MaxInt32 {
		panic("ratelimit: a compiled policy cannot be over 2 GiB")
	}
	return list[T]{uint32(start), uint32(len(values))}
}

func (l list[T]) isEmpty() bool { return l.length == 0 }

func (l list[T]) in(a arena) []T {
	var value T
	_ = a[:uintptr(l.start)+uintptr(l.length)*unsafe.Sizeof(value)]
	return unsafe.Slice((*T)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(a)), l.start)), l.length)
}

// ref names one value in an arena, or none if it is zero. Values that were put in later have higher refs.
type ref[T any] int32

func put[T any](a *arena, value T) ref[T] { return ref[T](putList(a, []T{value}).start) }

func (r ref[T]) in(a arena) *T {
	var value T
	return (*T)(unsafe.Pointer(&a[r : uintptr(r)+unsafe.Sizeof(value)][0]))
}

// text names a string in an arena.
type text list[byte]

func (a *arena) putText(s string) text { return text(putList(a, borrowBytes(s))) }

// in returns a string that keeps the whole arena alive.
func (t text) in(a arena) string { return borrowString(a[t.start : t.start+t.length]) }

// borrowString views b as a string, for as long as b is left alone.
func borrowString(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// borrowBytes views s as bytes, which must not be changed.
func borrowBytes(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// convert returns f of each of the values.
func convert[From, To any](values []From, f func(From) To) []To {
	converted := make([]To, len(values))
	for i, value := range values {
		converted[i] = f(value)
	}
	return converted
}

func (a *arena) putTexts(texts []string) list[text] { return putList(a, convert(texts, a.putText)) }

func (a arena) strings(texts list[text]) []string {
	return convert(texts.in(a), func(t text) string { return t.in(a) })
}
