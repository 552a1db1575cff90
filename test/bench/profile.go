//go:build linux

package main

import (
	"fmt"
	"os"

	"example.com/rampmeter/test/harness"
)

// writeProfile samples the sidecar under the load of the headline figure.
func (b *bench) writeProfile() {
	socket := harness.SocketPath(b.t)
	r := b.sidecarRow(oneClient, "--admin-socket", socket)
	b.warmUp(r)
	out, err := os.Create(b.Profile)
	harness.Check(b.t, err)
	defer out.Close()
	profiler := b.pinned(harness.Binary(b.t), "profile", "cpu", "--admin-socket", socket, "--seconds", fmt.Sprint(int(b.Duration.Seconds())))
	profiler.Stdout, profiler.Stderr = out, os.Stderr
	harness.Check(b.t, profiler.Start())
	b.measure(r, load{duration: b.Duration})
	harness.Check(b.t, profiler.Wait())
}
