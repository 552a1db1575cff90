package ratelimit

import (
	"math"
	"slices"
)

// checkAmounts checks a limit's numbers, one by one and then together.
func (c *compiler) checkAmounts(at *place, r *rule) {
	overrides := r.overrides.in(*c.arena)
	faults := len(c.problems)
	// The limit itself comes last, as an override that matches everything.
	layers := make([]amounts, 0, len(overrides)+1)
	for _, o := range overrides {
		layers = append(layers, o.amounts)
	}
	layers = append(layers, r.base)
	placeOf := func(layer int) *place {
		if layer == len(overrides) {
			return at
		}
		return at.at("overrides").item(layer)
	}
	for i, layer := range layers {
		c.checkRanges(placeOf(i), layer, r.algorithm, i == len(overrides))
	}
	if len(c.problems) > faults {
		return
	}
	if r.algorithm == Bucket {
		c.checkRefill(layers, placeOf, r.window)
	}
	c.checkCosts(layers, placeOf)
}

func (c *compiler) checkRanges(at *place, a amounts, algorithm Algorithm, needsLimit bool) {
	check := func(key string, amount int64, required bool) {
		if amount < 0 || amount > MaxAmount || (amount == 0 && required) {
			c.fail(at.at(key), "`%s` is %d: use a whole number from 1 to %d", key, amount, MaxAmount)
		}
	}
	check("limit", a.limit, needsLimit)
	check("burst", a.burst, false)
	check("cost", a.cost, false)
	if a.burst != 0 && algorithm != Bucket {
		c.fail(at.at("burst"), "only a bucket has a `burst`: set `algorithm: bucket`, or remove it")
	}
	if a == (amounts{}) && !needsLimit {
		c.fail(at, "this override changes nothing: give it a `limit`, `burst` or `cost`")
	}
}

// span is the least and the greatest of some amounts.
type span struct{ least, greatest int64 }

var emptySpan = span{least: math.MaxInt64}

func (s span) with(amount int64) span { return span{min(s.least, amount), max(s.greatest, amount)} }

// partners returns, for each layer that wins with its `own` amount, the span of
// the `other` amounts that can hold beside it: that of an earlier layer which
// leaves `own` open, its own, or failing that a later one's.
func partners(layers []amounts, own, other func(amounts) int64) []span {
	spans := make([]span, len(layers))
	later := emptySpan
	for i, layer := range slices.Backward(layers) {
		spans[i] = later
		if amount := other(layer); amount != 0 {
			spans[i], later = emptySpan.with(amount), later.with(amount)
		}
	}
	earlier := emptySpan
	for i, layer := range layers {
		spans[i] = span{min(spans[i].least, earlier.least), max(spans[i].greatest, earlier.greatest)}
		if own(layer) == 0 && other(layer) != 0 {
			earlier = earlier.with(other(layer))
		}
	}
	return spans
}

func (c *compiler) checkRefill(layers []amounts, placeOf func(int) *place, window int64) {
	limits := partners(layers, func(a amounts) int64 { return a.burst }, func(a amounts) int64 { return a.limit })
	for i, layer := range layers {
		if slowest := limits[i].least; layer.burst*window > MaxWindow.Milliseconds()*slowest {
			c.fail(placeOf(i).at("burst"), "a `burst` of %d takes over 31 days to refill at a `limit` of %d: lower the burst or raise the limit", layer.burst, slowest)
		}
	}
}

func (c *compiler) checkCosts(layers []amounts, placeOf func(int) *place) {
	capacity := func(a amounts) int64 { return a.withDefaults().Capacity }
	key := "limit"
	if layers[len(layers)-1].burst != 0 {
		// Every request has a burst then, whatever its limit.
		capacity, key = func(a amounts) int64 { return a.burst }, "burst"
	}
	capacities := partners(layers, func(a amounts) int64 { return a.cost }, capacity)
	for i, layer := range layers {
		if fits := capacities[i]; layer.cost > fits.greatest {
			c.fail(placeOf(i).at("cost"), "a `cost` of %d could never fit a `%s` of %d: lower the cost or raise the %s", layer.cost, key, fits.greatest, key)
		} else if layer.cost > fits.least {
			c.warn(placeOf(i).at("cost"), "a request with this `cost` of %d is always refused where its `%s` is %d", layer.cost, key, fits.least)
		}
	}
}
