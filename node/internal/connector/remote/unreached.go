package remote

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
)

// Unreached explains a failure of the connection to a server, such as "Kafka at host:9092".
// check names the settings that make a server hang up if they are wrong.
func Unreached(server string, err error, check string) error {
	if untrusted, found := errors.AsType[*tls.CertificateVerificationError](err); found {
		return SetupError{fmt.Errorf("%s has a certificate that is not trusted: %w; tls_ca names the authorities to trust", server, untrusted.Err)}
	}
	_, plain := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case plain:
		return SetupError{fmt.Errorf("%s does not speak TLS", server)}
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%s does not answer", server)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET):
		return fmt.Errorf("%s closed the connection; if it keeps doing so, check %s", server, check)
	}
	// What is wrapped around the cause only repeats the address, which may be another than the server's own.
	if failed, found := errors.AsType[*net.OpError](err); found && failed.Addr != nil && strings.HasSuffix(server, failed.Addr.String()) {
		if call, found := errors.AsType[*os.SyscallError](failed); found {
			err = call.Err
		}
	}
	// Where there were several attempts, each has a line.
	lines := strings.Split(err.Error(), "\n")
	return fmt.Errorf("%s does not answer: %s", server, lines[len(lines)-1])
}

// CheckURL refuses a URL whose password has cut it short, so that a part of that would be taken for the host or the path.
func CheckURL(text string) error {
	_, rest, _ := strings.Cut(text, "://")
	if end := strings.IndexAny(rest, "/?#"); end >= 0 {
		if path, _, _ := strings.Cut(rest[end+1:], "="); strings.Contains(path, "@") {
			return errors.New("url has an @ after its host; if its password holds /, ? or #, give that in the option password instead")
		}
	}
	return nil
}
