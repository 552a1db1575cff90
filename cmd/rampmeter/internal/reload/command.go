package reload

import (
	"encoding/gob"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"example.com/rampmeter/cmd/rampmeter/internal/resources"
)

// A broken file ends the process like any failed command.
const exitBroken, exitShortOfMemory = 1, 3

// CompileCommand is the process that a sidecar starts to load a large policy. It
// reads the file's content, and writes the warnings and the compiled policy.
type CompileCommand struct {
	Path        string `arg:"" help:"The file's name, for messages."`
	Nice        int    `required:"" help:"Its priority, where 20 is idle time only."`
	SpareMemory int64  `required:"" help:"The bytes that the container has left."`
}

// Run takes only the processor time and the memory that the sidecar leaves.
func (c *CompileCommand) Run(out io.Writer) error {
	setNice(c.Nice)
	signal.Ignore(syscall.SIGHUP) // It is meant for the sidecar.
	resources.StayWithin(c.SpareMemory, func() { os.Exit(exitShortOfMemory) })
	data, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	loaded, err := parseHere(c.Path, data)
	if err != nil {
		return err
	}
	debug.FreeOSMemory() // Makes room for the sidecar's copy.
	if err := gob.NewEncoder(out).Encode(loaded.Warnings); err != nil {
		return err
	}
	return loaded.Policy.Send(out)
}
