package reload

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"strings"

	"github.com/dustin/go-humanize"

	"example.com/rampmeter/ratelimit"
)

// ownProgram leads to this very build, even once its file has been replaced.
const ownProgram = "/proc/self/exe"

// compiler is a running [CompileCommand].
type compiler struct {
	*exec.Cmd
	output    *bufio.Reader
	complaint strings.Builder
	path      string
	memory    int64
}

// setback is a failure that may pass without a change to the file.
type setback struct{ error }

func startCompiler(ctx context.Context, path string, data []byte, nice int, memory int64) (*compiler, error) {
	c := &compiler{path: path, memory: memory}
	c.Cmd = exec.CommandContext(ctx, ownProgram, "compile", fmt.Sprint("--nice=", nice), fmt.Sprint("--spare-memory=", memory), "--", path)
	c.Args[0], c.Stdin, c.Stderr = "rampmeter", bytes.NewReader(data), &c.complaint
	c.Env = []string{fmt.Sprint("GOMAXPROCS=", min(2, runtime.GOMAXPROCS(0)))} // More would only take memory.
	output, err := c.StdoutPipe()
	if err != nil {
		return nil, err
	}
	c.output = bufio.NewReader(output)
	return c, c.Start()
}

func (c *compiler) result() (loaded Loaded, err error) {
	if err = gob.NewDecoder(c.output).Decode(&loaded.Warnings); err == nil {
		loaded.Policy, err = ratelimit.Receive(c.output)
	}
	_, _ = io.Copy(io.Discard, c.output) // It must not be left waiting to write.
	ended := c.Wait()
	if err == nil {
		return loaded, nil
	}
	said := strings.TrimSpace(c.complaint.String())
	switch c.ProcessState.ExitCode() {
	case exitBroken:
		return Loaded{}, errors.New(said)
	case exitShortOfMemory:
		err = fmt.Errorf("%s: loading it takes more than the %s of memory that the container has left: raise its limit", c.path, humanize.IBytes(uint64(c.memory)))
	default:
		err = fmt.Errorf("%s: the process that was to compile it failed: %.1000s", c.path, strings.TrimSpace(fmt.Sprint(cmp.Or(ended, err), "\n", said)))
	}
	return Loaded{}, setback{err}
}
