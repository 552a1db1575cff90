package ratelimit

// spelling is a set of bytes, some pairs of which may not follow each other.
// It spots the usual host or path, which needs no normalising, without a branch.
type spelling [256]struct {
	// A byte is refused if `is` and the `refuses` of the one before share a bit.
	is, refuses uint8
}

// newSpelling allows the members, but none of notAfter directly after the separator.
func newSpelling(members string, separator byte, notAfter string) (s spelling) {
	const foreign, unfitAfterSeparator = 1, 2
	for c, isMember := range newCharset(members) {
		if s[c].refuses = foreign; !isMember {
			s[c].is = foreign
		}
	}
	for i := range len(notAfter) {
		s[notAfter[i]].is |= unfitAfterSeparator
	}
	s[separator].refuses |= unfitAfterSeparator
	return s
}

// fits reports whether the text is so spelt, given the byte that it is to follow.
func (s *spelling) fits(before byte, text string) bool {
	refused, refuses := uint8(0), s[before].refuses
	for i := range len(text) {
		c := &s[text[i]]
		refused, refuses = refused|c.is&refuses, c.refuses
	}
	return refused == 0
}
