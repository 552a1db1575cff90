package socket

import (
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"

	"google.golang.org/grpc/mem"
)

// Direct has a listener's connections read and write without telling Go's
// scheduler. The sockets never block, so it has no need to know. When told, it
// wakes its monitor thread for each request that finds the process idle, which
// is a fifth of what such a request costs.
func Direct(listener net.Listener) net.Listener { return directListener{listener} }

type directListener struct{ net.Listener }

func (l directListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	raw, err := conn.(syscall.Conn).SyscallConn()
	if err != nil {
		conn.Close()
		return nil, err
	}
	c := &directConn{Conn: conn, raw: raw}
	c.in.attempt, c.out.attempt = c.attemptRead, c.attemptWrite
	return c, nil
}

type directConn struct {
	net.Conn
	raw     syscall.RawConn
	in, out transfer
	// lend, where set, has the size and the source of a buffer to read into.
	lend struct {
		size   int
		pool   mem.BufferPool
		buffer *[]byte
	}
}

// transfer holds the arguments and results of a system call, which a closure would allocate.
type transfer struct {
	sync.Mutex
	// attempt reports false if the socket is not ready.
	attempt func(fd uintptr) bool
	bytes   []byte
	count   int
	errno   syscall.Errno
}

func (t *transfer) call(number, fd uintptr) (ready bool) {
	for {
		count, _, errno := syscall.RawSyscall(number, fd, uintptr(unsafe.Pointer(unsafe.SliceData(t.bytes))), uintptr(len(t.bytes)))
		if errno != syscall.EINTR {
			t.count, t.errno = max(int(count), 0), errno
			return errno != syscall.EAGAIN
		}
	}
}

func (t *transfer) finish(name string, err error) (int, error) {
	t.bytes = nil
	if err != nil {
		return 0, err
	}
	if t.errno != 0 {
		return 0, os.NewSyscallError(name, t.errno)
	}
	return t.count, nil
}

func (c *directConn) Write(p []byte) (written int, err error) {
	c.out.Lock()
	defer c.out.Unlock()
	for written < len(p) && err == nil {
		var count int
		c.out.bytes = p[written:]
		count, err = c.out.finish("write", c.raw.Write(c.out.attempt))
		written += count
	}
	return written, err
}

func (c *directConn) attemptWrite(fd uintptr) bool { return c.out.call(syscall.SYS_WRITE, fd) }

func (c *directConn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	c.in.Lock()
	defer c.in.Unlock()
	c.in.bytes, c.lend.pool = p, nil
	return c.read()
}

// ReadOnReady is how grpc-go reads where it can, so that an idle connection holds no buffer.
func (c *directConn) ReadOnReady(size int, pool mem.BufferPool) (buffer *[]byte, count int, err error) {
	c.in.Lock()
	defer c.in.Unlock()
	c.lend.size, c.lend.pool = size, pool
	count, err = c.read()
	buffer, c.lend.buffer = c.lend.buffer, nil
	return buffer, count, err
}

func (c *directConn) read() (int, error) {
	count, err := c.in.finish("read", c.raw.Read(c.in.attempt))
	if count == 0 && err == nil {
		return 0, io.EOF
	}
	return count, err
}

func (c *directConn) attemptRead(fd uintptr) bool {
	if c.lend.pool == nil {
		return c.in.call(syscall.SYS_READ, fd)
	}
	buffer := c.lend.pool.Get(c.lend.size)
	c.in.bytes = *buffer
	ready := c.in.call(syscall.SYS_READ, fd)
	if c.in.bytes = nil; c.in.count > 0 {
		c.lend.buffer = buffer
	} else {
		c.lend.pool.Put(buffer)
	}
	return ready
}
