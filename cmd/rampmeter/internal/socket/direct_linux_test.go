package socket

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"syscall"
	"testing"
	"time"
)

func connected(t *testing.T) (server *directConn, client *net.TCPConn) {
	listener, err := Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	dialled, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	accepted, err := Direct(listener).Accept()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { dialled.Close(); accepted.Close() })
	return accepted.(*directConn), dialled.(*net.TCPConn)
}

func TestDirectCarriesMoreThanTheSocketHolds(t *testing.T) {
	server, client := connected(t)
	sent := make([]byte, 16<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	go func() {
		_, _ = client.Write(sent)
		_ = client.CloseWrite()
	}()
	go func() {
		received, _ := io.ReadAll(server)
		_, _ = server.Write(received)
		server.Close()
	}()
	if echoed, err := io.ReadAll(client); err != nil || !bytes.Equal(echoed, sent) {
		t.Errorf("%d of %d bytes came back: %v", len(echoed), len(sent), err)
	}
}

func TestDirectReportsFailures(t *testing.T) {
	server, client := connected(t)
	_ = server.SetReadDeadline(time.Unix(1, 0))
	if n, err := server.Read(make([]byte, 1)); n != 0 || !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("past the deadline: %d, %v", n, err)
	}
	_ = server.SetReadDeadline(time.Time{})
	_ = client.SetLinger(0)
	client.Close()
	if n, err := server.Read(make([]byte, 1)); n != 0 || !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("a read after a reset: %d, %v", n, err)
	}
	if n, err := server.Write([]byte("x")); n != 0 || !errors.Is(err, syscall.EPIPE) {
		t.Errorf("a write after a reset: %d, %v", n, err)
	}
	server.Close()
	if _, err := server.Read(make([]byte, 1)); !errors.Is(err, net.ErrClosed) {
		t.Errorf("once closed: %v", err)
	}
}

// countingPool calls returned each time that it gets a buffer back.
type countingPool struct {
	lent     int
	returned func()
}

func (p *countingPool) Get(size int) *[]byte { p.lent++; return new(make([]byte, size)) }
func (p *countingPool) Put(*[]byte)          { p.lent--; p.returned() }

func TestDirectHoldsNoBufferWhileItWaits(t *testing.T) {
	server, client := connected(t)
	pool := &countingPool{returned: func() { _, _ = client.Write([]byte("late")); client.Close() }}
	buffer, n, err := server.ReadOnReady(64, pool)
	if err != nil || string((*buffer)[:n]) != "late" || pool.lent != 1 {
		t.Fatalf("read %d bytes with %d buffers lent: %v", n, pool.lent, err)
	}
	if buffer, _, err := server.ReadOnReady(64, pool); buffer != nil || !errors.Is(err, io.EOF) || pool.lent != 1 {
		t.Errorf("at the end, %d buffers are lent: %v", pool.lent, err)
	}
}
