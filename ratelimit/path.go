package ratelimit

import (
	"bytes"
	"encoding/hex"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Backends read a request in different ways, so limits are matched against each.
// The readings are those of the path. All but asSent also forgive a host its
// port, and may take a repeated header for its first value.
const (
	asSent = iota
	// resolvedFirst resolves dot segments before it decodes, as URL parsers do.
	resolvedFirst
	decoded
	resolved
	readingCount
)

var readingNames = [readingCount]string{"as sent", "resolved first", "decoded", "resolved"}

// readings is one path under each reading.
type readings [readingCount]string

func (r *readings) agree() bool {
	return r[asSent] == r[decoded] && r[decoded] == r[resolved] && r[resolved] == r[resolvedFirst]
}

// plainPath spots the usual path, on which all readings agree. It may miss some.
var plainPath = newSpelling(lowerLetters+digits+"-_~!$&'()*+,=:@/.", '/', "/.")

// pathReader reads paths into a buffer that it reuses.
type pathReader struct{ buf []byte }

// dotsAndSlashes is all that a URL parser undoes before it resolves dot segments.
var dotsAndSlashes = strings.NewReplacer(`\`, "/", "%2e", ".", "%2E", ".")

// read sets r to strings that are valid until the next call, and reports whether they all agree.
func (p *pathReader) read(r *readings, path string, caseSensitive bool) (agree bool) {
	for reading := range r {
		r[reading] = path
	}
	if plainPath.fits(0, path) {
		return true
	}
	p.buf = appendDecoded(p.buf[:0], path, caseSensitive)
	r[decoded] = borrowString(p.buf)
	p.buf = appendResolved(p.buf, r[decoded])
	r[resolved], r[resolvedFirst] = borrowString(p.buf[len(r[decoded]):]), r[decoded]
	if r[resolved] != r[decoded] {
		r[resolvedFirst] = string(appendDecoded(nil, string(appendResolved(nil, dotsAndSlashes.Replace(path))), caseSensitive))
	}
	return r.agree()
}

func readPattern(pattern string, caseSensitive bool) (r readings) {
	new(pathReader).read(&r, pattern, caseSensitive)
	return r
}

func withoutQuery(target string) string {
	path, _, _ := strings.Cut(target, "?")
	return path
}

// appendDecoded undoes escapes once, reads a backslash as a slash, cuts
// parameters from segments, merges slashes and folds case.
func appendDecoded(dst []byte, path string, caseSensitive bool) []byte {
	start := len(dst)
	inParameters, isASCII := false, true
	for i := 0; i < len(path); i++ {
		c := path[i]
		if c == '%' && i+2 < len(path) {
			var unescaped [1]byte
			if _, err := hex.Decode(unescaped[:], []byte{path[i+1], path[i+2]}); err == nil {
				c = unescaped[0]
				i += 2
			}
		}
		switch {
		case c == '/' || c == '\\':
			inParameters = false
			if len(dst) == start || dst[len(dst)-1] != '/' {
				dst = append(dst, '/')
			}
		case c == ';' || inParameters:
			inParameters = true
		case 'A' <= c && c <= 'Z' && !caseSensitive:
			dst = append(dst, c+('a'-'A'))
		default:
			isASCII = isASCII && c < utf8.RuneSelf
			dst = append(dst, c)
		}
	}
	if isASCII || caseSensitive {
		return dst
	}
	end := len(dst)
	dst = appendLower(dst, dst[start:end])
	return append(dst[:start], dst[end:]...)
}

// appendLower keeps bytes that are not UTF-8, where bytes.ToLower would make them all one.
func appendLower(dst, text []byte) []byte {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if r == utf8.RuneError {
			dst = append(dst, text[:size]...)
		} else {
			dst = utf8.AppendRune(dst, unicode.ToLower(r))
		}
		text = text[size:]
	}
	return dst
}

// appendResolved removes the dot segments of a path. Unlike path.Clean
// it keeps a final slash, which prefixes tell apart.
func appendResolved(dst []byte, path string) []byte {
	rest, rooted := strings.CutPrefix(path, "/")
	if !rooted {
		return append(dst, path...)
	}
	start := len(dst)
	for more := true; more; {
		var segment string
		segment, rest, more = strings.Cut(rest, "/")
		if segment == ".." {
			dst = dst[:start+max(0, bytes.LastIndexByte(dst[start:], '/'))]
		}
		if segment != "." && segment != ".." {
			dst = append(append(dst, '/'), segment...)
		} else if !more {
			dst = append(dst, '/')
		}
	}
	return dst
}

func withoutTrailingSlash(path string) string {
	if len(path) > 1 {
		return strings.TrimSuffix(path, "/")
	}
	return path
}
