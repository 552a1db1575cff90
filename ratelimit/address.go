package ratelimit

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"example.com/rampmeter/ratelimit/internal/message"
)

// network is a [netip.Prefix] without its pointer.
type network struct {
	address [16]byte
	bits    uint8
	isIPv4  bool
}

func (n network) prefix() netip.Prefix {
	address := netip.AddrFrom16(n.address)
	if n.isIPv4 {
		address = address.Unmap()
	}
	return netip.PrefixFrom(address, int(n.bits))
}

// networks is a set of addresses, as sorted prefixes that do not overlap.
type networks []network

func newNetworks(prefixes []netip.Prefix) networks {
	slices.SortFunc(prefixes, func(a, b netip.Prefix) int {
		return cmp.Or(a.Addr().Compare(b.Addr()), cmp.Compare(a.Bits(), b.Bits()))
	})
	var set networks
	for _, prefix := range prefixes {
		if len(set) == 0 || !set[len(set)-1].prefix().Overlaps(prefix) {
			set = append(set, network{prefix.Addr().As16(), uint8(prefix.Bits()), prefix.Addr().Is4()})
		}
	}
	return set
}

func (set networks) contains(addr netip.Addr) bool {
	i, found := slices.BinarySearchFunc(set, addr, func(n network, a netip.Addr) int { return n.prefix().Addr().Compare(a) })
	return found || (i > 0 && set[i-1].prefix().Contains(addr))
}

const mappedPrefixBits = 96

// parseNetwork reads an address or a CIDR of a policy.
func parseNetwork(text string) (netip.Prefix, error) {
	text = strings.TrimSpace(text)
	if addr, err := netip.ParseAddr(text); err == nil {
		addr = addr.Unmap().WithZone("")
		return netip.PrefixFrom(addr, addr.BitLen()), nil
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil {
		return prefix, fmt.Errorf("%s is not an address or a CIDR: write it like `192.0.2.1` or `10.0.0.0/8`", message.Quote(text))
	}
	if prefix.Addr().Is4In6() && prefix.Bits() >= mappedPrefixBits {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-mappedPrefixBits)
	}
	return prefix.Masked(), nil
}

// parseAddress reads an address of a request, with or without brackets and a
// port. It returns the zero Addr for anything else.
func parseAddress(text string) netip.Addr {
	if bracketed, ok := strings.CutPrefix(text, "["); ok {
		text, _, _ = strings.Cut(bracketed, "]")
	} else if strings.Count(text, ":") == 1 {
		text, _, _ = strings.Cut(text, ":")
	}
	if text == "" {
		return netip.Addr{}
	}
	addr, _ := netip.ParseAddr(text)
	return addr.Unmap().WithZone("")
}

// callerAddress steps left from the peer through X-Forwarded-For for as long as
// the hop is trusted. It stops at an entry that is no address, because whatever
// stands beyond it could be the caller's own invention.
func callerAddress(r *Request, trusted networks) netip.Addr {
	addr := parseAddress(r.Peer)
	if !trusted.contains(addr) {
		return addr
	}
	forwarded, _ := r.header("x-forwarded-for")
	for forwarded != "" && trusted.contains(addr) {
		comma := strings.LastIndexByte(forwarded, ',')
		hop := parseAddress(strings.TrimSpace(forwarded[comma+1:]))
		if !hop.IsValid() {
			break
		}
		addr, forwarded = hop, forwarded[:max(comma, 0)]
	}
	return addr
}

// appendAddressKey appends an address as it selects a count: IPv6 by its prefix.
func appendAddressKey(dst []byte, addr netip.Addr, ipv6Prefix int) []byte {
	if addr.Is6() && ipv6Prefix < addr.BitLen() {
		return netip.PrefixFrom(addr, ipv6Prefix).Masked().AppendTo(dst)
	}
	return addr.AppendTo(dst)
}
