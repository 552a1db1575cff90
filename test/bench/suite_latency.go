//go:build linux

package main

import (
	"fmt"
	"math"
	"syscall"
	"time"
)

// slowRounds is the most rounds of a sweep or a reload.
const slowRounds = 5

// latencySuite needs a core of its own for the generator.
func (b *bench) latencySuite() {
	if b.firstServerCore() == 0 {
		b.t.Fatalf("the latency suite needs a core beside the servers' %d", b.Cores)
	}
	baseline := newRow(b.startBaseline(), oneClient)
	steady := b.halfTheTopRate(baseline)
	rows := []*row{b.sidecarRow(oneClient), baseline, b.sidecarRow(millionClients), b.sidecarRow(mostlyRefused)}
	b.measureInTurn(rows, steady)
	stopAll(rows)

	rows = append(rows, b.whileSweeping(steady))
	rows = append(rows, b.aroundReloads(steady)...)
	printTable(fmt.Sprintf("Direct, at %.0f calls/s: half the baseline's top rate", steady.rate), rows, p99Column, p50Column, cpuColumn)
	fmt.Println("\nA reload's CPU leaves out the process that compiles the policy.")

	if peers := peerRows(b.peerTargets(b.Peers), oneClient); len(peers) > 0 {
		steady, rows = b.halfTheTopRate(peers...), append([]*row{b.sidecarRow(oneClient)}, peers...)
		defer stopAll(rows)
		b.measureInTurn(rows, steady)
		printTable(fmt.Sprintf("Direct, at %.0f calls/s: half the slowest peer's top rate", steady.rate), rows, p99Column, p50Column, cpuColumn)
	}
}

// halfTheTopRate returns a load that all the rows can carry.
func (b *bench) halfTheTopRate(rows ...*row) load {
	b.measureInTurn(rows, load{duration: b.Duration / 2})
	steady := load{duration: b.Duration, rate: math.MaxFloat64}
	for _, r := range rows {
		steady.rate = min(steady.rate, rateColumn.median(r)/2)
	}
	return steady
}

// whileSweeping measures from the moment that a million keys expire until they are gone.
func (b *bench) whileSweeping(steady load) *row {
	const window, sweep = 15 * time.Second, 3500 * time.Millisecond
	nextWindow := func() { time.Sleep(window - time.Duration(time.Now().UnixNano())%window) }
	t, sidecar := b.startSidecar(oneClient.policy(fmt.Sprintf("window: %v, algorithm: fixed", window)))
	defer t.stop()
	r := newRow(t, oneClient)
	r.label, steady.duration = "sweeping a million keys", sweep
	for range min(b.Rounds, slowRounds) {
		nextWindow()
		b.measure(newRow(t, millionClients), load{duration: window - time.Second, calls: millionClients.clients})
		before := sidecar.Metric("rampmeter_memory_keys")
		nextWindow()
		r.samples = append(r.samples, b.measure(r, steady))
		if after := sidecar.Metric("rampmeter_memory_keys"); before-after < 0.99e6 {
			b.t.Fatalf("the sweep went from %.0f keys to %.0f, and was to remove a million", before, after)
		}
	}
	return r
}

// aroundReloads measures a large policy at rest, and from a SIGHUP for as long as the reload takes.
func (b *bench) aroundReloads(steady load) []*row {
	t, sidecar := b.startSidecar(manyLimits.policy(slidingMinute))
	defer t.stop()
	atRest, reloading := newRow(t, manyLimits), newRow(t, manyLimits)
	b.measureInTurn([]*row{atRest}, steady)
	reloading.label, reloading.run = "reloading 100,000 limits", atRest.run
	const reloads = `rampmeter_policy_reloads_total{result="success"}`
	// The first reload only shows how long one takes under this load. Asking is a gap in the load.
	sidecar.Signal(syscall.SIGHUP)
	start := time.Now()
	for steady.duration = time.Second / 4; sidecar.Metric(reloads) == 0 && time.Since(start) < time.Minute; {
		b.measure(reloading, steady)
	}
	steady.duration = time.Since(start)
	for round := range min(b.Rounds, slowRounds) {
		sidecar.Signal(syscall.SIGHUP)
		reloading.samples = append(reloading.samples, b.measure(reloading, steady))
		sidecar.Await("the reload", func() bool { return int(sidecar.Metric(reloads)) == round+2 })
	}
	return []*row{atRest, reloading}
}
