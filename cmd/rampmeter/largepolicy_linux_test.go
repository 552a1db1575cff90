package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"example.com/rampmeter/test/harness"
)

// tenants is a policy that is large enough to be compiled by another process.
func tenants(count, limit int) string {
	var text strings.Builder
	text.WriteString("limits:\n")
	for i := range count {
		fmt.Fprintf(&text, "  - {name: t%d, match: {prefix: /t%[1]d/}, per: all, limit: %d, window: 1h}\n", i, limit)
	}
	return text.String()
}

func TestALargePolicyLoadsAndReloads(t *testing.T) {
	// Once started, a sidecar no longer needs its binary's file.
	binary := harness.TempFile(t, "rampmeter", harness.ReadFile(t, harness.Binary(t)))
	harness.Check(t, os.Chmod(binary, 0o700))
	path := harness.TempFile(t, "policy.yaml", tenants(1000, 1))
	command := exec.Command(binary, "serve", "--listen", "127.0.0.1:0", "--http-listen", "127.0.0.1:0", "--drain", "0s", "--policy", path)
	command.Env = []string{"RAMPMETER_NICE=not for the compiler"}
	sidecar := harness.StartSidecarCommand(t, command)
	harness.Check(t, os.Remove(binary))
	expect := func(answers ...string) {
		t.Helper()
		for _, want := range answers {
			if _, out := checkStatus(sidecar.Address, "/t999/x"); !strings.Contains(out, want) {
				t.Errorf("got %q, want %q", out, want)
			}
		}
	}
	replace := func(text string) {
		harness.Check(t, os.WriteFile(path, []byte(text), 0o600))
		sidecar.Signal(syscall.SIGHUP)
	}
	expect("200 OK", "x-ratelimit-reason: t999")

	replace(tenants(1000, 5) + "  - {name: last, per: all, limit: 1, windw: 1s}\n")
	if line := sidecar.AwaitLine("policy not reloaded"); !strings.Contains(line, `"error":"`+path+":1002: limit `last`: unknown key `windw`: did you mean `window`?\"") {
		t.Errorf("the log has %s", line)
	}
	expect("429")

	replace(tenants(1000, 2) + "  - {name: last, match: {prefix: /a/*}, per: all, limit: 1, window: 1s}\n")
	if line := sidecar.AwaitLine("policy has warnings"); !strings.Contains(line, ":1002: limit `last`: `/a/*` has no wildcard") {
		t.Errorf("the log has %s", line)
	}
	sidecar.AwaitLine(`"msg":"policy reloaded","limits":1001`)
	expect("200 OK", "429")
}

func TestCompilingGivesUpShortOfTheContainersLimit(t *testing.T) {
	command := exec.Command(harness.Binary(t), "compile", "--nice=0", "--spare-memory=33554432", "p.yaml")
	command.Stdin = strings.NewReader(tenants(50_000, 1))
	process := harness.StartCommand(t, command)
	if status, out := process.Wait(), process.Output(); status != 3 || out != "" {
		t.Errorf("exit %d with %.200q", status, out)
	}
}
