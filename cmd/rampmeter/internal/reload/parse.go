package reload

import (
	"bufio"
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"example.com/rampmeter/cmd/rampmeter/internal/resources"
	"example.com/rampmeter/ratelimit"
	"example.com/rampmeter/ratelimit/policyfile"
)

// largeFile is the size from which parsing takes enough time and memory to get in the way of requests.
const largeFile = 64 << 10

// ownProgram leads to this very build, even once its file has been replaced.
const ownProgram = "/proc/self/exe"

// How nice a compiling process is. The kernel too counts its idle class as 20.
const atOnce, onATenth, whenIdle = 0, 10, 20

// Loaded is a policy, and the text of its warnings if it has any.
type Loaded struct {
	Policy   *ratelimit.Policy
	Warnings string
}

func parseHere(path string, data []byte) (Loaded, error) {
	policy, warnings, err := policyfile.Parse(path, data)
	return Loaded{policy, warnings.Error()}, err
}

// parseAside uses only idle time, unless there is too little of it.
func parseAside(ctx context.Context, path string, data []byte) (Loaded, error) {
	// This is about eight times what the work takes.
	patient, cancel := context.WithTimeout(ctx, time.Second+time.Duration(len(data))*2*time.Microsecond)
	defer cancel()
	if loaded, err := parse(patient, path, data, whenIdle); err == nil || patient.Err() == nil {
		return loaded, err
	}
	return parse(ctx, path, data, onATenth)
}

// parse leaves a large file to a [CompileCommand], where one can be started. Its
// YAML tree takes some thirty times the file's size, and requests would wait each
// time that the collector went through it.
func parse(ctx context.Context, path string, data []byte, nice int) (Loaded, error) {
	if len(data) < largeFile {
		return parseHere(path, data)
	}
	var complaint strings.Builder
	child := exec.CommandContext(ctx, ownProgram, "compile", fmt.Sprint("--nice=", nice), fmt.Sprint("--spare-memory=", resources.SpareMemory()), "--", path)
	child.Args[0], child.Stdin, child.Stderr = "rampmeter", bytes.NewReader(data), &complaint
	output, err := child.StdoutPipe()
	if err == nil {
		err = child.Start()
	}
	if err != nil && ctx.Err() == nil {
		return parseHere(path, data)
	} else if err != nil {
		return Loaded{}, err
	}
	loaded, err := receive(bufio.NewReader(output))
	output.Close()
	switch ended := child.Wait(); {
	case err == nil:
		return loaded, nil
	case child.ProcessState.ExitCode() == 1:
		return Loaded{}, errors.New(strings.TrimSpace(complaint.String()))
	case ended != nil:
		err = ended
	}
	return Loaded{}, fmt.Errorf("%s: the process that was to compile it failed (%w) %.1000s", path, err, complaint.String())
}

func receive(r *bufio.Reader) (loaded Loaded, err error) {
	if err = gob.NewDecoder(r).Decode(&loaded.Warnings); err == nil {
		loaded.Policy, err = ratelimit.Receive(r)
	}
	return loaded, err
}
