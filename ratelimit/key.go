package ratelimit

import (
	"encoding/binary"
	"fmt"
	"strings"

	"example.com/rampmeter/ratelimit/internal/message"
)

type partKind uint8

const (
	allPart partKind = iota
	hostPart
	clientPart
	ipPart
	methodPart
	pathPart
	paramPart
	headerPart
)

var unnamedParts = map[KeyPart]partKind{
	PerAll: allPart, PerHost: hostPart, PerClient: clientPart, PerIP: ipPart, PerMethod: methodPart, PerPath: pathPart,
}

// keyPart is a parsed [KeyPart].
type keyPart struct {
	kind partKind
	name string
	// label is the canonical spelling.
	label KeyPart
}

func parseKeyPart(text KeyPart) (keyPart, error) {
	word, name, named := splitNamed(string(text))
	if kind, ok := unnamedParts[KeyPart(word)]; ok && !named {
		return keyPart{kind: kind, label: KeyPart(word)}, nil
	}
	if word == "param" && nameCharacters.spells(name) {
		return keyPart{paramPart, name, PerParam(name)}, nil
	}
	if word == "header" && named {
		name, err := parseHeaderName(name)
		return keyPart{headerPart, name, PerHeader(name)}, err
	}
	return keyPart{}, fmt.Errorf("unknown key part %s: use `all`, `host`, `client`, `ip`, `method`, `path`, `param:NAME` or `header:NAME`", message.Quote(string(text)))
}

// A key is the limit's ID and then a field for each key part; a client has two,
// its source and its id. A field is a length and that many bytes, so no text in
// a request can make two keys alike. Shared stores keep hashes of keys: a change
// here is a change of their format.
const keyIDSize = 8

// keyLayout is a limit's key parts, compiled.
type keyLayout struct {
	fields list[keyField]
	// labels are the parts' canonical spellings, with spaces between.
	labels text
}

type keyField struct {
	name    text
	kind    partKind
	isShard bool
}

func appendField(key []byte, value string) []byte {
	return append(binary.AppendUvarint(key, uint64(len(value))), value...)
}

func cutField(key []byte) (value string, rest []byte) {
	length, size := binary.Uvarint(key)
	key = key[size:]
	return string(key[:length]), key[length:]
}

// setKey builds the charge's key in the evaluation's buffer. A `path` part is the given reading.
func (e *evaluation) setKey(c *Charge, r *rule, m *meeting, pathReading int) {
	start := len(e.keys)
	keys := binary.LittleEndian.AppendUint64(e.keys, r.id)
	parts := r.layout.fields.in(e.arena)
	for i := range parts {
		part, partStart := &parts[i], len(keys)
		if part.kind == clientPart {
			keys = appendField(keys, e.client().source.label)
		}
		keys = appendField(keys, e.partValue(part, m, pathReading))
		if part.isShard {
			c.Shard = keys[partStart:]
		}
	}
	e.keys, c.Key = keys, keys[start:len(keys):len(keys)]
}

func (e *evaluation) partValue(part *keyField, m *meeting, pathReading int) (value string) {
	switch part.kind {
	case hostPart:
		value = e.host()
	case clientPart:
		value = e.client().id
	case ipPart:
		value = e.addressKey()
	case methodPart:
		value = e.method()
	case pathPart:
		value = withoutTrailingSlash(e.paths[pathReading])
	case paramPart:
		value, _ = m.condition.matchPath(e.arena, e.paths[m.reading], m.reading, part.name.in(e.arena))
		if m.reading == asSent {
			// A value with an escaped slash fits only as sent, and its spellings are still one value.
			value = string(appendDecoded(nil, value, e.policy.config.CaseSensitivePaths))
		}
	case headerPart:
		_, value, _ = e.header(part.name.in(e.arena))
	case allPart:
	}
	return value
}

// Per returns the limit's key parts in canonical form. It is empty for [PerAll].
func (m *Meter) Per() []KeyPart {
	return convert(strings.Fields(m.per), func(label string) KeyPart { return KeyPart(label) })
}

// Subject says whose count a charge is on, as in "client=alice host=a.example"
// or "all". Secrets are digests; other values are the request's own bytes.
func (c *Charge) Subject() string {
	if c.per == "" {
		return string(PerAll)
	}
	words := strings.Fields(c.per)
	rest := c.Key[keyIDSize:]
	for i, label := range words {
		var value string
		origin := label
		if KeyPart(label) == PerClient {
			origin, rest = cutField(rest)
		}
		value, rest = cutField(rest)
		words[i] = label + "=" + showValue(origin, value)
	}
	return strings.Join(words, " ")
}
