package remote

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
)

func TestUnreached(t *testing.T) {
	failed := func(port int, cause error) error {
		return fmt.Errorf("dial error: %w", &net.OpError{Op: "dial", Addr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port}, Err: os.NewSyscallError("connect", cause)})
	}
	const server, closed = "it at 127.0.0.1:1", " closed the connection; if it keeps doing so, check tls"
	for _, c := range []struct {
		err   error
		want  string
		setup bool
	}{
		{errors.Join(failed(1, syscall.ECONNREFUSED), failed(1, syscall.ECONNREFUSED)), " does not answer: connection refused", false},
		{failed(2, syscall.ECONNREFUSED), " does not answer: dial error: dial 127.0.0.1:2: connect: connection refused", false},
		{failed(1, syscall.ECONNRESET), closed, false},
		{io.EOF, closed, false},
		{context.DeadlineExceeded, " does not answer", false},
		{tls.RecordHeaderError{}, " does not speak TLS", true},
		{&tls.CertificateVerificationError{Err: errors.New("expired")}, " has a certificate that is not trusted: expired; tls_ca names the authorities to trust", true},
	} {
		if got := Unreached(server, c.err, "tls"); got.Error() != server+c.want || IsSetup(got) != c.setup {
			t.Errorf("%v gives %#v", c.err, got)
		}
	}
}
