//go:build !linux

package socket

import "net"

// Direct changes nothing here: only Linux has system calls that a program may make by number.
func Direct(listener net.Listener) net.Listener { return listener }
