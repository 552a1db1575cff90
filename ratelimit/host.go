package ratelimit

import (
	"net/netip"
	"strings"
)

// unknownHost stands for every missing or malformed host, so that they share one count.
const unknownHost = "unknown"

const maxHostLength = 253

var (
	plainHost   = newSpelling(lowerLetters+digits+"-_.", '.', ".")
	anyCaseHost = newSpelling(alphanumeric+"-_.", '.', ".")
)

// normalizeHost returns a host in lower case, without port or trailing dot.
func normalizeHost(authority string) (host string, ok bool) {
	if host = authority; !plainHost.fits('.', host) {
		if strings.HasPrefix(authority, "[") {
			return normalizeIPv6Host(authority)
		}
		host = withoutPort(authority)
		if port := authority[len(host):]; !anyCaseHost.fits('.', host) || (port != "" && !isPortSuffix(port)) {
			return unknownHost, false
		}
		host = strings.ToLower(host)
	}
	if host = strings.TrimSuffix(host, "."); host == "" || len(host) > maxHostLength {
		return unknownHost, false
	}
	return host, true
}

func normalizeIPv6Host(authority string) (host string, ok bool) {
	literal, port, closed := strings.Cut(authority[1:], "]")
	addr, err := netip.ParseAddr(literal)
	if !closed || err != nil || !addr.Is6() || (port != "" && !isPortSuffix(port)) {
		return unknownHost, false
	}
	return "[" + addr.WithZone("").String() + "]", true
}

func withoutPort(authority string) string {
	literalEnd := strings.IndexByte(authority, ']') + 1
	name, _, _ := strings.Cut(authority[literalEnd:], ":")
	return authority[:literalEnd+len(name)]
}

func isPortSuffix(s string) bool {
	port, ok := strings.CutPrefix(s, ":")
	return ok && (port == "" || digitCharacters.spells(port))
}
