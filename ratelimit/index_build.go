package ratelimit

import "slices"

// A condition is filed anew in the nested index of each of its values, so these bound its copies.
const maxNesting, maxNestedValues = 2, 4

// facet is something to look up in a request.
type facet struct {
	kind facetKind
	// name is that of a header or claim.
	name string
	// bits is the length of a network's prefix.
	bits uint8
}

// anchor is a value that a facet may have for a condition to hold.
type anchor struct {
	facet
	value string
}

// filing is a condition, and the item that it stands for.
type filing struct {
	item      int32
	condition *condition
}

// putIndex files each of the items that entry returns under its conditions. The items ascend.
func (a *arena) putIndex(size int, entry func(i int) (item int32, match []condition)) ref[index] {
	filings := make([]filing, 0, size)
	for i := range size {
		item, match := entry(i)
		if len(match) == 0 {
			filings = append(filings, filing{item, &condition{}})
		}
		for j := range match {
			filings = append(filings, filing{item, &match[j]})
		}
	}
	return buildIndex(a, filings, nil)
}

// buildIndex leaves out the tests of the facets that outer indexes have looked up.
func buildIndex(into *arena, filings []filing, outer []facet) ref[index] {
	conditions := *into // The anchors then keep just one of its blocks alive as it grows.
	testsOf := func(f filing) [][]anchor {
		return slices.DeleteFunc(f.condition.anchors(conditions), func(test []anchor) bool { return slices.Contains(outer, test[0].facet) })
	}
	popularity := make(map[anchor]int)
	for _, f := range filings {
		if tests := testsOf(f); len(tests) > 1 {
			for _, a := range slices.Concat(tests...) {
				popularity[a]++
			}
		}
	}
	b := indexBuilder{arena: into, tables: make(map[facet]map[string][]int32)}
	crowds := make(map[anchor][]filing)
	for _, f := range filings {
		tests := testsOf(f)
		if len(tests) == 0 {
			b.always = appendItem(b.always, f.item)
			continue
		}
		anchors := rarest(tests, popularity)
		mayNest := len(tests) > 1 && len(outer) < maxNesting && len(anchors) <= maxNestedValues
		for _, a := range anchors {
			if mayNest && popularity[a] > fewAlternatives {
				crowds[a] = append(crowds[a], f)
			} else {
				b.file(a, f.item)
			}
		}
	}
	for a, crowd := range crowds {
		b.fileCrowd(a, crowd, outer)
	}
	return b.finish()
}

func rarest(tests [][]anchor, popularity map[anchor]int) []anchor {
	crowd := func(test []anchor) (largest int) {
		for _, a := range test {
			largest = max(largest, popularity[a])
		}
		return largest
	}
	return slices.MinFunc(tests, func(a, b []anchor) int { return crowd(a) - crowd(b) })
}

type indexBuilder struct {
	arena       *arena
	always      []int32
	pathEntries []pathEntry
	tables      map[facet]map[string][]int32
	nests       bool
}

func (b *indexBuilder) finish() ref[index] {
	a := b.arena
	var tables []facetTable
	for f, items := range b.tables {
		tables = append(tables, facetTable{a.putValueTable(items), a.putText(f.name), f.kind, f.bits})
	}
	return put(a, index{paths: a.putPathTree(b.pathEntries), always: putList(a, b.always), tables: putList(a, tables), nests: b.nests})
}

func (b *indexBuilder) file(a anchor, item int32) {
	if a.kind == pathFacet {
		b.pathEntries = append(b.pathEntries, pathEntry{a.value, item})
		return
	}
	items := b.tables[a.facet]
	if items == nil {
		items = make(map[string][]int32)
		b.tables[a.facet] = items
	}
	items[a.value] = appendItem(items[a.value], item)
}

func (b *indexBuilder) fileCrowd(a anchor, crowd []filing, outer []facet) {
	if len(crowd) > fewAlternatives {
		b.nests = true
		b.file(a, ^int32(buildIndex(b.arena, crowd, append(slices.Clip(outer), a.facet))))
		return
	}
	for _, f := range crowd {
		b.file(a, f.item)
	}
}

// appendItem drops the repeat that an item's several conditions would make.
func appendItem(items []int32, item int32) []int32 {
	if len(items) > 0 && items[len(items)-1] == item {
		return items
	}
	return append(items, item)
}

// anchors returns, for each test that can be looked up, the values of which a request must have one.
func (c *condition) anchors(a arena) (tests [][]anchor) {
	add := func(f facet, values []string) {
		if len(values) > 0 {
			tests = append(tests, convert(values, func(value string) anchor { return anchor{f, value} }))
		}
	}
	for _, patterns := range [...]list[pattern]{c.paths, c.prefixes} {
		var texts []string
		for _, p := range patterns.in(a) {
			texts = append(texts, p.distinctTexts(a)...)
		}
		add(facet{kind: pathFacet}, texts)
	}
	if c.others == 0 {
		return tests
	}
	others := c.others.in(a)
	add(facet{kind: hostFacet}, a.strings(others.hosts.list))
	add(facet{kind: clientFacet}, a.strings(others.clients.list))
	add(facet{kind: methodFacet}, a.strings(others.methods.list))
	for _, test := range others.headers.in(a) {
		add(facet{kind: headerFacet, name: test.name.in(a)}, a.strings(test.values.list))
	}
	for _, test := range others.claims.in(a) {
		add(facet{kind: claimFacet, name: test.name.in(a)}, a.strings(test.values.list))
	}
	if !others.networks.isEmpty() {
		tests = append(tests, convert(others.networks.in(a), func(n network) anchor {
			return anchor{facet{kind: networkFacet, bits: n.bits}, string(n.prefix().Addr().AsSlice())}
		}))
	}
	return tests
}
