package ratelimit

import (
	"cmp"
	"slices"
	"strings"
)

// pathTree is a radix tree over the starts of paths, in which a paramMark
// stands for any one segment.
type pathTree struct {
	// edge leads to this tree from its parent.
	edge     text
	items    list[int32]
	children list[ref[pathTree]]
	// initials has the first byte of each child's edge.
	initials text
}

// pathEntry files an item under the start of a path.
type pathEntry struct {
	text string
	item int32
}

func (a *arena) putPathTree(entries []pathEntry) pathTree {
	slices.SortFunc(entries, func(a, b pathEntry) int { return cmp.Or(strings.Compare(a.text, b.text), cmp.Compare(a.item, b.item)) })
	return a.putSubtree(slices.Compact(entries), "", 0)
}

// putSubtree takes sorted entries that agree in their first `depth` bytes, which end with the edge.
func (a *arena) putSubtree(entries []pathEntry, edge string, depth int) pathTree {
	var items []int32
	for ; len(entries) > 0 && len(entries[0].text) == depth; entries = entries[1:] {
		items = append(items, entries[0].item)
	}
	var children []ref[pathTree]
	var initials []byte
	for len(entries) > 0 {
		initial, size := entries[0].text[depth], 1
		for size < len(entries) && entries[size].text[depth] == initial {
			size++
		}
		shared := sharedEdge(entries[0].text[depth:], entries[size-1].text[depth:])
		children, initials = append(children, put(a, a.putSubtree(entries[:size], shared, depth+len(shared)))), append(initials, initial)
		entries = entries[size:]
	}
	// What one step of a walk reads lies together, as a walk of a large tree is mostly cache misses.
	return pathTree{children: putList(a, children), items: putList(a, items), initials: a.putText(string(initials)), edge: a.putText(edge)}
}

// sharedEdge returns what two texts with the same first byte start with. A paramMark is an edge by itself.
func sharedEdge(a, b string) string {
	length := 1
	for a[0] != paramMark && length < min(len(a), len(b)) && a[length] == b[length] && a[length] != paramMark {
		length++
	}
	return a[:length]
}

// appendMatches appends the items of every text in the tree that the path starts with.
func (t *pathTree) appendMatches(dst []int32, a arena, path string) []int32 {
	for {
		if !t.items.isEmpty() {
			dst = append(dst, t.items.in(a)...)
		}
		if path == "" || t.children.isEmpty() {
			return dst
		}
		initials, children := t.initials.in(a), t.children.in(a)
		if initials[0] == paramMark { // It sorts first.
			dst = children[0].in(a).appendMatches(dst, a, path[segmentLength(path):])
			initials, children = initials[1:], children[1:]
		}
		i := strings.IndexByte(initials, path[0])
		if i < 0 {
			return dst
		}
		t = children[i].in(a)
		if t.edge.length > 1 && !strings.HasPrefix(path, t.edge.in(a)) {
			return dst
		}
		path = path[t.edge.length:]
	}
}

// anyFits tries the items along the path, the lowest first, until one fits.
func (t *pathTree) anyFits(a arena, path string, fits func(item int) bool) bool {
	var buffer [fewAlternatives]int32
	found := t.appendMatches(buffer[:0], a, path)
	slices.Sort(found)
	return slices.ContainsFunc(found, func(item int32) bool { return fits(int(item)) })
}
