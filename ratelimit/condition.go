package ratelimit

import (
	"slices"
	"strings"
)

// condition is a compiled [Condition]. An empty field holds for every request.
type condition struct {
	prefixes, paths list[pattern]
	// patterns is zero unless those lists are long.
	patterns ref[patternIndex]
	// others is zero for the usual condition, which tests only the path.
	others ref[attributeTests]
}

// attributeTests are the parts of a condition that do not depend on the path.
type attributeTests struct {
	// hosts has names, and ".example.com" for "*.example.com".
	hosts    stringSet
	methods  stringSet
	networks list[network]
	clients  stringSet
	headers  list[namedTest]
	claims   list[namedTest]
}

// namedTest tests one header or claim.
type namedTest struct {
	name text
	// values is empty where any value will do.
	values stringSet
}

func (t *namedTest) accepts(a arena, value string) bool {
	return t.values.isEmpty() || t.values.contains(a, value)
}

// stringSet is sorted.
type stringSet struct{ list[text] }

func (a *arena) putSet(members []string) stringSet { return stringSet{a.putTexts(distinct(members))} }

func distinct(values []string) []string { return slices.Compact(slices.Sorted(slices.Values(values))) }

func (set stringSet) contains(a arena, s string) bool {
	_, found := slices.BinarySearchFunc(set.in(a), s, func(member text, s string) int { return strings.Compare(member.in(a), s) })
	return found
}

// failure returns the policy key of a test that fails under the reading, or "" if all hold.
func (c *condition) failure(e *evaluation, reading int) string {
	path := e.paths[reading]
	if !c.prefixes.isEmpty() && !c.matchesPrefix(e.arena, path, reading) {
		return "prefix"
	}
	if !c.paths.isEmpty() {
		if _, ok := c.matchPath(e.arena, path, reading, ""); !ok {
			return "path"
		}
	}
	if c.others != 0 {
		return c.others.in(e.arena).failure(e, reading)
	}
	return ""
}

func (c *condition) matchesPrefix(a arena, path string, reading int) bool {
	prefixes := c.prefixes.in(a)
	if c.patterns != 0 {
		return c.patterns.in(a).prefixes.anyFits(a, path, func(i int) bool { return strings.HasPrefix(path, prefixes[i][reading].text.in(a)) })
	}
	for i := range prefixes {
		if strings.HasPrefix(path, prefixes[i][reading].text.in(a)) {
			return true
		}
	}
	return false
}

// matchPath returns the named parameter of the first pattern that fits.
func (c *condition) matchPath(a arena, path string, reading int, param string) (value string, ok bool) {
	paths := c.paths.in(a)
	if c.patterns != 0 {
		ok = c.patterns.in(a).paths.anyFits(a, path, func(i int) bool {
			found, fits := paths[i][reading].match(a, path, param)
			if fits {
				value = found
			}
			return fits
		})
		return value, ok
	}
	for i := range paths {
		if value, ok := paths[i][reading].match(a, path, param); ok {
			return value, true
		}
	}
	return "", false
}

// readsAlike reports whether the condition's patterns are the same under every reading.
func (c *condition) readsAlike(a arena) bool {
	differs := func(p pattern) bool { return len(p.distinctTexts(a)) > 1 }
	return !slices.ContainsFunc(c.prefixes.in(a), differs) && !slices.ContainsFunc(c.paths.in(a), differs)
}

func (t *attributeTests) failure(e *evaluation, reading int) string {
	a := e.arena
	switch {
	case !t.hosts.isEmpty() && !t.matchesHost(a, e.hostAs(reading)):
		return "host"
	case !t.methods.isEmpty() && !t.methods.contains(a, e.method()):
		return "method"
	case !t.networks.isEmpty() && !networks(t.networks.in(a)).contains(e.address()):
		return "ip"
	case !t.clients.isEmpty() && !t.clients.contains(a, e.namedClient()):
		return "client"
	}
	for _, test := range t.headers.in(a) {
		whole, first, present := e.header(test.name.in(a))
		if accepted := test.accepts(a, whole) || (reading != asSent && test.accepts(a, first)); !present || !accepted {
			return "header"
		}
	}
	for _, test := range t.claims.in(a) {
		values, present := e.request.claim(test.name.in(a))
		if !present || (!test.values.isEmpty() && !slices.ContainsFunc(values, func(value string) bool { return test.accepts(a, value) })) {
			return "claim"
		}
	}
	return ""
}

func (t *attributeTests) matchesHost(a arena, host string) bool {
	for ; host != ""; host = parentDomain(host) {
		if t.hosts.contains(a, host) {
			return true
		}
	}
	return false
}

// parentDomain steps from "a.b.c" to ".b.c", then ".c", then "".
func parentDomain(host string) string {
	if dot := strings.IndexByte(host[1:], '.'); dot >= 0 {
		return host[dot+1:]
	}
	return ""
}
