package reload

import (
	"context"
	"time"

	"example.com/rampmeter/cmd/rampmeter/internal/resources"
	"example.com/rampmeter/ratelimit"
	"example.com/rampmeter/ratelimit/policyfile"
)

// largeFile is the size from which parsing takes enough time and memory to get in the way of requests.
const largeFile = 64 << 10

// What compiling takes in another process, where memory is no object.
const bareProcessBytes, bytesPerByte = 16 << 20, 60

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
	work := bytesPerByte * int64(len(data))
	memory, takeBack := resources.Lend(resources.ContainerMemory(), bareProcessBytes+work)
	defer takeBack()
	if hasRoomForWorkAlone := work <= memory && memory < bareProcessBytes+work/2; !hasRoomForWorkAlone {
		if child, err := startCompiler(ctx, path, data, nice, memory); err == nil {
			_, _ = child.output.Peek(1) // Once it speaks, it has given its memory back.
			takeBack()
			return child.result()
		} else if ctx.Err() != nil {
			return Loaded{}, err
		}
	}
	takeBack()
	return parseHere(path, data)
}
