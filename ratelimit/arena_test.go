package ratelimit

import (
	"reflect"
	"slices"
	"testing"
)

func holdsPointers(t reflect.Type) bool {
	switch kind := t.Kind(); kind {
	case reflect.Array:
		return holdsPointers(t.Elem())
	case reflect.Struct:
		return slices.ContainsFunc(slices.Collect(t.Fields()), func(f reflect.StructField) bool { return holdsPointers(f.Type) })
	default:
		return kind > reflect.Float64
	}
}

// The collector would free what a pointer in an arena leads to.
func TestWhatGoesInAnArenaHoldsNoPointers(t *testing.T) {
	for _, kept := range []reflect.Type{
		reflect.TypeFor[rule](), reflect.TypeFor[override](), reflect.TypeFor[keyField](),
		reflect.TypeFor[condition](), reflect.TypeFor[pattern](), reflect.TypeFor[patternIndex](),
		reflect.TypeFor[attributeTests](), reflect.TypeFor[namedTest](), reflect.TypeFor[network](),
		reflect.TypeFor[index](), reflect.TypeFor[pathTree](), reflect.TypeFor[facetTable](), reflect.TypeFor[valueSlot](),
	} {
		if holdsPointers(kept) {
			t.Errorf("%v holds a pointer", kept)
		}
	}
	if !holdsPointers(reflect.TypeFor[Meter]()) {
		t.Error("the test is blind to strings")
	}
}

func TestArenaKeepsValuesAsItGrows(t *testing.T) {
	a := newArena()
	odd := a.putText("odd")
	numbers := putList(&a, []int64{-1, 1 << 40})
	a.putText(string(make([]byte, 1<<16)))
	last := put(&a, uint16(7))
	if odd.in(a) != "odd" || !slices.Equal(numbers.in(a), []int64{-1, 1 << 40}) || *last.in(a) != 7 || numbers.start%8 != 0 {
		t.Errorf("got %q, %v at %d, and %d", odd.in(a), numbers.in(a), numbers.start, *last.in(a))
	}
}
